package main

import "strings"

func memoryShapes() []shape {
	keys := func(name string, ratioMax float64, count int, command string) shape {
		return shape{name: "memory, " + name, ratioMax: ratioMax, example: command, fill: each(count, command)}
	}
	members := func(name string, head, item string) shape {
		return shape{name: "memory, member of a big " + name, ratioMax: 0.8, example: head + " " + item, fill: batched(million, head, item)}
	}
	streamEntry := keys("stream entry", 1, million/2, "XADD log 1700"+number+"-0 sensor "+shortNumber+" reading 21.5")
	streamEntry.rival = "redis"
	return []shape{
		keys("tiny string", 0.7, million, "SET key:"+shortNumber+" v"+shortNumber),
		keys("tiny string with a TTL", 0.7, million, "SET key:"+shortNumber+" v"+shortNumber+" EX 3600"),
		keys("hash of 3 fields", 0.8, million/2, "HSET user:"+shortNumber+" name user"+shortNumber+" age 42 city Lisbon"),
		members("hash", "HSET big", "field:"+shortNumber+" v"+shortNumber),
		members("set", "SADD big", "member:"+shortNumber),
		members("sorted set", "ZADD big", shortNumber+" member:"+shortNumber),
		keys("300-byte value with a TTL", 0.92, million/2, "SET session:"+shortNumber+" "+strings.Repeat("v", 300)+" EX 3600"),
		streamEntry,
	}
}
