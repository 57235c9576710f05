package main

import (
	"math/rand/v2"
	"strconv"
)

func dataModelTargets() []*target {
	const (
		entries  = 200_000
		accounts = 100_000
		places   = 100_000
		bitmap   = 16 << 20 // Bytes.
		fields   = " sensor " + number + " reading 21.5"
	)
	below := func(limit int) func(int) int { return func(int) int { return rand.IntN(limit) } }
	var (
		empty    = &dataset{}
		stream   = &dataset{each(entries, "XADD log 1"+number+"-0"+fields), once("XGROUP", "CREATE", "log", "workers", "0")}
		ledger   = &dataset{batched(accounts, "MSET", "balance:"+number+" 100 note:"+number+" "+value32)}
		placeMap = &dataset{{count: places, head: words("GEOADD places"), item: place}}
		bitmaps  = &dataset{noise("a", bitmap), noise("b", bitmap)}
	)
	transaction := []template{
		words("MULTI"), words("GET note:" + number), words("INCRBY balance:" + number + " 5"), words("SET note:" + number + " " + value32),
		words("HSET last:" + number + " amount 5"), words("EXPIRE last:" + number + " 3600"), words("EXEC"),
	}
	alone := func(command string) load {
		return tool{command: words(command), keyspace: 1, pipeline: 1, clients: 1}.run
	}

	const patterns, pending = 10_000, 1_000_000
	unrelated, burden := stringData(), &dataset{
		each(pending, "XADD backlog *"+fields), once("XGROUP", "CREATE", "backlog", "workers", "0"),
		each(pending/100, "XREADGROUP GROUP workers slow COUNT 100 STREAMS backlog >"),
		each(patterns, "PSUBSCRIBE topic:"+number+":*"),
	}

	return []*target{
		{title: "Streams, transactions, pub/sub and the other types, pipelined", rowMin: 1.5, meanMin: 2, rows: []*row{
			{name: "XADD", data: empty, requests: 384_000, before: []fill{once("DEL", "log")}, load: piped(64, entries, "XADD log *"+fields).run},
			{name: "XRANGE of 10", data: stream, requests: 64_000, load: piped(64, entries, "XRANGE log 1"+number+" + COUNT 10").run},
			{
				name: "XREADGROUP with XACK", data: stream, requests: 96_000, before: []fill{once("XGROUP", "SETID", "log", "workers", "0")},
				load: drive(defaultClients, 64, readAndAcknowledge("log")),
			},
			{name: "MULTI of five commands", data: ledger, requests: 72_000, load: drive(defaultClients, 9, sending(below(accounts), "", transaction...))},
			{name: "PFADD", data: empty, requests: 768_000, load: piped(64, 100_000_000, "PFADD visitors user:"+number).run},
			{
				name: "SETBIT", data: bitmaps, requests: 384_000,
				load: drive(defaultClients, 64, sending(below(8*bitmap), "", words("SETBIT a "+shortNumber+" 1"))),
			},
			{
				name: "GEOSEARCH for the nearest 10", data: placeMap, requests: 12_800,
				load: piped(16, places, "GEOSEARCH places FROMMEMBER place:"+number+" BYRADIUS 1 km ASC COUNT 10").run,
			},
			{name: "PUBLISH to 1 subscriber", data: empty, requests: 384_000, load: publishing(1, defaultClients, 64)},
			{name: "PUBLISH to 500 subscribers", data: empty, requests: 10_240, load: publishing(500, 4, 64)},
		}},
		{title: "Blocking", rowMin: notSlower, rows: []*row{
			{name: "BLPOP hand-off among 1,000 waiters", data: empty, requests: 10_000, load: handingOff(1000)},
		}},
		{title: "Bitmaps of 16 MB, within 10%", rowMin: 0.91, rows: []*row{
			{name: "BITCOUNT", data: bitmaps, requests: 400, load: alone("BITCOUNT b")},
			{name: "BITOP AND", data: bitmaps, requests: 80, load: alone("BITOP AND result a b")},
		}},
		{title: "Unrelated commands beside a million pending entries and 10,000 patterns", rowMin: notSlower, rows: []*row{
			{name: "GET, burdened", data: unrelated, burden: burden, requests: 640_000, load: piped(64, stringKeys, getCommand).run},
			{name: "SET, burdened", data: unrelated, burden: burden, requests: 640_000, load: piped(64, stringKeys, setCommand).run},
		}},
	}
}

// place scatters about ten points on each square kilometre, the same ones on every server.
func place(i int) []string {
	random := rand.New(rand.NewPCG(uint64(i), 0))
	degrees := func(from float64) string { return strconv.FormatFloat(from+random.Float64(), 'f', 6, 64) }
	return template{degrees(13), degrees(38), "place:" + number}.with(i)
}

func noise(key string, size int) fill {
	return fill{count: 1, item: func(int) []string {
		random, bytes := rand.New(rand.NewPCG(uint64(key[0]), 0)), make([]byte, size)
		for i := range bytes {
			bytes[i] = byte(random.Uint32())
		}
		return []string{"SET", key, string(bytes)}
	}}
}
