package scripts_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

const debugged = `local t = {1, "x\n", {k=true}}
local function f(x)
  local y = x + 1
  return y
end
redis.debug(t, 1.5)
redis.call('set', KEYS[1], f(1))
redis.breakpoint()
redis.call('mget', KEYS[1], 'no')
t[3].k = t return #t`

func startDebugging(t *testing.T, transport harness.Transport, script string) (conn, other harness.Conn) {
	conn, other = startImpatient(t, transport)
	conn.Call("SCRIPT", "DEBUG", "SYNC")
	require.Equal(t, "* Stopped at 1, stop reason = step over", conn.Call("EVAL", script, "1", "k").Items[0].Text)
	return conn, other
}

// The answers are those of Redis 8.8.
func TestADebuggingSession(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		conn, other := startDebugging(t, transport, debugged)
		assert.Contains(t, other.Do("GET", "k").Text, "BUSY")
		for _, step := range [][2]string{
			{"list 2 1", `-> 1   local t = {1, "x\n", {k=true}}|   2   local function f(x)|   3     local y = x + 1`},
			{"b 4 4 x", "   3     local y = x + 1|  #4     return y|   5   end|Wrong line number.|Invalid argument:'x'"},
			{"c", `<debug> line 6: {1; "x\n"; {["k"]=true}}, 1.5|* Stopped at 4, stop reason = break point|->#4     return y`},
			{"p", "<value> x = 1|<value> y = 2"},
			{"p KEYS", `<value> {"k"}`},
			{"p nope", "No such variable."},
			{"t", "In f:|->#4     return y|From top level:|   7   redis.call('set', KEYS[1], f(1))"},
			{"b -4 -4", "Breakpoint removed.|No breakpoint in the specified line."},
			{"e 1+1", "<retval> 2"},
			{"e x x", "<error> ldb_eval:1: '=' expected near 'x'"},
			{"e error('z')", "<error> ldb_eval:1: z"},
			{"r get k", "<redis> get k|<reply> NULL"},
			{"r nosuch", "<redis> nosuch|<error> Unknown Redis command called from script"},
			{"maxlen 10", "<value> replies are truncated at 60 bytes."},
			{"nonsense", "<error> Unknown Redis Lua debugger command or wrong number of arguments."},
			{"c", "* Stopped at 9, stop reason = redis.breakpoint() called|-> 9   redis.call('mget', KEYS[1], 'no')"},
			{"s", `<redis> mget k no|<reply> ["2",NULL]|* Stopped at 10, stop reason = step over|-> 10  t[3].k = t return #t`},
			{"s", "<endsession>"},
		} {
			require.Equal(t, step[1], strings.Join(conn.Call(strings.Fields(step[0])...).Strings(), "|"), step[0])
		}
		assert.EqualValues(t, 3, conn.Read().Int)
		assert.Equal(t, "2", other.Call("GET", "k").Text)
	})
}

func TestEveryWayOutOfTheDebuggerFreesTheServer(t *testing.T) {
	const script = "local t = {} t[1], t[2], t[3], t[4], t[5], t[6] = t, t, t, t, t, t\nreturn redis.call('incr', KEYS[1])"
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		conn, other := startDebugging(t, transport, script)
		conn.Call("step")
		conn.Call("maxlen", "0")
		assert.Less(t, len(conn.Call("print", "t").Items[0].Text), 2<<20)
		conn.Call("abort")
		assert.Contains(t, conn.Read().Text, "script aborted for user request")
		assert.Zero(t, other.Call("EXISTS", "k").Int)

		conn, other = startDebugging(t, transport, script)
		other.Call("SCRIPT", "KILL")
		assert.Equal(t, []string{"<endsession>"}, conn.Read().Strings())
		assert.Contains(t, conn.Read().Text, "Script killed")
		assert.Zero(t, other.Call("EXISTS", "k").Int)

		conn, other = startDebugging(t, transport, script)
		require.NoError(t, conn.Client.Close())
		for other.Do("PING").Err() != nil {
			continue
		}
		assert.Equal(t, "1", other.Call("GET", "k").Text, "as in Redis, the script runs to its end")
		assert.Contains(t, other.Do("SCRIPT", "DEBUG", "YES").Text, "--ldb-sync-mode")
	})
}
