package differential

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	maxInt  = "9223372036854775807"
	minInt  = "-9223372036854775808"
	maxUint = "18446744073709551615"

	// farFuture, in Unix seconds, starts the absolute deadlines. Those from a TTL stay below it.
	farFuture = 4_000_000_000
	// streamEpoch, in Unix milliseconds, starts the stream IDs. As it lies ahead of the clock,
	// an ID that the server picks follows from the last one.
	streamEpoch = 5_000_000_000_000
	// longIdle, in milliseconds, is longer than any round and shorter than any duration.
	longIdle = "500000"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (g *generator) percent(chance int) bool { return g.IntN(100) < chance }

// mostly returns usual, or about one time in ten one of the rare values.
func (g *generator) mostly(usual string, rare ...string) string {
	if g.percent(10) {
		return pick(g.Rand, rare...)
	}
	return usual
}

func (g *generator) between(low, high int) string { return strconv.Itoa(low + g.IntN(high-low+1)) }

// junk is harmless in any position: no command takes it for a small number.
func (g *generator) junk() string {
	return pick(g.Rand, "", "junk", "1x", " 1", "nan", "9223372036854775808", "-9223372036854775809")
}

func (g *generator) integer() string {
	return g.mostly(g.between(-5, 20), "127", "128", "-129", "4095", "4096", "32767", "32768", "-32769", "8388608",
		"2147483647", "2147483648", "-2147483649", "9007199254740993", maxInt, minInt, "9223372036854775806", "-9223372036854775807")
}

func (g *generator) float() string {
	return g.mostly(g.between(-3, 9)+pick(g.Rand, "", "", "", ".5", ".1", ".25"), "inf", "-inf", "+inf", "-0", "0.0", "1e3", "1E-7",
		"3.0e15", "1e17", "1e21", "1.7976931348623157e308", "-1e308", "5e-324", "1e400", "0x10", ".5", "5.", "+2", "0.30000000000000004",
		"9007199254740993", "123456789.123456789", maxInt)
}

// member comes from a small set, so that lookups hit.
func (g *generator) member() string {
	switch roll := g.IntN(100); {
	case roll < 50:
		return string(rune('a' + g.IntN(8)))
	case roll < 85:
		return g.between(0, 7)
	case roll < 89:
		return "m" + g.between(6, 140)
	case roll < 93:
		return g.integer()
	case roll < 98:
		return pick(g.Rand, "", "007", "+1", "-0", "1.5", "A", "ab", "a b", "\xff\x00\r\n", "caf\xc3\xa9", "9223372036854775808")
	}
	return strings.Repeat("w", pick(g.Rand, 9, 63, 64, 65, 130))
}

func (g *generator) text() string {
	switch roll := g.IntN(100); {
	case roll < 70:
		return g.member()
	case roll < 78:
		return g.float()
	}
	text := make([]byte, pick(g.Rand, 3, 8, 12, 20, 31, 32, 43, 44, 45, 64, 65, 255, 256, 300))
	for i := range text {
		text[i] = "abcd\x80\xff"[g.IntN(6)]
	}
	return string(text)
}

func (g *generator) degrees(around float64) string {
	spread := pick(g.Rand, 0.01, 2, 2, 2, 40)
	return strconv.FormatFloat(around+spread*(2*g.Float64()-1), 'f', 9, 64)
}

// duration, in seconds, outlasts the round and is far from any other in it, so that comparing
// two deadlines, as EXPIRE GT does, never depends on when the commands ran.
func (g *generator) duration() int {
	const stride, prime = 7919, 50021
	g.durations++
	return 1000 * (1 + g.durations*stride%prime)
}

func (g *generator) nextStreamID(key string) string {
	g.streamTops[key]++
	return strconv.Itoa(streamEpoch+g.streamTops[key]) + "-0"
}

// streamID lies near the end of the stream, back by up to reach entries.
func (d *draft) streamID(reach int) string {
	top := 0
	if len(d.keys) > 0 {
		top = d.streamTops[pick(d.Rand, d.keys...)]
	}
	return d.mostly(strconv.Itoa(streamEpoch+top+1-d.IntN(reach+2))+pick(d.Rand, "-0", "-0", "-0", "", "-1"),
		"0", "0", "0-0", "0-1", "1-1", "1-", "-", "+", "5-x")
}

// value returns a word for the argument, judging by its name.
func (d *draft) value(a *argument) string {
	if a.kind == "key" {
		return d.key(a)
	}
	for _, source := range []func(*argument) (string, bool){d.timeValue, d.familyValue, d.namedValue} {
		if word, found := source(a); found {
			return word
		}
	}
	switch a.kind {
	case "integer":
		return d.count()
	case "double":
		return d.float()
	case "pattern":
		return d.mostly(pick(d.Rand, "*", "?", "[a-d]*", "*1", "*:[01]", "s*", "m*"), "", "a", "[^a]", "\\a", "[", "*\xff*", "**?*")
	}
	return d.member()
}

// count has no large negative number but the one that is refused: SRANDMEMBER would reply that many times.
func (d *draft) count() string {
	return d.mostly(d.between(1, 5), "0", "0", "-1", "-3", "20", "200", maxInt, minInt)
}

func (d *draft) timeValue(a *argument) (string, bool) {
	switch {
	case a.name == "timeout" || a.token == "BLOCK":
		return d.mostly(pick(d.Rand, "0", "1000000"), "-1", "1000000.5", maxInt), true
	case a.name == "seconds":
		return d.mostly(strconv.Itoa(d.duration()), "0", "-1", maxInt, minInt, "9223372036854775"), true
	case a.name == "milliseconds":
		return d.mostly(strconv.Itoa(d.duration()*1000), "0", "-1", maxInt, minInt), true
	case a.name == "unix-time-seconds":
		return d.mostly(strconv.Itoa(farFuture+d.IntN(4)), "0", "1", "-1", "281474976711", maxInt, minInt), true
	case a.kind == "unix-time":
		return d.mostly(strconv.Itoa(farFuture*1000+d.IntN(8)*499), "0", "1", "-1", "281474976710656", maxInt, minInt), true
	case a.token == "CLAIM":
		// These entries come in order of delivery time, so none may qualify by the clock alone.
		return longIdle, true
	case a.name == "min-idle-time":
		return pick(d.Rand, "0", "0", "0", longIdle), true
	case a.name == "ms":
		return strconv.Itoa(d.duration() * 1000), true
	case a.name == "idmp-duration":
		return d.mostly(d.between(1000, 1002), "0", "86401"), true
	}
	return "", false
}

func (d *draft) familyValue(a *argument) (string, bool) {
	switch d.command.group {
	case "stream":
		return d.streamValue(a)
	case "bitmap":
		return d.bitmapValue(a)
	case "geo":
		return d.geoValue(a)
	case "sorted-set":
		return d.sortedSetValue(a)
	case "hyperloglog":
		return "e" + d.between(0, 5000), true
	case "pubsub":
		if a.kind == "pattern" {
			return pick(d.Rand, "news*", "news:?", "*:1", "[a-n]*"), true
		}
	}
	return "", false
}

func (d *draft) streamValue(a *argument) (string, bool) {
	name := d.command.name
	switch a.name {
	case "group":
		return d.mostly("g1", "g2"), true
	case "consumer":
		return d.mostly(pick(d.Rand, "c1", "c1", "c2"), "c3", ""), true
	case "pid", "iid":
		return pick(d.Rand, "a", "b", "c"), true
	case "threshold":
		if d.hasToken("MINID") {
			return d.streamID(20), true
		}
		return d.mostly(d.between(0, 40), "-1", maxInt), true
	case "start", "end":
		return d.mostly(pick(d.Rand, map[string]string{"start": "-", "end": "+"}[a.name], d.streamID(12)),
			"("+d.streamID(12), "("+d.streamID(12), "(-", "(0-0", "("+maxUint+"-"+maxUint), true
	case "entriesread", "entries-added":
		return d.mostly(d.between(0, 60), "-1", "-2"), true
	case "last-id":
		return d.streamID(1), true
	case "id", "lastid", "stream-id", "max-deleted-id":
		switch {
		case name == "xadd" && d.percent(90):
			next := d.nextStreamID(d.keys[0])
			return d.mostly(next, strings.TrimSuffix(next, "0")+"*", strings.TrimSuffix(next, "-0"), strings.TrimSuffix(next, "0")+maxUint), true
		case name == "xreadgroup" && d.percent(70):
			return ">", true
		case name == "xread" && d.percent(40):
			return pick(d.Rand, "$", "$", "+", ">"), true
		}
		return d.streamID(8), true
	}
	return "", false
}

// bitmapValue's offsets are small, or so large that they are refused.
func (d *draft) bitmapValue(a *argument) (string, bool) {
	switch {
	case a.name == "offset":
		return d.mostly(d.between(0, 200), "#"+d.between(0, 9), "#"+d.between(0, 9), d.between(0, 9000), "-1", "4294967296"), true
	case a.name == "encoding":
		return d.mostly(pick(d.Rand, "i", "u")+pick(d.Rand, "8", "16", d.between(1, 63)), "i64", "i64", "i64", "u63", "u64", "i0", "I8"), true
	case a.name == "bit" || d.command.name == "setbit":
		return d.mostly(d.between(0, 1), "1", "1", "2", "-1"), true
	case a.name == "value":
		return d.integer(), true
	}
	return "", false
}

func (d *draft) geoValue(a *argument) (string, bool) {
	switch a.name {
	case "longitude":
		return d.mostly(d.degrees(13), d.degrees(-100), d.degrees(100), "180", "-180", "179.9999", "180.1"), true
	case "latitude":
		return d.mostly(d.degrees(38), d.degrees(-38), d.degrees(0), "85.0"+d.between(10000, 51128), "85.06"), true
	case "radius", "width", "height":
		return d.mostly(pick(d.Rand, "1.5", "100", "300", "5000", "200000"), "0", "-1", "30000000"), true
	case "member", "member1", "member2":
		return d.mostly(string(rune('a'+d.IntN(4))), "e", "1", "a'", ""), true
	}
	return "", false
}

func (d *draft) sortedSetValue(a *argument) (string, bool) {
	isBound := a.name == "min" || a.name == "max" || a.name == "start" || a.name == "stop"
	isLow := (a.name == "min" || a.name == "start") != d.hasToken("REV")
	switch {
	case a.name == "score" || a.name == "increment" || a.name == "weight":
		return d.float(), true
	case isBound && d.pool.name == "lex":
		if d.percent(35) {
			return d.mostly(map[bool]string{true: "-", false: "+"}[isLow], "-", "+", "a", ""), true
		}
		return pick(d.Rand, "[", "(") + d.member(), true
	case isBound && (a.kind == "double" || d.hasToken("BYSCORE")):
		if d.percent(35) {
			return map[bool]string{true: "-inf", false: "+inf"}[isLow], true
		}
		return pick(d.Rand, "", "", "(") + d.float(), true
	}
	return "", false
}

func (d *draft) namedValue(a *argument) (string, bool) {
	switch a.name {
	case "numkeys", "numfields", "numids":
		return d.statedCount(), true
	case "value", "element", "message":
		if d.IntN(300) == 0 && d.command.group != "string" {
			return strings.Repeat("big", pick(d.Rand, 1400, 2800)), true // Beyond a list's or stream's node.
		}
		return d.text(), true
	case "start", "stop", "end", "min", "max", "index", "index1", "index2":
		if d.command.matches([]string{"select", "swapdb"}) {
			return d.mostly(pick(d.Rand, "0", "0", "0", "1"), "16", "-1"), true
		}
		return d.mostly(d.between(-6, 8), "0", "-1", "100", "-100", maxInt, minInt), true
	case "db", "destination-db":
		return d.mostly(d.between(0, 1), "15", "16", "-1"), true
	case "offset":
		if d.command.name == "setrange" {
			return d.mostly(d.between(0, 20), "44", "600", "-1", "536870913", maxInt), true
		}
		return d.mostly(d.between(0, 3), "-1", "100", maxInt), true
	case "increment", "decrement", "integer", "lowerbound", "upperbound":
		if a.kind == "double" || d.hasToken("BYFLOAT") {
			return d.float(), true
		}
		return d.integer(), true
	case "count", "rank":
		if d.command.matches([]string{"srandmember", "hrandfield", "zrandmember", "lrem", "lpos"}) && d.percent(35) {
			return d.between(-8, -1), true
		}
	case "ifdeq-digest", "ifdne-digest":
		return d.mostly(fmt.Sprintf("%016x", xxh3.HashString(d.member())), "0", "00000000000000000"), true
	case "cursor":
		return d.mostly("0", "0", "0", "x", maxUint+"0"), true
	case "type":
		return pick(d.Rand, "string", "list", "hash", "set", "ZSET", "stream", "none"), true
	case "by-pattern", "get-pattern":
		return pick(d.Rand, "#", "nosort", "number:*", "string:*", "hash:*->a", "hash:*->1", "hash:*->"), true
	case "channel", "shardchannel":
		return d.mostly(pick(d.Rand, "news:1", "news:2", "other"), "", invalidationChannel), true
	case "prefix":
		return pick(d.Rand, "s", "st", "hash:", "list:0", "n", ""), true
	case "client-id":
		if d.command.name == "client|unblock" {
			return idPlaceholder + strconv.Itoa(d.waiter()), true
		}
		return idPlaceholder + strconv.Itoa(d.subscriber()), true
	}
	return "", false
}
