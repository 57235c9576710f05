package differential

import (
	"slices"
	"strconv"
	"strings"
)

// pool is a few keys that mostly hold one kind of value, so that most commands meet the right type.
type pool struct {
	name   string
	filler string // The command that makes its values.
}

const keysPerPool = 3

var longName = strings.Repeat("long", 70)

// pools is indexed by command group. "lex" holds sorted sets whose scores are all equal.
func pools() []*pool {
	return []*pool{
		{"string", "set"}, {"number", "set"}, {"bitmap", "setbit"}, {"hash", "hset"}, {"list", "rpush"}, {"set", "sadd"},
		{"sorted-set", "zadd"}, {"lex", "zadd"}, {"stream", "xadd"}, {"geo", "geoadd"}, {"hyperloglog", "pfadd"},
	}
}

func (g *generator) poolNamed(name string) *pool {
	if i := slices.IndexFunc(g.pools, func(p *pool) bool { return p.name == name }); i >= 0 {
		return g.pools[i]
	}
	return &pool{name: name}
}

func (g *generator) keyIn(p *pool) string {
	return p.name + ":" + strconv.Itoa(min(g.IntN(keysPerPool), g.IntN(keysPerPool+1)))
}

func (d *draft) choosePool() *pool {
	name := d.command.name
	switch {
	case strings.Contains(name, "lex") && name[0] == 'z' || d.hasToken("BYLEX"):
		return d.poolNamed("lex")
	case d.command.group == "string" && (strings.Contains(name, "incr") || strings.Contains(name, "decr")):
		return d.poolNamed("number")
	case d.command.group == "string" && d.percent(15):
		return d.poolNamed(pick(d.Rand, "number", "number", "bitmap"))
	case strings.HasPrefix(name, "sort"):
		return d.poolNamed(pick(d.Rand, "list", "set", "sorted-set"))
	case d.command.matches([]string{"generic", "transactions", "scripting"}):
		return pick(d.Rand, d.pools...)
	}
	return d.poolNamed(d.command.group)
}

func (d *draft) key(a *argument) string {
	if d.used == len(d.keys) {
		d.keys = append(d.keys, d.newKey(a))
	}
	d.used++
	return d.keys[d.used-1]
}

func (d *draft) newKey(a *argument) string {
	isDestination := a.name == "destination" || strings.HasPrefix(a.name, "store")
	switch {
	case isDestination && d.command.group == "geo":
		return "geo-result" // Distances as scores would put many members on one spot.
	case isDestination && d.command.name == "sort":
		return d.keyIn(d.poolNamed("list"))
	case d.percent(3):
		return pick(d.Rand, "absent", "absent", "", "\xff\x00 key\r\n", longName)
	case d.percent(3) && d.pool.name != "geo":
		// Stray writes stay away from places, which would then tie in distance, and from sketches.
		return d.keyIn(d.poolNamed(pick(d.Rand, "string", "hash", "list", "set", "sorted-set", "stream")))
	case d.percent(3) && d.pool.name == "geo":
		return "not-a-place"
	case d.percent(15) && d.pool.name == "sorted-set" && d.used > 0 && slices.ContainsFunc(d.command.arguments, isNumkeys):
		return d.keyIn(d.poolNamed("set"))
	}
	return d.keyIn(d.pool)
}

func isNumkeys(a *argument) bool { return a.name == "numkeys" }

// fill returns commands that give a key a value of its pool's kind, at times past an encoding threshold.
func (g *generator) fill(p *pool, key string) [][]string {
	size := 1 + g.IntN(10)
	if g.percent(12) {
		size = pick(g.Rand, 30, 126, 128, 130, 510, 514)
	}
	numeric := g.percent(40)
	member := func(i int) string {
		switch {
		case numeric:
			return strconv.Itoa(i)
		case size > 10 && i > 5:
			return "m" + strconv.Itoa(i)
		}
		return g.member()
	}
	args := []string{strings.ToUpper(p.filler), key}
	switch p.name {
	case "string":
		return [][]string{append(args, g.text())}
	case "number":
		return [][]string{append(args, g.integer())}
	case "bitmap":
		return [][]string{append(args, strconv.Itoa(g.IntN(size*20)), "1")}
	case "stream":
		return g.fillStream(key, min(size, 30))
	}
	for i := range size {
		switch p.name {
		case "hash":
			args = append(args, member(i), strconv.Itoa(g.IntN(100)))
		case "sorted-set":
			args = append(args, strconv.Itoa(g.IntN(12)-2), member(i))
		case "lex":
			args = append(args, "0", member(i))
		case "geo":
			args = append(args, g.degrees(13), g.degrees(38), string(rune('a'+i%8))+strings.Repeat("'", i/8%40))
		default:
			args = append(args, member(i))
		}
	}
	return [][]string{args}
}

func (g *generator) fillStream(key string, size int) (commands [][]string) {
	for range size {
		commands = append(commands, []string{"XADD", key, g.nextStreamID(key), g.member(), g.text()})
	}
	if g.table["xgroup|create"] != nil && g.table["xreadgroup"] != nil {
		commands = append(commands,
			[]string{"XGROUP", "CREATE", key, "g1", "0"},
			[]string{"XREADGROUP", "GROUP", "g1", "c1", "COUNT", strconv.Itoa(1 + g.IntN(size)), "STREAMS", key, ">"})
	}
	return commands
}
