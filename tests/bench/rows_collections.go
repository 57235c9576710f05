package main

import "strings"

func collectionTargets() []*target {
	const (
		smallKeys  = 500_000
		bigMembers = 1_000_000
		requests   = 384_000
		member     = "member:" + number
	)
	small := func(command string) tool { return piped(64, smallKeys, command) }
	big := func(command string) tool { return piped(64, bigMembers, command) }
	var (
		hashes     = &dataset{each(smallKeys, "HSET hash:"+number+" name someone city somewhere visits 12 plan free token 0123456789ab")}
		lists      = &dataset{each(smallKeys, "RPUSH list:"+number+" first second third fourth fifth")}
		sets       = &dataset{each(smallKeys, "SADD set:"+number+" red green blue cyan black")}
		sortedSets = &dataset{each(smallKeys, "ZADD zset:"+number+" 10 red 20 green 30 blue 40 cyan 50 black")}

		bigHash      = &dataset{batched(bigMembers, "HSET big", member+" "+value32)}
		bigList      = &dataset{batched(bigMembers, "RPUSH big", member)}
		bigSet       = &dataset{batched(bigMembers, "SADD big", member)}
		bigSortedSet = &dataset{batched(bigMembers, "ZADD big", shortNumber+" "+member)}
	)
	rows := []*row{
		{name: "HGET, small keys", data: hashes, load: small("HGET hash:" + number + " visits").run},
		{name: "HGETALL, small keys", data: hashes, requests: requests / 2, load: small("HGETALL hash:" + number).run},
		{name: "HSET, small keys", data: hashes, load: small("HSET hash:" + number + " token " + number).run},
		{name: "HINCRBY, small keys", data: hashes, load: small("HINCRBY hash:" + number + " visits 1").run},
		{name: "HEXPIRE, small keys", data: hashes, requests: requests / 2, load: small("HEXPIRE hash:" + number + " 3600 FIELDS 1 token").run},
		{name: "LRANGE, small keys", data: lists, load: small("LRANGE list:" + number + " 0 4").run},
		{name: "RPUSH, small keys", data: lists, load: small("RPUSH list:" + number + " another").run},
		{
			name: "LPOP, small keys", data: lists, load: small("LPOP list:" + number).run,
			before: []fill{each(smallKeys, "RPUSH list:"+number+" another another")},
		},
		{name: "SISMEMBER, small keys", data: sets, load: small("SISMEMBER set:" + number + " blue").replying("1").run},
		{name: "SADD, small keys", data: sets, load: small("SADD set:" + number + " " + member).run},
		{name: "ZSCORE, small keys", data: sortedSets, load: small("ZSCORE zset:" + number + " blue").run},
		{name: "ZRANGE, small keys", data: sortedSets, load: small("ZRANGE zset:" + number + " 0 -1").run},
		{name: "ZADD, small keys", data: sortedSets, load: small("ZADD zset:" + number + " " + number + " blue").run},
		{name: "ZINCRBY, small keys", data: sortedSets, load: small("ZINCRBY zset:" + number + " 7 green").run},
		{name: "ZRANK, small keys", data: sortedSets, load: small("ZRANK zset:" + number + " blue").run},
		{name: "ZREM, small keys", data: sortedSets, before: *sortedSets, load: small("ZREM zset:" + number + " blue").run},
		{name: "ZPOPMIN, small keys", data: sortedSets, before: *sortedSets, load: small("ZPOPMIN zset:" + number).run},

		{name: "HGET, one big key", data: bigHash, load: big("HGET big " + member).run},
		{name: "HSET, one big key", data: bigHash, load: big("HSET big " + member + " " + value32).replying("0").run},
		{name: "HMGET of 4, one big key", data: bigHash, requests: requests / 3, load: big("HMGET big" + strings.Repeat(" "+member, 4)).run},
		{name: "HEXPIRE, one big key", data: bigHash, requests: requests / 2, load: big("HEXPIRE big 3600 FIELDS 1 " + member).run},
		{name: "LRANGE of 10, one big key", data: bigList, load: big("LRANGE big 500 509").run},
		{
			name: "LPOP, one big key", data: bigList, requests: 2 * requests, load: big("LPOP big").run,
			before: []fill{batched(2*requests, "RPUSH big", member)},
		},
		{name: "RPUSH, one big key", data: bigList, requests: 2 * requests, load: big("RPUSH big " + member).run},
		{name: "SISMEMBER, one big key", data: bigSet, load: big("SISMEMBER big " + member).replying("1").run},
		{name: "SADD, one big key", data: bigSet, load: big("SADD big new:" + number).run},
		{name: "SPOP, one big key", data: bigSet, before: *bigSet, requests: requests / 2, load: big("SPOP big").run},
		{name: "ZSCORE, one big key", data: bigSortedSet, load: big("ZSCORE big " + member).run},
		{name: "ZRANK, one big key", data: bigSortedSet, requests: requests / 3, load: big("ZRANK big " + member).run},
		{
			name: "ZRANGE of 10 by score, one big key", data: bigSortedSet, requests: requests / 4,
			load: big("ZRANGE big " + number + " +inf BYSCORE LIMIT 0 10").run,
		},
		{name: "ZADD, one big key", data: bigSortedSet, requests: requests / 4, load: big("ZADD big " + number + " " + member).replying("0").run},
		{name: "ZINCRBY, one big key", data: bigSortedSet, requests: requests / 4, load: big("ZINCRBY big 7 " + member).run},
		{name: "ZREM, one big key", data: bigSortedSet, before: *bigSortedSet, requests: requests / 3, load: big("ZREM big " + member).run},
		{name: "ZPOPMIN, one big key", data: bigSortedSet, before: *bigSortedSet, load: big("ZPOPMIN big").run},
	}
	for _, r := range rows {
		if r.requests == 0 {
			r.requests = requests
		}
	}
	return []*target{{
		title:  "Collections at -P 64, on 500,000 keys of five members and on one key of a million",
		rowMin: 1.5, meanMin: 2, rows: rows,
	}}
}
