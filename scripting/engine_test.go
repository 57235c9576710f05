package scripting_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/scripting"
)

// host answers each command with its last argument, and kills a script at a given checkpoint.
type host struct {
	*scripting.Engine
	memory          int
	polls, pollsMax int
}

func newHost() *host {
	h := &host{memory: 1 << 30}
	h.Engine = scripting.New(h, "8.8.0")
	return h
}

func (*host) Call(args [][]byte, reply *resp.Writer) { reply.Bulk(args[len(args)-1]) }
func (*host) Permits([][]byte) (bool, error)         { return true, nil }
func (*host) Replicate(_, _ bool)                    {}
func (*host) Log(int, string)                        {}
func (*host) CountError(string)                      {}
func (h *host) MemoryLimit() int                     { return h.memory }

func (h *host) Interrupt() error {
	if h.polls++; h.pollsMax > 0 && h.polls >= h.pollsMax {
		return errors.New("killed")
	}
	return nil
}

func (h *host) call(program *scripting.Program) string {
	var reply resp.Writer
	h.polls = 0
	h.Run(program, nil, nil, &reply)
	return string(reply.Bytes())
}

// eval returns the reply in RESP, or the compiler's error.
func (h *host) eval(source string) string {
	script, err := h.Compile([]byte(source), false)
	if err != nil {
		return err.Error()
	}
	return h.call(&script.Program)
}

func TestEveryEndlessScriptCanBeInterrupted(t *testing.T) {
	h := newHost()
	h.pollsMax = 12
	for _, source := range []string{
		"while true do end",
		"repeat until false",
		"for i = 1, 1/0 do end",
		"for _ in os.clock do end",
		"local function f() return f() end f()",
		"local function f(n) if n > 0 then f(n - 1) f(n - 1) end end f(100)",
		"local f = loadstring('local f = ... return f(f)') f(f)",
		"while true do pcall(function() while true do end end) end",
		"while true do xpcall(error, function() while true do end end) end",
		"while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
		"while true do load(function() return ' ' end) end",
		"local t = setmetatable({}, {__add = function(t, n) return n == 0 and 0 or (t + (n - 1)) + (t + (n - 1)) end}) return t + 100",
		"while true do redis.pcall('ping') end",
		"return ('a'):rep(60):find(('a?'):rep(60) .. ('a'):rep(60) .. 'b')",
		"return ('a'):rep(1e5):gsub('.-.-.-b', '')",
		"return ('('):rep(1e6):match('%b()')",
		"for _ in ('a'):rep(1e6):gmatch('(a*)%1b') do end",
		"table.insert({}, -2^31, 1)",
		"local t = {} for i = 1, 60 do t = {t, t} end return cjson.encode(t)",
		"local t = {} for i = 1, 20 do t[i] = t end return cmsgpack.pack(t)",
		"local t = {} t[1], t[2] = t, t return t",
	} {
		assert.Regexp(t, `^-ERR killed( script: .*)?\r\n$`, h.eval(source), source)
		require.Equal(t, ":2\r\n", h.eval("return 1 + 1"), source)
	}
}

func TestUnboundedAllocationMeetsTheLimit(t *testing.T) {
	h := newHost()
	h.memory = 8 << 20
	for _, source := range []string{
		"local s = 'x' while true do s = s .. s end",
		"local t = {} while true do t[#t + 1] = true end",
		"local t = {} for i = 1, 1/0 do t['k' .. i] = i end",
		"local t while true do t = {t} end",
		"local f while true do local g = f f = function() return g end end",
		"local t = {} while true do t[#t + 1] = coroutine.create(function() end) end",
		"local t, s = {}, ('x'):rep(1000) while true do t[#t + 1] = redis.call('echo', s) end",
		"return ('x'):rep(2^31 - 1)",
		"return ('x'):rep(1e6):rep(2^31 - 1)",
		"local s = ('x'):rep(1e5) return s:gsub('.', s)",
		"local t = {} for i = 1, 1e4 do t[i] = '' end return table.concat(t, ('x'):rep(1e5))",
		"local t = {} for i = 1, 60 do t = {t, t} end return cjson.encode(t)",
		"local t = {} for i = 1, 20 do t[i] = t end return cmsgpack.pack(t)",
		"return cjson.decode('[' .. ('{},'):rep(1e6) .. '1]')",
		"local t = {} t[1], t[2] = t, t return t",
		"return loadstring(('x=1 '):rep(1e6))",
		"while true do pcall(string.rep, 'x', 1e9) end",
	} {
		assert.Contains(t, h.eval(source), "-ERR Script exceeded the memory limit of 8388608 bytes", source)
		require.Equal(t, ":2\r\n", h.eval("return 1 + 1"), source)
	}
	assert.Contains(t, h.eval(strings.Repeat("local a = {} ", 150)+strings.Repeat("a.b = 1 ", 1e6)), "memory limit")
}

func TestGarbageDoesNotCountTowardsTheLimit(t *testing.T) {
	h := newHost()
	h.memory = 8 << 20
	assert.Equal(t, ":1000000\r\n", h.eval("local s for i = 1, 100 do s = ('x'):rep(1e6) end return #s"))
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestALargeScriptLeavesNothingBehind(t *testing.T) {
	h := newHost()
	h.eval("return 1")
	before := heapBytes()
	assert.Equal(t, ":64000000\r\n", h.eval(`local s = ('x'):rep(64e6) KEYS[1] = s
		local function deep(n) if n == 0 then return #s end return 0 + deep(n - 1) end return deep(100)`))
	assert.Less(t, heapBytes()-before, 8<<20)
	runtime.KeepAlive(h)
}

func TestLargeNumericKeysAreOrdinary(t *testing.T) {
	h := newHost()
	h.memory = 4 << 20
	assert.Equal(t, ":0\r\n", h.eval("local t = {} for i = 1, 1e4 do t[i * 6000 + 1e7] = i end return #t"))
}

func TestDepthHasLimits(t *testing.T) {
	h := newHost()
	for source, want := range map[string]string{
		"local function f() return 1 + f() end return f()":                                                  "user_script:1: stack overflow",
		"local function f(...) return f(1, ...) + 1 end return f()":                                         "user_script:1: stack overflow",
		"local function f() for _ in f do end end f()":                                                      "user_script:1: stack overflow",
		"coroutine.wrap(function() local function f() return 1 + f() end f() end)()":                        "stack overflow",
		"coroutine.wrap(function() local function f() return 1 + f() end error(select(2, pcall(f))) end)()": "stack overflow",
		"local t = setmetatable({}, {__call = function(t) return 1 + t() end}) t()":                         "stack overflow",
		"local function f() assert(pcall(f)) end f()":                                                       "C stack overflow",
		"local function f() coroutine.wrap(f)() end f()":                                                    "C stack overflow",
		"local function f() return (('a'):gsub('a', f)) end f()":                                            "C stack overflow",
		"return setmetatable({}, {__index = function(t, k) return t[k] end}).x":                             "user_script:1: C stack overflow",
		"local t = {} setmetatable(t, {__index = t}) return t.x":                                            "loop in gettable",
		"return ('a'):rep(2e5):find(('a?'):rep(2e5))":                                                       "pattern too complex",
		"cjson.decode_max_depth(2^31 - 1) return cjson.decode(('['):rep(1e6))":                              "too many nested data structures (8001)",
		"cjson.encode_max_depth(2^31 - 1) local t = {} t[1] = t return cjson.encode(t)":                     "excessive nesting (8001)",
		"return cmsgpack.unpack(('\\145'):rep(1e6))":                                                        "stack overflow",
		"return cmsgpack.unpack('\\221\\255\\255\\255\\255')":                                               "Missing bytes in input.",
		"local t = {} t[1] = t return t":                                                                    "-ERR reached lua stack limit",
		"return " + strings.Repeat("not ", 1e5) + "1":                                                       "chunk has too many syntax levels",
		"return " + strings.Repeat("{", 1e5):                                                                "chunk has too many syntax levels",
		"local a = 1 return a" + strings.Repeat(" + a", 1e5):                                                "function or expression too complex",
		"local a = 1 return (a" + strings.Repeat(" or a", 1e5) + ").x":                                      "function or expression too complex",
		"if KEYS[1] then " + strings.Repeat("type(1) ", 1e5) + "end":                                        "control structure too long",
	} {
		assert.Contains(t, h.eval(source), want, source[:min(len(source), 100)])
		require.Equal(t, ":2\r\n", h.eval("return 1 + 1"))
	}
}

func TestLongProgramsCompile(t *testing.T) {
	h := newHost()
	var items, locals strings.Builder
	for i := range 60_000 {
		fmt.Fprintf(&items, "%d.5, ", i)
	}
	for i := range 195 {
		fmt.Fprintf(&locals, "local v%d = %d ", i, i)
	}
	for source, want := range map[string]string{
		"local t = {" + items.String() + "unpack({1, 2})} local n = 0 for _ in ipairs(t) do n = n + 1 end return n + t[60000] * 2": ":180001\r\n",
		locals.String() + "return #{" + strings.Repeat("v7, ", 120) + "} + v194":                                                   ":314\r\n",
		"local t = {} t.t = t return #t" + strings.Repeat(".t", 5000):                                                              ":0\r\n",
		"local a = 1 return a" + strings.Repeat(" + a", 5000):                                                                      ":5001\r\n",
		"local a = 1 return a" + strings.Repeat(" % 3 * a", 2000):                                                                  ":1\r\n",
		"return ('a')" + strings.Repeat(":upper()", 2000):                                                                          "$1\r\nA\r\n",
		"local function f(n) if n == 0 then error('x', 0) end return f(n - 1) end return (select(2, pcall(f, 3e5)))":               "$1\r\nx\r\n",
	} {
		assert.Equal(t, want, h.eval(source), source[len(source)-50:])
	}
}

func TestOneScriptDoesNotChangeTheNext(t *testing.T) {
	const probe = `return {cjson.encode({1/3, {}}), #KEYS, #ARGV, type(getmetatable(KEYS)), KEYS.x or 0, true,
		('a'):upper(), type(redis.call), cjson.encode_max_depth(), math.random(1e6)}`
	want := newHost().eval(probe)
	for _, source := range []string{
		"cjson.encode_number_precision(2) cjson.encode_max_depth(1)",
		"cjson.encode_number_precision(2) error('x')",
		"math.randomseed(5) math.random()",
		"redis.setresp(3)",
		"KEYS[1], KEYS.x, ARGV[1] = 1, 2, 3 setmetatable(KEYS, {})",
		"getmetatable('').__index.upper = nil",
		"getmetatable('').__index = {}",
		"rawset(redis, 'call', 1)",
		"table.insert(_G, 1)",
		"setmetatable(string, {})",
		"loadstring('redis = 1')()",
	} {
		h := newHost()
		h.eval(source)
		assert.Equal(t, want, h.eval(probe), source)
	}
}

func TestCacheEvictsOnlyWhatEvalSent(t *testing.T) {
	h := newHost()
	compile := func(source string, keep bool) *scripting.Script {
		script, err := h.Compile([]byte(source), keep)
		require.NoError(t, err)
		return script
	}
	loaded, promoted, used, stale := compile("return 'l'", true), compile("return 'p'", false), compile("return 'u'", false), compile("return 's'", false)
	compile("return 'p'", true)
	for i := range 600 {
		compile(fmt.Sprint("return ", i), false)
		h.Use(used)
	}
	for _, script := range []*scripting.Script{loaded, promoted, used} {
		assert.Same(t, script, h.Script([]byte(strings.ToUpper(script.Name))))
	}
	assert.Nil(t, h.Script([]byte(stale.Name)))
	assert.Equal(t, 502, h.Stats().Scripts)
	assert.EqualValues(t, 102, h.Stats().EvictedScripts)
}

func TestLibraries(t *testing.T) {
	h := newHost()
	const source = "#!lua name=lib\r\nlocal n = 0\r\nlocal function bump() n = n + 1 return redis.LOG_WARNING + n end\r\nbump()\r\n" +
		"redis.register_function('Bump', function() return math.max(bump(), 0) end)"
	_, err := h.LoadLibrary(source, false, 0)
	require.NoError(t, err)
	bump := &h.Function([]byte("bUMP")).Program
	assert.Equal(t, ":5\r\n:6\r\n", h.call(bump)+h.call(bump))

	for replacement, want := range map[string]string{
		"#!lua name=lib\nredis.register_function('other', function() end) while true do end": "FUNCTION LOAD timeout",
		"#!lua name=lib\nlocal function f() return math.pi end f()":                          "nonexistent global variable 'math'",
		"#!lua name=two\nredis.register_function('BUMP', function() end)":                    "Function BUMP already exists",
		"\ufeff#!lua name=lib\n": "byte order mark",
	} {
		_, err = h.LoadLibrary(replacement, true, time.Millisecond)
		assert.ErrorContains(t, err, want)
	}
	require.Len(t, h.Libraries(), 1)
	assert.Equal(t, source, h.Libraries()[0].Source)
	assert.Nil(t, h.Function([]byte("other")))
	assert.Equal(t, ":7\r\n", h.call(bump))
}

func FuzzEval(f *testing.F) {
	f.Add("local a, t = 1, {x = 2, [3] = 'a', ...} for k, v in pairs(t) do a, t.x = t.x, a .. k end return -a % #t ^ 2")
	f.Add("local function f(...) repeat f = function() return arg end until not f or f() return ('a'):rep(2), f end return f(1)")
	f.Add("for i = 1, 3 do if i < 2 then break elseif i then coroutine.wrap(function() coroutine.yield([[x]]) end)() end end --[=[ ]=]")
	f.Add("#!lua flags=no-writes\nreturn {redis.call('echo', 1), cjson.decode('[1]'), struct.unpack('c0', '')}")
	h := newHost()
	h.memory, h.pollsMax = 64<<20, 5
	f.Fuzz(func(t *testing.T, source string) {
		reply := h.eval(source)
		require.NotEmpty(t, reply)
		require.NotContains(t, reply, "Internal error in the script engine")
	})
}

// FuzzParsers gives the same bytes to every library function that parses its argument.
func FuzzParsers(f *testing.F) {
	f.Add([]byte(`{"a":[1.5e3,"\ud83d\ude00",null]}`), []byte("(%w+)[^%]]-%b()%f[a]%1"))
	f.Add([]byte("\x82\xa1a\xcb\x00\x00\x00\x00\x00\x00\x00\x00\x01\x92\xc0\xd1\x01\x02"), []byte("!4>i3c0sd"))
	f.Add([]byte("0x1.8p1"), []byte("%#5.0g%-3c%q"))
	h := newHost()
	h.memory, h.pollsMax = 64<<20, 5
	script, err := h.Compile([]byte(`local data, layout = ARGV[1], ARGV[2]
		pcall(cjson.decode, data) pcall(cmsgpack.unpack, data) pcall(tonumber, data, 16) pcall(tonumber, data)
		pcall(struct.unpack, layout, data) pcall(struct.pack, layout, #data, data, data) pcall(string.format, layout, #data, data)
		pcall(string.gsub, data, layout, data) pcall(string.find, data, layout)
		return cjson.decode(cjson.encode(data)) == data and cmsgpack.unpack(cmsgpack.pack(data)) == data`), true)
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, data, layout []byte) {
		var reply resp.Writer
		h.polls = 0
		h.Run(&script.Program, nil, [][]byte{data, layout}, &reply)
		require.Regexp(t, `^:1\r\n$|^-ERR killed`, string(reply.Bytes()))
	})
}
