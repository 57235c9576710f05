package blackbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// ttlsAfter runs a command many times on a key that is missing or, with existing, has no deadline.
func ttlsAfter(conn harness.Conn, key string, existing bool, args ...string) (ttls []int64) {
	const script = `local ttls = {}
		for i = 1, 300 do
			if ARGV[1] == 'true' then redis.call('set', KEYS[1], 1) else redis.call('del', KEYS[1]) end
			local args = {unpack(ARGV, 2)}
			if args[1] == 'LEASE.SET' then args[3] = redis.call('lease.get', KEYS[1], 1000)[2] end
			redis.call(unpack(args))
			ttls[i] = redis.call('pttl', KEYS[1])
		end
		return ttls`
	for _, ttl := range conn.Call(append([]string{"EVAL", script, "1", key, strconv.FormatBool(existing)}, args...)...).Items {
		ttls = append(ttls, ttl.Int)
	}
	return ttls
}

func TestJitterShortensEveryRelativeTTL(t *testing.T) {
	_, conn := startOne(t, "--ttl-jitter cache:lock:* 0 --ttl-jitter cache:* 20")
	conn.Call("SET", "k", "v")
	restore := "RESTORE KEY 1000000 " + harness.Quote([]string{conn.Call("DUMP", "k").Text})
	for line, existing := range map[string]bool{
		"SET KEY v EX 1000": false, "SET KEY v PX 1000000 NX GET": false, "SETEX KEY 1000 v": false, "PSETEX KEY 1000000 v": false,
		"MSETEX 2 other v KEY v EX 1000": false, "INCREX KEY EX 1000": false, "LEASE.SET KEY token v EX 1000": false, restore: false,
		"GETEX KEY EX 1000": true, "EXPIRE KEY 1000": true, "PEXPIRE KEY 1000000 NX": true,
	} {
		run := func(key string) []int64 {
			return ttlsAfter(conn, key, existing, harness.Split(strings.Replace(line, "KEY", key, 1))...)
		}
		ttls := run("cache:1")
		assert.InDelta(t, 810_000, slices.Min(ttls), 10_000, line)
		assert.InDelta(t, 990_000, slices.Max(ttls), 10_000, line)
		for _, exact := range []string{"cache:lock:1", "session:1"} {
			assert.Equal(t, []int64{1_000_000}, slices.Compact(run(exact)), "%s on %s", line, exact)
		}
	}
}

func TestJitterLeavesOtherDeadlinesAlone(t *testing.T) {
	_, conn := startOne(t, "--ttl-jitter * 100")
	for _, line := range []string{"SET k v EXAT 9000000000", "SET k v KEEPTTL", "EXPIRE k 1000 GT", "PEXPIREAT k 9000000000000"} {
		do(conn, line)
		assert.EqualValues(t, 9000000000, conn.Call("EXPIRETIME", "k").Int, line)
	}
	assert.EqualValues(t, 1, slices.Min(ttlsAfter(conn, "k", false, "SET", "k", "v", "PX", "2")))
	assert.Equal(t, []int64{-2}, slices.Compact(ttlsAfter(conn, "k", true, "EXPIRE", "k", "-5")))
	conn.Call("SET", "k", "v", "PX", "9000000000000000000")
	assert.Positive(t, conn.Call("PTTL", "k").Int)
	payload := conn.Call("DUMP", "k").Text

	callAll(conn, "MULTI", "RESTORE-ASKING moved 1000000 "+harness.Quote([]string{payload}), "PTTL moved")
	assert.EqualValues(t, 1_000_000, conn.Call("EXEC").Items[1].Int)

	callAll(conn, "MULTI", "HSETEX h PX 1000000 FIELDS 1 f v", "HPTTL h FIELDS 1 f")
	assert.Equal(t, "[1, [1000000]]", conn.Call("EXEC").String())
}

func TestTheJitteredDeadlineIsPropagated(t *testing.T) {
	server, conn := startOne(t, "--ttl-jitter * 50")
	effects := followEffects(t, server)
	callAll(conn, "SET a 1 EX 1000", "MSETEX 2 b 2 c 3 EX 1000", "SET d 4", "EXPIRE d 1000", "INCREX e EX 1000")
	at := func(key string) string { return conn.Call("PEXPIRETIME", key).String() }
	assert.Equal(t, []string{
		"SET a 1 PXAT " + at("a"), "MULTI", "SET b 2 PXAT " + at("b"), "SET c 3 PXAT " + at("c"), "EXEC",
		"SET d 4", "PEXPIREAT d " + at("d"), "SET e 1 PXAT " + at("e"),
	}, effects())
}

func TestJitterRulesAreASetting(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "redis.conf")
	require.NoError(t, os.WriteFile(path, []byte("ttl-jitter lock:* 0\nTTL-JITTER page:[a-z]* 10%\n"), 0o600))
	conn := harness.StartKermes(t, harness.Poller, path).Connect(t)
	rules := func(conn harness.Conn) string { return conn.Call("CONFIG", "GET", "ttl-jitter").Items[1].Text }
	assert.Equal(t, "lock:* 0 page:[a-z]* 10", rules(conn))
	for _, bad := range []string{"a", "a 101", "a -1", "a 1.5", "10 a", strings.Repeat("a 1 ", 257)} {
		assert.ErrorContains(t, conn.Do("CONFIG", "SET", "ttl-jitter", bad).Err(), "CONFIG SET failed", bad)
	}
	for _, wanted := range []string{`a"\?* 5 * 20`, ""} {
		conn.Call("CONFIG", "SET", "ttl-jitter", wanted)
		conn.Call("CONFIG", "REWRITE")
		assert.Equal(t, wanted, rules(harness.StartKermes(t, harness.Poller, path).Connect(t)))
	}
}
