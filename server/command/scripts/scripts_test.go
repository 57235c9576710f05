package scripts_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func startImpatient(t *testing.T, transport harness.Transport) (runner, other harness.Conn) {
	server := harness.StartKermes(t, transport, "--busy-reply-threshold", "5")
	runner, other = server.Connect(t), server.Connect(t)
	other.Call("PING")
	return runner, other
}

// awaitBusy returns the refusal that others get once a script has passed the threshold.
func awaitBusy(t *testing.T, conn harness.Conn) string {
	for began := time.Now(); time.Since(began) < harness.Patience; time.Sleep(time.Millisecond) {
		if reply := conn.Do("PING"); reply.Kind == harness.Error {
			return reply.Text
		}
	}
	require.FailNow(t, "the server never became busy")
	return ""
}

func TestScriptKill(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		runner, other := startImpatient(t, transport)
		for _, source := range []string{
			"while true do pcall(function() while true do redis.call('GET', 'k') end end) end",
			"return ('a'):rep(60):find(('a?'):rep(60) .. ('a'):rep(60) .. 'b')",
			"local t = {} t[1], t[2] = t, t return t",
		} {
			runner.Client.Queue("ECHO", "before")
			runner.Client.Queue("EVAL", source, "0")
			runner.Send("ECHO", "after")
			assert.Equal(t, "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.", awaitBusy(t, other))
			assert.Contains(t, other.Do("FUNCTION", "KILL").Text, "BUSY")
			other.Call("SCRIPT", "KILL")
			assert.Equal(t, "before", runner.Read().Text)
			assert.Contains(t, runner.Read().Text, "ERR Script killed by user with SCRIPT KILL...")
			assert.Equal(t, "after", runner.Read().Text)
			other.Call("PING")
		}
	})
}

func TestFunctionKill(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		runner, other := startImpatient(t, transport)
		runner.Call("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('spin', function() while true do end end)")
		runner.Call("MULTI")
		runner.Call("FCALL", "spin", "1", "k")
		runner.Call("ECHO", "next")
		runner.Send("EXEC")
		assert.Contains(t, awaitBusy(t, other), "You can only call FUNCTION KILL")
		running := other.Call("FUNCTION", "STATS").Field("running_script")
		assert.Equal(t, []string{"FCALL", "spin", "1", "k"}, running.Field("command").Strings())
		assert.GreaterOrEqual(t, running.Field("duration_ms").Int, int64(5))
		assert.Contains(t, other.Do("SCRIPT", "KILL").Text, "BUSY")
		other.Call("FUNCTION", "KILL")
		assert.Equal(t, []string{"ERR Script killed by user with SCRIPT KILL... script: spin, on @user_function:2.", "next"}, runner.Read().Strings())
	})
}

func TestOnlyShutdownEndsAScriptThatWrote(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		runner, other := startImpatient(t, transport)
		runner.Send("EVAL", "redis.call('SET', 'k', 1) while true do end", "0")
		awaitBusy(t, other)
		assert.Contains(t, other.Do("SCRIPT", "KILL").Text, "UNKILLABLE")
		assert.Contains(t, other.Do("SHUTDOWN").Text, "BUSY")
		assert.Equal(t, harness.Closed, other.Do("SHUTDOWN", "NOSAVE").Kind)
	})
}

func TestTimeStandsStillWhileOthersAreServed(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		runner, _ := startImpatient(t, transport)
		value := strings.Repeat("v", 100_000)
		assert.Equal(t, []string{value, value}, runner.Call("EVAL", `redis.call('SET', KEYS[1], ARGV[1], 'PX', 1)
			local began = os.clock() while os.clock() - began < 0.03 do end
			return {redis.call('GET', KEYS[1]), ARGV[1]}`, "1", "k", value).Strings())
		assert.True(t, runner.Call("GET", "k").IsNull())
		times := runner.Call("EVAL", `local first, began = redis.call('TIME'), os.clock()
			while os.clock() - began < 0.01 do end return {first, redis.call('TIME')}`, "0").Items
		assert.Equal(t, times[0].Strings(), times[1].Strings())
	})
}

func TestTheCallerMayLeaveDuringItsScript(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		runner, other := startImpatient(t, transport)
		runner.Send("EVAL", "while true do end", "0")
		awaitBusy(t, other)
		require.NoError(t, runner.Client.Close())
		awaitBusy(t, other)
		other.Call("SCRIPT", "KILL")
		require.Eventually(t, func() bool { return other.Do("PING").Text == "PONG" }, harness.Patience, time.Millisecond)
	})
}

func TestTheMemoryLimitIsASetting(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		conn := harness.StartKermes(t, transport).Connect(t)
		conn.Call("SETRANGE", "big", "3000000", "x")
		const measure = "return #redis.call('GET', 'big')"
		assert.EqualValues(t, 3000001, conn.Call("EVAL", measure, "0").Int)
		conn.Call("CONFIG", "SET", "script-memory-limit", "2mb")
		assert.Contains(t, conn.Do("EVAL", measure, "0").Text, "ERR Script exceeded the memory limit of 2097152 bytes")
		assert.Equal(t, "x", conn.Call("EVAL", "return redis.call('GETRANGE', 'big', -1, -1)", "0").Text)
	})
}

// A script's client has no connection, so a handler that assumes one must be flagged NoScript.
func TestNoCommandFailsInternallyInAScript(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		conn := harness.StartKermes(t, transport).Connect(t)
		for _, name := range conn.Call("COMMAND", "LIST").Strings() {
			args := append([]string{"EVAL", "return redis.pcall(unpack(ARGV))", "0"}, strings.Split(name, "|")...)
			for range 6 {
				assert.NotContains(t, conn.Do(args...).Text, "Internal error", args)
				args = append(args, "0")
			}
		}
	})
}

func TestEffectsAreLoggedAsOneTransaction(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		server := harness.StartKermes(t, transport, "--appendonly", "yes", "--appendfsync", "always")
		conn := server.Connect(t)
		conn.Call("EVAL", `redis.call('SADD', 's', 'm') redis.call('SPOP', 's')
			redis.set_repl(redis.REPL_REPLICA) redis.call('SET', 'unlogged', 1)`, "0")
		conn.Call("SET", "after", "1")
		logs, err := filepath.Glob(filepath.Join(server.Dir, "appendonlydir", "*.incr.aof"))
		require.NoError(t, err)
		require.Len(t, logs, 1)
		logged, err := os.ReadFile(logs[0])
		require.NoError(t, err)
		assert.Regexp(t, `(?s)MULTI.*SADD.*SREM.*EXEC.*after`, string(logged))
		assert.NotRegexp(t, `EVAL|SPOP|unlogged`, string(logged))
	})
}
