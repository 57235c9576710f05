package differential

import (
	"crypto/sha1"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Connections have the numbers that they get in a transcript, and fixed roles.
const (
	plainConnection  = 1 // Never in a transaction.
	firstTransactor  = 2 // 2 and 3 use MULTI, WATCH and tracking.
	firstSubscriber  = 4 // 4 and 5.
	firstWaiter      = 6 // 6, 7 and 8 block.
	eventsConnection = 9 // Receives every keyspace notification.
	connectionsMax   = 10
)

// step is one command on one connection.
type step struct {
	connection int
	args       []string
	keys       []string // Whose encodings to compare afterwards.
	expires    bool     // It sets a TTL of 1 ms, which must pass before anything else happens.
}

// move is the steps that are only deterministic together, so a reproduction keeps all or none.
type move []step

// generator makes a round's moves from its seed alone.
type generator struct {
	*rand.Rand
	table       table
	focus       []*command // What the run is about.
	all         []*command
	needsOthers bool // The focus only shows through other commands, as MULTI does.
	pools       []*pool
	neededPool  *pool // Of the latest command: the one worth refilling.

	queueLeft  [connectionsMax]int // For a connection in MULTI, one more than the commands left to queue.
	durations  int
	streamTops map[string]int
}

func newGenerator(seed uint64, commands table, focus, all []*command) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), table: commands, focus: focus, all: all, streamTops: map[string]int{}}
	g.pools = slices.DeleteFunc(pools(), func(p *pool) bool { return commands[p.filler] == nil })
	g.needsOthers = slices.ContainsFunc(focus, func(c *command) bool {
		return c.matches([]string{"transactions", "pubsub", "connection", "scripting"})
	})
	return g
}

func (g *generator) transactor() int { return firstTransactor + g.IntN(2) }
func (g *generator) subscriber() int { return firstSubscriber + g.IntN(2) }
func (g *generator) waiter() int     { return firstWaiter + g.IntN(3) }

func single(connection int, args ...string) move { return move{{connection: connection, args: args}} }

// thresholds holds each setting that a round may change, with its default first.
func thresholds() [][]string {
	return [][]string{
		{"hash-max-listpack-entries", "512", "0", "3", "8"}, {"hash-max-listpack-value", "64", "2", "9"},
		{"set-max-listpack-entries", "128", "0", "3", "8"}, {"set-max-listpack-value", "64", "2", "9"},
		{"set-max-intset-entries", "512", "0", "3", "8"},
		{"zset-max-listpack-entries", "128", "0", "3", "8"}, {"zset-max-listpack-value", "64", "2", "9"},
		{"list-max-listpack-size", "-2", "-1", "1", "3", "8"},
		{"stream-node-max-entries", "100", "1", "3", "8"}, {"stream-node-max-bytes", "4096", "0", "200"},
		{"hll-sparse-max-bytes", "3000", "0", "60"},
	}
}

// opening chooses the round's settings and protocols, and gives most keys a value.
func (g *generator) opening(withEvents bool) (moves []move) {
	if g.percent(60) {
		for _, setting := range thresholds() {
			moves = append(moves, single(plainConnection, "CONFIG", "SET", setting[0], pick(g.Rand, setting[1:]...)))
		}
	}
	if withEvents && g.percent(80) {
		classes := pick(g.Rand, "EA", "EA", "EAmn", "KEAmnoc", "Eg$lx", "Kshzt", "EASTIV")
		moves = append(moves, single(plainConnection, "CONFIG", "SET", "notify-keyspace-events", classes),
			single(eventsConnection, "PSUBSCRIBE", "__*"))
	}
	for connection := plainConnection; connection < eventsConnection; connection++ {
		if g.percent(50) {
			moves = append(moves, single(connection, "HELLO", "3"))
		}
	}
	moves = append(moves, single(plainConnection, "SET", "not-a-place", "text"))
	for range 2 * len(g.pools) {
		moves = append(moves, g.refill(pick(g.Rand, g.pools...))...)
	}
	return moves
}

func (g *generator) refill(p *pool) (moves []move) {
	key := g.keyIn(p)
	if g.percent(40) {
		moves = append(moves, single(plainConnection, "DEL", key))
	}
	for _, args := range g.fill(p, key) {
		moves = append(moves, move{{connection: plainConnection, args: args, keys: []string{key}}})
	}
	return moves
}

// next returns the next few moves.
func (g *generator) next() []move {
	if g.neededPool != nil && g.neededPool.filler != "" && g.percent(8) {
		return g.refill(g.neededPool)
	}
	if connection := g.transactor(); g.queueLeft[connection] > 0 && g.percent(70) {
		return []move{g.continueTransaction(connection)}
	}
	c := g.command()
	switch {
	case c.name == "multi":
		return g.beginTransaction()
	case c.matches([]string{"exec", "discard", "reset"}):
		connection := g.transactor()
		if c.name == "reset" && g.percent(50) {
			connection = g.subscriber()
		}
		g.queueLeft[connection] = 0
		return []move{single(connection, c.words()...)}
	case c.name == "hello":
		return []move{single(1+g.IntN(eventsConnection-1), "HELLO", g.mostly(g.between(2, 3), "4"))}
	case c.name == "select":
		return g.visitDatabase(c)
	case c.name == "xadd" && g.percent(2):
		return []move{append(single(plainConnection, "XADD", "by-the-clock", "*", "f", "v"), single(plainConnection, "DEL", "by-the-clock")...)}
	case g.IntN(150) == 0 && c.isAboutData():
		return []move{g.onExpired(c)}
	}
	return []move{g.moveOf(c, g.connectionFor(c))}
}

func (g *generator) command() *command {
	for {
		c := pick(g.Rand, g.focus...)
		if g.needsOthers && g.percent(70) {
			c = pick(g.Rand, g.all...)
		}
		// Unchecked, these would leave little data or state for the others to work on.
		if !c.matches([]string{"flushall", "flushdb", "swapdb", "reset", "script|flush", "function|flush", "xgroup|destroy"}) || g.percent(12) {
			return c
		}
	}
}

func (c *command) isAboutData() bool {
	return len(c.arguments) > 0 && (c.has("write") || c.has("readonly")) && !c.has("blocking") &&
		!c.matches([]string{"scripting", "server", "scan", "keys"})
}

func (g *generator) connectionFor(c *command) int {
	switch {
	case c.has("blocking"):
		return g.waiter()
	case strings.HasSuffix(c.name, "subscribe"), c.matches([]string{"ping", "get", "publish"}) && g.percent(20):
		return g.subscriber()
	case c.matches([]string{"transactions", "client|tracking", "client|caching"}), g.percent(40):
		return g.transactor()
	}
	return plainConnection
}

func (g *generator) moveOf(c *command, connection int, keys ...string) move {
	switch {
	case c.group == "scripting":
		return single(connection, g.scriptCommand(c)...)
	case c.matches([]string{"command"}):
		args, _ := g.compose(g.dataCommand())
		return single(connection, append(c.words(), args...)...)
	}
	args, keys := g.compose(c, keys...)
	if len(keys) > 0 {
		name, _, _ := strings.Cut(keys[0], ":")
		g.neededPool = g.poolNamed(name)
	}
	main := step{connection: connection, args: args, keys: keys[:min(len(keys), 3)]}
	if c.name == "xadd" && slices.Contains(args, "*") {
		// With an entry ahead of the clock, the ID that the server picks is certain.
		return append(single(connection, "XADD", args[1], g.nextStreamID(args[1]), "f", "v"), main)
	}
	if enabler := g.enabler(c, keys); enabler != nil && g.percent(40) {
		return append(single(connection, enabler...), main)
	}
	return move{main}
}

// enabler returns a command without which c would mostly be refused, if there is one.
func (g *generator) enabler(c *command, keys []string) []string {
	switch {
	case c.name == "client|tracking":
		return []string{"CLIENT", "TRACKING", "OFF"}
	case c.name == "client|caching":
		return []string{"CLIENT", "TRACKING", "ON", pick(g.Rand, "OPTIN", "OPTOUT")}
	case c.group == "stream" && !c.matches([]string{"xadd", "xgroup|create"}) && len(keys) > 0 && g.table["xgroup|create"] != nil:
		return []string{"XGROUP", "CREATE", keys[0], "g1", "0", "MKSTREAM"}
	}
	return nil
}

func (g *generator) beginTransaction() (moves []move) {
	connection := g.transactor()
	if watch := g.table["watch"]; watch != nil && g.percent(50) {
		moves = append(moves, g.moveOf(watch, connection))
	}
	g.queueLeft[connection] = 1 + g.IntN(7)
	return append(moves, single(connection, "MULTI"))
}

func (g *generator) continueTransaction(connection int) move {
	if g.queueLeft[connection]--; g.queueLeft[connection] == 0 {
		return single(connection, g.mostly("EXEC", "DISCARD"))
	}
	if c := g.command(); c.isAboutData() || c.has("blocking") || c.matches([]string{"publish", "scripting", "flushdb"}) {
		return g.moveOf(c, connection)
	}
	return single(connection, "PING")
}

// visitDatabase runs a few commands in another database and comes back, so most of them share their data.
func (g *generator) visitDatabase(selectCommand *command) []move {
	connection := pick(g.Rand, plainConnection, g.transactor())
	moves := []move{g.moveOf(selectCommand, connection)}
	for range g.IntN(6) {
		moves = append(moves, g.moveOf(g.dataCommand(), connection))
	}
	return append(moves, single(connection, "SELECT", "0"))
}

func (g *generator) dataCommand() *command {
	for {
		if c := pick(g.Rand, g.all...); c.isAboutData() {
			return c
		}
	}
}

// onExpired runs a command on a key or field that has expired and has not been removed yet.
// A read then removes it for certain, as what DBSIZE or RANDOMKEY make of it is not specified.
func (g *generator) onExpired(c *command) move {
	key := g.keyIn((&draft{generator: g, command: c}).choosePool())
	expire, remove := []string{"PEXPIRE", key, "1"}, []string{"EXISTS", key}
	if c.group == "hash" && g.table["hpexpire"] != nil && g.percent(70) {
		field := g.member()
		expire, remove = []string{"HPEXPIRE", key, "1", "FIELDS", "1", field}, []string{"HGET", key, field}
	}
	return slices.Concat(move{{connection: plainConnection, args: expire, expires: true}},
		g.moveOf(c, plainConnection, key), single(plainConnection, remove...))
}

// scriptCommand mostly runs another command from Lua, which tests the conversion of its reply both ways.
func (g *generator) scriptCommand(c *command) []string {
	body := pick(g.Rand, "return redis.call(unpack(ARGV))", "return redis.pcall(unpack(ARGV))", "redis.setresp(3) return redis.pcall(unpack(ARGV))")
	digest := fmt.Sprintf("%x", sha1.Sum([]byte(body)))
	name := "f" + strconv.Itoa(g.IntN(2))
	switch c.name {
	case "script|load":
		return append(c.words(), body)
	case "script|exists":
		return append(c.words(), digest, g.junk())
	case "function|load":
		return append(c.words(), "REPLACE", fmt.Sprintf("#!lua name=%s\nredis.register_function{function_name='%[1]s', flags={%s}, callback=function(KEYS, ARGV) %s end}",
			name, pick(g.Rand, "", "'no-writes'"), body))
	case "function|delete":
		return append(c.words(), g.mostly("absent", name))
	case "script|flush", "function|flush":
		return c.words()
	}
	subject := map[string]string{"eval": body, "evalsha": digest, "fcall": name}[strings.TrimSuffix(c.name, "_ro")]
	for {
		inner := g.dataCommand()
		if args, _ := g.compose(inner); isExact(inner, args) && (inner.has("readonly") || !strings.HasSuffix(c.name, "_ro") || g.percent(10)) {
			return slices.Concat(c.words(), []string{subject, "0"}, args)
		}
	}
}
