package limits

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kermes-db/kermes/tests/harness"
)

func testProtocol(t *testing.T, program capped) {
	for _, transport := range []harness.Transport{harness.Poller, harness.Goroutines} {
		s := program.start(t, append(transport.Args(), "--client-query-buffer-limit", "16mb")...)
		refusesInput := func(says, input string) {
			s.refuses(input, says, func(conn harness.Conn) string {
				conn.Write(input)
				return conn.Read().Text
			})
		}
		refusesFlood := func(start, chunk string) {
			s.refuses(start+chunk, closed, func(conn harness.Conn) string { return flood(conn.Client.Conn, start, chunk) })
		}
		refusesInput("invalid multibulk length", "*2147483648\r\n")
		refusesInput("invalid bulk length", "*1\r\n$536870913\r\n")
		refusesInput("too big inline request", filler(64<<10+1))
		refusesInput("too big mbulk count string", "*"+strings.Repeat("1", 64<<10+1))
		refusesInput("too big bulk count string", "*1\r\n$"+strings.Repeat("1", 64<<10+1))
		refusesFlood("*1\r\n$536870912\r\n", "x")
		refusesFlood("*2147483647\r\n", "$0\r\n\r\n")
		refusesFlood(command("BLPOP", "q", "0"), "PING\r\n")
		refusesFlood(command("CLIENT", "REPLY", "OFF")+command("MULTI"), "PING\r\n")
		refusesFlood(command("MULTI"), command("SET", "k", filler(1000)))

		s.bystander.Call("CONFIG", "SET", "maxclients", "1")
		assert.Contains(t, s.Connect(t).Read().Text, "max number of clients")
		s.bystander.Call("CONFIG", "SET", "maxclients", "100", "requirepass", "secret")
		refusesInput("unauthenticated multibulk length", "*11\r\n")
		refusesInput("unauthenticated bulk length", "*1\r\n$16385\r\n")
		refusesFlood("", "PING\r\n")
	}
}

func testCommands(t *testing.T, program capped) {
	s := program.start(t)
	s.bystander.Call("MSET", "long", filler(20_000), "longer", filler(30_000))
	s.bystander.Call("XADD", "stream", "1-1", "f", "v")
	for line, says := range map[string]string{
		"SETRANGE k 536870912 x":                            "exceeds maximum allowed size",
		"SETBIT k 4294967296 1":                             "out of range",
		"BITFIELD k SET u8 4294967296 1":                    "out of range",
		"LCS long longer IDX":                               "exceeds proto-max-bulk-len",
		"INCRBYFLOAT k 1e1000000000":                        "not a valid float",
		"INCRBYFLOAT k 0." + strings.Repeat("1", 6000):      "not a valid float",
		"XADD stream " + strings.Repeat("0", 200) + "2 f v": "Invalid stream ID",
		"XCFGSET stream IDMP-MAXSIZE 10001":                 "between 1 and 10000",
		"ZUNION 2000000000 k":                               "syntax error",
		"EVAL return 2000000000":                            "Number of keys",
		"HPEXPIREAT k 281474976710656 FIELDS 1 f":           "invalid expire time",
		"INSIGHT BIGKEYS COUNT 129":                         "128",
		"DELMATCH " + filler(64<<10+1):                      "longer than 64 KB",
		"REPLCONF ip-address " + filler(256):                "too long",
		filler(1 << 20):                                     "unknown command",
	} {
		s.refusesCommand(says, strings.Fields(line)...)
	}
	s.refusesCommand("more than 256 rules", "CONFIG", "SET", "ttl-jitter", strings.Repeat("a* 1 ", 257))
	s.refusesCommand("Too many bind addresses", "CONFIG", "SET", "bind", strings.Repeat("127.0.0.1 ", 17))
	s.refusesCommand("at most 4096 prefixes", append([]string{"CLIENT", "TRACKING", "ON", "BCAST"}, numbered(4097, "PREFIX #")...)...)
	for _, rule := range []string{">#", "(~#)", "+select|#"} {
		s.refusesCommand("at most 4096", append([]string{"ACL", "SETUSER", "u"}, numbered(4097, rule)...)...)
	}

	// These ask for much, and cost only what there is to give.
	s.bystander.Call("SET", strings.Repeat("a", 1000), "v")
	s.refusesCommand("[]", "KEYS", strings.Repeat("a*", 100)+"b")
	s.refusesCommand("[]", "KEYS", strings.Repeat("*", 1<<20)+"b")
	s.refusesCommand(`"0"`, "SCAN", "0", "COUNT", "9223372036854775807")
	s.refusesCommand(`"1-1"`, "XRANGE", "stream", "-", "+", "COUNT", "9223372036854775807")

	s.bystander.Call("CONFIG", "SET", "maxmemory", "16mb")
	s.refuses("writes beyond maxmemory", "OOM", func(conn harness.Conn) (reply string) {
		for i := 0; i < 1000 && !strings.Contains(reply, "OOM"); i++ {
			reply = conn.Do("SET", fmt.Sprint(i), filler(1<<20)).Text
		}
		return reply
	})
}

func testReplies(t *testing.T, program capped) {
	for _, transport := range []harness.Transport{harness.Poller, harness.Goroutines} {
		s := program.start(t, transport.Args()...)
		large := filler(1 << 20)
		for _, member := range []string{"m", large} {
			s.bystander.Call("FLUSHALL")
			s.bystander.Call("SADD", "set", member)
			s.bystander.Call("HSET", "hash", member, "v")
			s.bystander.Call("ZADD", "zset", "1", member)
			for _, line := range []string{"SRANDMEMBER set", "HRANDFIELD hash", "ZRANDMEMBER zset"} {
				s.refusesCommand("512 MB", append(strings.Fields(line), "-1000000000")...)
			}
		}

		s.bystander.Call("SET", "large", large)
		s.bystander.Call("CONFIG", "SET", "client-output-buffer-limit", "normal 16mb 0 0 replica 16mb 0 0")
		s.refusesCommand(closed, append([]string{"MGET"}, slices.Repeat([]string{"large"}, 2000)...)...)
		s.refusesCommand(closed, "SRANDMEMBER", "set", "-400")
		s.refusesCommand(closed, append([]string{"SORT", "set", "ALPHA"}, slices.Repeat([]string{"GET", "#"}, 2000)...)...)
		s.refuses("replies that are not read", closed, func(conn harness.Conn) string { return flood(conn.Client.Conn, "", command("GET", "large")) })

		s.bystander.Call("CONFIG", "SET", "client-output-buffer-limit", "normal 0 0 0")
		for _, listen := range [][]string{{"SUBSCRIBE", "news"}, {"MONITOR"}} {
			s.refuses(listen[0]+" without reading", closed, func(conn harness.Conn) string {
				conn.Call(listen...)
				for before := s.figure("client_output_buffer_limit_disconnections"); s.figure("client_output_buffer_limit_disconnections") == before; {
					s.bystander.Call("PUBLISH", "news", large)
				}
				return flood(conn.Client.Conn, "", "PING\r\n")
			})
		}
	}
}

func testScripts(t *testing.T, program capped) {
	s := program.start(t, "--script-memory-limit", "16mb")
	s.bystander.Call("SET", "large", filler(1<<20))
	s.bystander.Call("SADD", "set", filler(1<<20))
	const (
		memory = "exceeded the memory limit"
		large  = "local s = string.rep('x', 1e6) "
		many   = large + "local t = {} for i = 1, 4000 do t[i] = s end "
		tree   = "local t = {string.rep('x', 1000)} for i = 1, 14 do t = {t, t, t, t} end "
		nested = "local t = {} for i = 1, 9000 do t = {t} end "
	)
	for source, says := range map[string]string{
		"return string.rep('x', 2e9)":                                                 memory,
		"local s = 'x' while true do s = s .. s end":                                  memory,
		"local t = {} while true do pcall(function() t[#t + 1] = {} end) end":         memory,
		"local t = {} for i = 1, 1e9 do t[i .. ''] = i end":                           memory,
		"local t = {} while true do t[#t + 1] = coroutine.create(function() end) end": memory,
		"return struct.pack('c2000000000', 'x')":                                      "too short",
		large + "return s:gsub('x', s)":                                               memory,
		many + "return table.concat(t)":                                               memory,
		many + "return string.format(string.rep('%s', #t), unpack(t))":                memory,
		many + "return struct.pack(string.rep('s', #t), unpack(t))":                   memory,
		many + "return t": memory,
		many + "return redis.call('RPUSH', 'list', unpack(t))":          memory,
		many + "redis.log(redis.LOG_WARNING, unpack(t)) return 'cut'":   "cut",
		large + "return load(function() return '--' .. s .. '\\n' end)": memory,
		tree + "return t":                                                                  memory,
		tree + "return cjson.encode(t)":                                                    memory,
		tree + "return cmsgpack.pack(t)":                                                   memory,
		"return cjson.decode('[' .. string.rep('[],', 2e6) .. '0]')":                       memory,
		"return cmsgpack.unpack('\\221\\127\\255\\255\\255')":                              "Missing bytes",
		"return loadstring(string.rep('x=1;', 3e6))":                                       memory,
		"local t = {} for i = 1, 4000 do t[i] = 'large' end redis.call('MGET', unpack(t))": memory,
		"redis.call('SRANDMEMBER', 'set', -500)":                                           memory,
		"local function f() return 1 + f() end f()":                                        "stack overflow",
		"local function f() return 1 + f() end coroutine.wrap(f)()":                        "stack overflow",
		"local function f() return assert(pcall(f)) end f()":                               "C stack overflow",
		"return unpack({}, 1, 1e9)":                                                        "too many results",
		large + "return s:byte(1, -1)":                                                     "stack overflow",
		large + "return s:find(string.rep('x?', 2e5))":                                     "too complex",
		"return ('x'):find(string.rep('(', 33))":                                           "too many captures",
		"return cjson.decode(string.rep('[', 1e6))":                                        "too many nested",
		nested + "return cjson.encode(t)":                                                  "excessive nesting",
		"return cmsgpack.unpack(string.rep('\\145', 1e6))":                                 "stack overflow",
		nested + "return t":                                                                "reached lua stack limit",
		"return " + strings.Repeat("(", 1e6):                                               "too many syntax levels",
		"local a return a" + strings.Repeat("+a", 1e6):                                     "Error compiling",
		"local " + strings.Join(numbered(201, "v#"), ","):                                  "more than 200 local",
		"local a while a do " + strings.Repeat("a = a + a ", 140_000) + "end":              "Error compiling",
	} {
		s.refuses(source, says, func(conn harness.Conn) string { return conn.Do("EVAL", source, "0").String() })
	}
	s.refusesCommand("FUNCTION LOAD timeout", "FUNCTION", "LOAD", "#!lua name=slow\nwhile true do end")

	s.bystander.Call("CONFIG", "SET", "busy-reply-threshold", "10")
	for _, endless := range []string{"while true do end", "string.rep('a', 5000):find(string.rep('a-', 50) .. 'b')"} {
		s.refuses(endless, "Script killed", func(conn harness.Conn) string {
			conn.Send("EVAL", endless, "0")
			for s.serves() {
				continue
			}
			s.bystander.Call("SCRIPT", "KILL")
			return conn.Read().Text
		})
	}
}

func testLeases(t *testing.T, program capped) {
	s := program.start(t)
	s.refusesCommand("more than 64 KB", "LEASE.GET", filler(64<<10+1), "1000")
	s.refuses("leases that nobody ends", "fill", func(conn harness.Conn) (reply string) {
		for _, name := range numbered(3000, "#") {
			reply = conn.Call("LEASE.GET", name+filler(60<<10), "1000000").String()
		}
		return reply
	})
	assert.LessOrEqual(t, s.figure("leases_bytes"), float64(64<<20))
	assert.Positive(t, s.figure("leases_shed"))
}
