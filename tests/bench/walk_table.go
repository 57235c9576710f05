package main

import (
	"fmt"
	"strconv"
	"strings"
)

// specimen is a kind of value, and the commands that the walk runs on it. These stand for something in a command:
//
//	{key}     one of many copies of the model
//	{once}    the same, for a command that can do its work only once on a key
//	{new}     a key that does not exist
//	{i}       the number of a member, from 1 to the size; a run has each only once for a key
//	{member}  that member's name, which sorts as its number does
//	{turn}    2 for a key's first request in a run, then 3, and so on
//	{n}       a number above the size, which never comes again
//	{value}   a string of as many bytes as the size
//	{dump}    the model, as DUMP gives it
type specimen struct {
	name                 string
	small, large         int // in members, or in bytes
	smallKeys, largeKeys int
	flags                []string // for the servers
	// build makes the key "model". For commands with two inputs it also makes "other", which has half of its members.
	build func(size int) []fill
	// The commands, by how their cost may grow with the size. A logarithm counts as flat.
	flat, linear, quadratic []string
}

func memberName(i int) string { return "member:" + strconv.Itoa(100_000+i) }

// collection builds the model and the other key, with the arguments that item gives for each member.
func collection(command string, item func(i int) []string, then ...string) func(int) []fill {
	return func(size int) []fill {
		fills := []fill{
			{count: size, head: []string{command, "model"}, item: func(i int) []string { return item(i + 1) }},
			{count: size, head: []string{command, "other"}, item: func(i int) []string { return item(i + 1 + size/2) }},
		}
		for _, line := range then {
			fills = append(fills, once(words(line)...))
		}
		return fills
	}
}

func valueOf(size int) string { return strings.Repeat(value32, size/len(value32)+1)[:size] }

func text(options ...string) func(int) []fill {
	return func(size int) []fill {
		return []fill{once(append([]string{"SET", "model", valueOf(size)}, options...)...), once("SET", "other", valueOf(size + 5)[5:])}
	}
}

// wholeValue is the commands that do not depend on the type, but whose work does.
func wholeValue(others ...string) []string {
	return append(others, "DEL {once}", "UNLINK {once}", "COPY {key} {new}", "DUMP {key}", "RESTORE {new} 0 {dump}")
}

func specimens() (all []*specimen) {
	for _, some := range [][]*specimen{stringSpecimens(), hashSpecimens(), listSpecimens(), setSpecimens(), sortedSetSpecimens(), streamSpecimens()} {
		all = append(all, some...)
	}
	return all
}

const (
	manyKeys, someKeys, fewKeys = 100_000, 2000, 64
	fewMembers, manyMembers     = 5, 1000
	fewBytes, manyBytes         = 32, 4096
)

func stringSpecimens() []*specimen {
	return []*specimen{{
		name: "string", small: fewBytes, large: manyBytes, smallKeys: manyKeys, largeKeys: someKeys, build: text(),
		flat: []string{
			"STRLEN {key}", "GETRANGE {key} 4 19", "SUBSTR {key} 4 19", "SETRANGE {key} {i} x",
			"GETBIT {key} {i}", "SETBIT {once} 0 1", "BITPOS {key} 1", "BITFIELD {key} INCRBY u8 {i} 1", "BITFIELD_RO {key} GET u8 {i}",
			"EXISTS {key}", "TOUCH {key}", "TYPE {key}", "OBJECT ENCODING {key}", "OBJECT IDLETIME {key}", "OBJECT REFCOUNT {key}",
			"EXPIRE {key} 3600", "PEXPIRE {key} 3600000", "EXPIREAT {key} 4000000000", "PEXPIREAT {key} 4000000000000",
			"RENAME {once} {new}", "RENAMENX {once} {new}", "MOVE {once} 1",
		},
		linear: wholeValue(
			"GET {key}", "GETDEL {once}", "GETEX {key} EX 3600", "GETSET {key} {value}", "MGET {key} {key} {key} {key}", "DIGEST {key}",
			"SET {key} {value}", "SET {new} {value} NX PX 3600000", "SETNX {new} {value}", "SETEX {key} 3600 {value}", "PSETEX {key} 3600000 {value}",
			"MSET {key} {value} {key} {value}", "MSETNX {new} {value} {new} {value}", "MSETEX 2 {key} {value} {key} {value} EX 3600",
			"DELEX {once} IFEQ {value}", "APPEND {key} suffix", "RESTORE-ASKING {new} 0 {dump}",
			"BITCOUNT {key}", "BITOP AND {new} {key} other", "BITOP NOT {new} {key}",
		),
	}, {
		name: "string with a TTL", small: fewBytes, large: manyBytes, smallKeys: manyKeys, largeKeys: someKeys, build: text("EX", "3600"),
		flags: []string{"--maxmemory-policy", "allkeys-lfu"},
		flat:  []string{"TTL {key}", "PTTL {key}", "EXPIRETIME {key}", "PEXPIRETIME {key}", "PERSIST {once}", "OBJECT FREQ {key}"},
	}, {
		name: "counter", small: 1000, smallKeys: manyKeys,
		build: func(size int) []fill { return []fill{once("SET", "model", strconv.Itoa(100*size))} },
		flat:  []string{"INCR {key}", "DECR {key}", "INCRBY {key} 7", "DECRBY {key} 7", "INCRBYFLOAT {key} 0.25", "INCREX {key} BYINT 7 EX 3600"},
	}, {
		name: "text", small: fewBytes, large: 128, smallKeys: someKeys, largeKeys: someKeys, build: text(),
		quadratic: []string{"LCS {key} other"},
	}, {
		name: "HyperLogLog", small: 100, large: 5000, smallKeys: 10 * someKeys, largeKeys: someKeys,
		build: collection("PFADD", func(i int) []string { return []string{memberName(i)} }, "PFCOUNT model"),
		flat:  []string{"PFADD {key} visitor:{n}", "PFCOUNT {key}", "PFCOUNT {key} other", "PFMERGE {new} {key} other"},
	}, {
		name: "keyspace", small: 10, large: manyMembers, smallKeys: 1, largeKeys: 1,
		build:  func(size int) []fill { return []fill{once("SET", "model", "v"), each(size, "SET user:"+number+" v")} },
		flat:   []string{"RANDOMKEY", "SCAN 0"},
		linear: []string{"KEYS user:*1"},
	}}
}

func collectionOf(name string, build func(int) []fill, flat, linear []string) *specimen {
	return &specimen{name: name, small: fewMembers, large: manyMembers, smallKeys: manyKeys, largeKeys: fewKeys, build: build, flat: flat, linear: linear}
}

func hashSpecimens() []*specimen {
	plain := collection("HSET", func(i int) []string { return []string{memberName(i), strconv.Itoa(1000 * i)} })
	expiring := func(size int) []fill {
		return append(plain(size), fill{count: size, item: func(i int) []string {
			return []string{"HEXPIRE", "model", strconv.Itoa(3600 + i), "FIELDS", "1", memberName(i + 1)}
		}})
	}
	const field = " FIELDS 1 {member}"
	return []*specimen{
		collectionOf("hash", plain, []string{
			"HGET {key} {member}", "HMGET {key} {member} member:100001 member:100002", "HEXISTS {key} {member}", "HSTRLEN {key} {member}", "HLEN {key}",
			"HSET {key} {member} value:{n}", "HSET {new} name someone city somewhere visits 12", "HMSET {key} {member} value:{n} field:{n} value",
			"HSETNX {key} field:{n} value", "HDEL {key} {member}", "HGETDEL {key}" + field, "HINCRBY {key} {member} 7", "HINCRBYFLOAT {key} {member} 0.25",
			"HRANDFIELD {key}", "HRANDFIELD {key} 3 WITHVALUES", "HSCAN {key} 0",
			"HEXPIRE {key} 3600" + field, "HPEXPIREAT {key} 4000000000000" + field,
		}, wholeValue("HGETALL {key}", "HKEYS {key}", "HVALS {key}")),
		collectionOf("hash with TTLs", expiring, []string{
			"HGET {key} {member}", "HTTL {key}" + field, "HPTTL {key}" + field, "HEXPIRETIME {key}" + field, "HPEXPIRETIME {key}" + field,
			"HPERSIST {key}" + field, "HPEXPIRE {key} 7200000" + field, "HEXPIREAT {key} 4000000000" + field,
			"HGETEX {key} EX 7200" + field, "HSETEX {key} EX 7200" + field + " value:{n}",
		}, []string{"HGETALL {key}"}),
	}
}

func listSpecimens() []*specimen {
	return []*specimen{collectionOf("list", collection("RPUSH", func(i int) []string { return []string{memberName(i)} }), []string{
		"LPUSH {key} job:{n}", "RPUSH {key} job:{n}", "LPUSHX {key} job:{n}", "RPUSHX {key} job:{n}", "RPUSH {new} job:{n}",
		"LPOP {key}", "RPOP {key}", "BLPOP {key} 1", "BRPOP {key} 1", "LMPOP 1 {key} LEFT COUNT 2", "BLMPOP 1 1 {key} RIGHT COUNT 2",
		"LMOVE {key} {key} LEFT RIGHT", "BLMOVE {key} {key} LEFT RIGHT 1", "RPOPLPUSH {key} {key}", "BRPOPLPUSH {key} {key} 1",
		"LLEN {key}", "LRANGE {key} 0 9", "LTRIM {key} 1 -1",
	}, wholeValue(
		"LINDEX {key} -{i}", "LSET {key} -{i} job:{n}", "LINSERT {key} BEFORE {member} job:{n}", "LPOS {key} {member}", "LREM {key} 1 {member}",
		"LRANGE {key} 0 -1", "SORT {key} ALPHA DESC STORE {new}", "SORT_RO {key} ALPHA LIMIT 0 10",
	))}
}

func setSpecimens() []*specimen {
	set := func(name, member, stranger string, item func(int) string, more ...string) *specimen {
		return collectionOf(name, collection("SADD", func(i int) []string { return []string{item(i)} }), []string{
			"SADD {key} " + stranger, "SREM {key} " + member, "SISMEMBER {key} " + member, "SMISMEMBER {key} " + member + " " + stranger,
			"SCARD {key}", "SMOVE {key} {new} " + member, "SPOP {key}", "SPOP {key} 2", "SRANDMEMBER {key}", "SRANDMEMBER {key} 3", "SSCAN {key} 0",
		}, wholeValue(append(more,
			"SMEMBERS {key}", "SINTER {key} other", "SUNION {key} other", "SDIFF {key} other", "SINTERCARD 2 {key} other",
			"SINTERSTORE {new} {key} other", "SUNIONSTORE {new} {key} other", "SDIFFSTORE {new} {key} other",
		)...))
	}
	integers := set("set of integers", "{i}", "{n}", strconv.Itoa, "SORT_RO {key} DESC")
	integers.small, integers.large = 20, 0 // A large one is a table like any other.
	return []*specimen{set("set", "{member}", "new:{n}", memberName), integers}
}

func sortedSetSpecimens() []*specimen {
	scored := collection("ZADD", func(i int) []string { return []string{strconv.Itoa(i), memberName(i)} })
	// Places are some 700 m apart, in rows of 100.
	placed := collection("GEOADD", func(i int) []string {
		return []string{fmt.Sprint(13 + float64(i%100)/100), fmt.Sprint(52 + float64(i/100)/150), memberName(i)}
	})
	return []*specimen{
		collectionOf("sorted set", scored, []string{
			"ZADD {key} {i}.5 new:{n}", "ZADD {key} {n} {member}", "ZADD {new} {n} {member}", "ZINCRBY {key} 7 {member}", "ZREM {key} {member}",
			"ZSCORE {key} {member}", "ZMSCORE {key} {member} member:100001", "ZCARD {key}", "ZRANK {key} {member}", "ZREVRANK {key} {member}",
			"ZCOUNT {key} {i} +inf", "ZLEXCOUNT {key} [{member} +", "ZRANGE {key} 0 9 WITHSCORES", "ZREVRANGE {key} 0 9",
			"ZRANGEBYSCORE {key} {i} +inf LIMIT 0 10", "ZREVRANGEBYSCORE {key} {i} -inf LIMIT 0 10",
			"ZRANGEBYLEX {key} [{member} + LIMIT 0 10", "ZREVRANGEBYLEX {key} [{member} - LIMIT 0 10", "ZRANGESTORE {new} {key} 0 9",
			"ZREMRANGEBYRANK {key} 0 0", "ZREMRANGEBYSCORE {key} {i} {i}", "ZREMRANGEBYLEX {key} [{member} [{member}",
			"ZPOPMIN {key}", "ZPOPMAX {key}", "BZPOPMIN {key} 1", "BZPOPMAX {key} 1", "ZMPOP 1 {key} MIN COUNT 2", "BZMPOP 1 1 {key} MAX COUNT 2",
			"ZRANDMEMBER {key}", "ZRANDMEMBER {key} 3 WITHSCORES", "ZSCAN {key} 0",
		}, wholeValue(
			"ZRANGE {key} 0 -1", "ZUNION 2 {key} other", "ZINTER 2 {key} other", "ZDIFF 2 {key} other", "ZINTERCARD 2 {key} other",
			"ZUNIONSTORE {new} 2 {key} other", "ZINTERSTORE {new} 2 {key} other", "ZDIFFSTORE {new} 2 {key} other",
		)),
		collectionOf("set of places", placed, []string{
			"GEOADD {key} 13.{n} 52.{i} place:{n}", "GEOPOS {key} {member}", "GEOHASH {key} {member}", "GEODIST {key} {member} member:100001",
			"GEOSEARCH {key} FROMMEMBER {member} BYRADIUS 1 km ASC WITHDIST", "GEOSEARCHSTORE {new} {key} FROMLONLAT 13.02 52 BYBOX 2 2 km",
			"GEORADIUS {key} 13.02 52 1 km STORE {new}", "GEORADIUS_RO {key} 13.02 52 1 km WITHCOORD",
			"GEORADIUSBYMEMBER {key} {member} 1 km STORE {new}", "GEORADIUSBYMEMBER_RO {key} {member} 1 km",
		}, nil),
	}
}

func streamSpecimens() []*specimen {
	// Every entry is pending in the group "busy", and new to the group "idle".
	s := collectionOf("stream", func(size int) []fill {
		return []fill{
			{count: size, item: func(i int) []string {
				return []string{"XADD", "model", strconv.Itoa(i+1) + "-1", "sensor", memberName(i), "reading", strconv.Itoa(i)}
			}},
			once("XGROUP", "CREATE", "model", "busy", "0"), once("XGROUP", "CREATE", "model", "idle", "0"),
			once("XREADGROUP", "GROUP", "busy", "alice", "STREAMS", "model", ">"),
		}
	}, []string{
		"XADD {key} * sensor {member} reading {n}", "XADD {key} MAXLEN ~ 1000 * sensor {member} reading {n}", "XLEN {key}",
		"XRANGE {key} {i} + COUNT 10", "XREVRANGE {key} {i} - COUNT 10", "XREAD COUNT 10 STREAMS {key} {i}-0",
		"XREADGROUP GROUP idle bob COUNT 1 STREAMS {key} >", "XACK {key} busy {i}-1", "XNACK {key} busy FAIL IDS 1 {i}-1",
		"XPENDING {key} busy", "XPENDING {key} busy {i} + 10", "XCLAIM {key} busy bob 0 {i}-1", "XAUTOCLAIM {key} busy bob 0 {i} COUNT 2",
		"XDEL {key} {i}-1", "XDELEX {key} DELREF IDS 1 {i}-1", "XACKDEL {key} busy IDS 1 {i}-1", "XTRIM {key} MINID {turn}", "XSETID {key} {n}-1",
		"XGROUP CREATE {key} group:{n} $", "XGROUP SETID {key} idle {i}-1", "XGROUP CREATECONSUMER {key} busy worker:{n}",
		"XINFO STREAM {key}", "XINFO GROUPS {key}", "XINFO CONSUMERS {key} busy",
		"XCFGSET {key} IDMP-MAXSIZE {i}", "XIDMPRECORD {key} producer message:{n} {i}-1",
	}, wholeValue("XRANGE {key} - +", "XGROUP DELCONSUMER {once} busy alice", "XGROUP DESTROY {once} busy"))
	s.smallKeys = 10 * someKeys // The peers take kilobytes for each.
	return []*specimen{s}
}
