package blackbox

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// longLease outlasts any test, and surelyEarly makes any deadline near.
const longLease, surelyEarly = "1000000", "1e17"

func startOne(t *testing.T, flags string) (*harness.Server, harness.Conn) {
	t.Helper()
	t.Parallel()
	server := harness.StartKermes(t, harness.Poller, harness.Split(flags)...)
	return server, server.Connect(t)
}

func do(conn harness.Conn, line string) harness.Reply { return conn.Do(harness.Split(line)...) }

func tokenOf(t *testing.T, reply harness.Reply, outcome string) string {
	t.Helper()
	require.NotEmpty(t, reply.Items, reply.String())
	require.Equal(t, outcome, reply.Items[0].Text, reply.String())
	return reply.Items[1].Text
}

func takeLease(t *testing.T, conn harness.Conn, key string) (token string) {
	t.Helper()
	return tokenOf(t, conn.Do("LEASE.GET", key, longLease), "fill")
}

func takeRefresh(t *testing.T, conn harness.Conn, key string) (token string) {
	t.Helper()
	return tokenOf(t, conn.Do("LEASE.GET", key, longLease, "EARLY", surelyEarly), "refresh")
}

func fills(conn harness.Conn, key, token string) bool {
	return conn.Call("LEASE.SET", key, token, "filled").Int == 1
}

// waitFor returns a new connection that is blocked on a key's lease.
func waitFor(t *testing.T, server *harness.Server, conn harness.Conn, key string) harness.Conn {
	t.Helper()
	waiter, before := server.Connect(t), infoInt(t, conn, "blocked_clients")
	waiter.Send("LEASE.GET", key, longLease, "BLOCK", "0")
	awaitInfo(t, conn, "blocked_clients", before+1)
	return waiter
}

// followEffects returns a function that lists the effects since it was last called.
func followEffects(t *testing.T, server *harness.Server) func() []string {
	t.Helper()
	replica, marker := server.Connect(t), server.Connect(t)
	_, err := replica.Client.Sync()
	require.NoError(t, err)
	return func() (lines []string) {
		callAll(marker, "SET end-of-effects 1", "DEL end-of-effects")
		for {
			switch line := strings.Join(replica.Read().Strings(), " "); line {
			case "DEL end-of-effects":
				return lines
			case "SELECT 0", "SET end-of-effects 1", "PING", "ping":
			default:
				require.NotEmpty(t, line)
				lines = append(lines, line)
			}
		}
	}
}

func TestOneCallerFillsAndTheRestWait(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		token := takeLease(t, conn, "k")
		conn.Call("HELLO", "3")
		wait := conn.Call("LEASE.GET", "k", "5")
		tokenOf(t, wait, "wait")
		assert.InDelta(t, 950_000, wait.Items[1].Int, 50_000)
		assert.Zero(t, conn.Call("DBSIZE").Int, "a lease is no key")

		var waiters []harness.Conn
		for range 20 {
			waiters = append(waiters, waitFor(t, server, conn, "k"))
		}
		assert.False(t, fills(conn, "k", token+"0"))
		assert.False(t, fills(conn, "other", token))
		assert.True(t, fills(server.Connect(t), "k", token), "any connection may use the token")
		assert.False(t, fills(conn, "k", token), "once")
		for _, waiter := range waiters {
			assert.Equal(t, []string{"hit", "filled"}, waiter.Read().Strings())
		}
		assert.Equal(t, `["hit", "filled"]`, conn.Call("LEASE.GET", "k", "5").String())
		for field, want := range map[string]int{
			"leases_active": 0, "leases_bytes": 0, "leases_granted": 1, "leases_waited_for": 21, "leases_refused": 3, "leases_filled": 1,
			"keyspace_misses": 22,
		} {
			assert.Equal(t, want, infoInt(t, conn, field), field)
		}
		conn.Call("CONFIG", "RESETSTAT")
		assert.Zero(t, infoInt(t, conn, "leases_granted")+infoInt(t, conn, "leases_refused"))
	})
}

func TestLeaseCommandsRefuseBadArguments(t *testing.T) {
	_, conn := startOne(t, "")
	token := takeLease(t, conn, "k")
	conn.Call("RPUSH", "list", "a")
	for line, want := range map[string]string{
		"LEASE.GET a":                             "wrong number of arguments",
		"LEASE.GET a 0":                           "invalid expire time",
		"LEASE.GET a 9223372036854775807":         "invalid expire time",
		"LEASE.GET a soon":                        "not an integer",
		"LEASE.GET a 5 BLOCK":                     "syntax error",
		"LEASE.GET a 5 BLOCK 1 BLOCK 1":           "syntax error",
		"LEASE.GET a 5 BLOCK -1":                  "timeout is negative",
		"LEASE.GET a 5 EARLY -1":                  "out of range",
		"LEASE.GET a 5 EARLY inf":                 "out of range",
		"LEASE.GET a 5 EARLY nan":                 "not a valid float",
		"LEASE.GET list 5":                        "WRONGTYPE",
		"LEASE.GET " + filler(64<<10+1) + " 5":    "64 KB",
		"LEASE.SET k " + token + " v EX 0":        "invalid expire time",
		"LEASE.SET k " + token + " v NX":          "syntax error",
		"LEASE.SET k " + token + " v KEEPTTL":     "syntax error",
		"LEASE.SET k " + token + " v EX 1 PXAT 1": "syntax error",
	} {
		assert.ErrorContains(t, do(conn, line).Err(), want, line[:min(len(line), 80)])
	}
	assert.Equal(t, 1, infoInt(t, conn, "leases_granted"))
	assert.True(t, fills(conn, "k", token))
}

func TestEveryWriteVoidsALease(t *testing.T) {
	_, conn := startOne(t, "")
	conn.Call("SET", "k", "v")
	payload := harness.Quote([]string{conn.Call("DUMP", "k").Text})
	for _, lines := range []string{
		"DEL k", "UNLINK a k", "GETDEL k", "DELEX k", "DELEX k IFEQ x", "DELMATCH k", "DELMATCH * TYPE string",
		"SET k v", "SET k v XX", "SET k v NX", "SET k v PXAT 1", "MSET a 1 k 2", "MSETEX 1 k v XX", "APPEND k x", "INCR k", "SETBIT k 0 1",
		"EXPIRE k 0", "PEXPIRE k 100000", "PERSIST k", "GETEX k PXAT 1", "HDEL k f", "LPUSHX k a", "SADD k a",
		"MULTI;DEL k;EXEC", `EVAL "redis.call('del', 'k')" 0`, `EVAL "redis.call('delmatch', 'k*')" 0`,
		"SET a 1;RENAME a k", "RENAME k a", "SET a 1;COPY a k REPLACE", "MOVE k 1", "RESTORE k 0 " + payload + " REPLACE",
		"SELECT 1;SET k 1;COPY k k DB 0 REPLACE;SELECT 0",
		"SINTERSTORE k none", "ZUNIONSTORE k 1 none", "ZRANGESTORE k none 0 1", "SORT none STORE k", "BITOP NOT k none",
		"GEOSEARCHSTORE k none FROMLONLAT 0 0 BYRADIUS 1 m", "GEORADIUS none 0 0 1 m STORE k", "LMOVE none k LEFT LEFT",
		"FLUSHDB", "FLUSHALL ASYNC", "SWAPDB 0 1", "SWAPDB 1 0", "DEBUG RELOAD",
	} {
		for _, present := range []bool{false, true} {
			conn.Call("FLUSHALL")
			take := takeLease
			if present {
				conn.Call("SET", "k", "1", "EX", "1000")
				take = takeRefresh
			}
			token := take(t, conn, "k")
			for line := range strings.SplitSeq(lines, ";") {
				do(conn, line)
			}
			assert.False(t, fills(conn, "k", token), "%s, on a key that exists: %v", lines, present)
		}
	}
}

func TestOtherCommandsLeaveALeaseStanding(t *testing.T) {
	_, conn := startOne(t, "")
	token := takeLease(t, conn, "k")
	callAll(conn, "GET k", "EXISTS k", "TOUCH k", "WATCH k", "UNWATCH", "COPY k a", "SUNIONSTORE a k", "SORT k STORE a", "DEL kk",
		"DELMATCH k?", "DELMATCH k TYPE hash", `EVAL "return 1" 1 k`, "LEASE.SET k old v", "LEASE.RELEASE k old", "MULTI", "DEL k", "DISCARD",
		"SELECT 1", "SET k 1", "DEL k", "DELMATCH *", "FLUSHDB", "SWAPDB 1 2", "SWAPDB 0 0", "SELECT 0", "SAVE")
	assert.True(t, fills(conn, "k", token))
}

func TestARefreshOutlivesItsKey(t *testing.T) {
	server, conn := startOne(t, "--maxmemory-policy volatile-random")
	callAll(conn, "MULTI", "SET expiring old PX 1", "LEASE.GET expiring "+longLease+" EARLY "+surelyEarly)
	refresh := conn.Call("EXEC").Items[1]
	assert.Equal(t, "old", refresh.Items[2].Text)
	awaitInfo(t, conn, "expired_keys", 1)
	waiter := waitFor(t, server, conn, "expiring")
	assert.True(t, fills(conn, "expiring", tokenOf(t, refresh, "refresh")))
	assert.Equal(t, []string{"hit", "filled"}, waiter.Read().Strings())

	conn.Call("SET", "evicted", "old", "EX", "1000")
	token := takeRefresh(t, conn, "evicted")
	assert.Equal(t, []string{"hit", "old"}, conn.Call("LEASE.GET", "evicted", "5", "EARLY", surelyEarly).Strings())
	conn.Call("CONFIG", "SET", "maxmemory", "1")
	awaitInfo(t, conn, "evicted_keys", 1)
	tokenOf(t, conn.Call("LEASE.GET", "evicted", "5"), "wait")
	assert.ErrorContains(t, conn.Do("LEASE.SET", "evicted", token, "v").Err(), "OOM")
	assert.EqualValues(t, 1, conn.Call("LEASE.RELEASE", "new", takeLease(t, conn, "new")).Int)
	conn.Call("CONFIG", "SET", "maxmemory", "0")
	assert.True(t, fills(conn, "evicted", token))
	assert.Equal(t, 2, infoInt(t, conn, "leases_granted_early"))
}

func TestEarlyRefreshesFollowTheExponentialLaw(t *testing.T) {
	_, conn := startOne(t, "")
	const draws, script = 20_000, `local count = 0
		for i = 1, ARGV[3] do
			redis.call('set', 'k', 'v', 'px', ARGV[1])
			if redis.call('lease.get', 'k', 1000, 'early', ARGV[2])[1] == 'refresh' then count = count + 1 end
		end
		return count`
	for _, c := range []struct {
		left, recompute string
		chance          float64
	}{{"100", "100", 0.368}, {"300", "100", 0.050}, {"1", "2.5", 0.670}, {"5000", "100", 0}, {"1", "0", 0}} {
		assert.InDelta(t, c.chance, float64(conn.Call("EVAL", script, "0", c.left, c.recompute, strconv.Itoa(draws)).Int)/draws, 0.025, c)
	}
	conn.Call("SET", "k", "lasting")
	tokenOf(t, conn.Call("LEASE.GET", "k", "5", "EARLY", surelyEarly), "hit")
}

func TestOneWaiterInheritsALease(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn, holder := server.Connect(t), server.Connect(t)
		token := takeLease(t, holder, "k")
		leaver, first, second := waitFor(t, server, conn, "k"), waitFor(t, server, conn, "k"), waitFor(t, server, conn, "k")
		require.NoError(t, leaver.Client.Close())
		require.NoError(t, holder.Client.Close())
		awaitInfo(t, conn, "connected_clients", 3)
		assert.Equal(t, 2, infoInt(t, conn, "blocked_clients"), "the lease outlives its connection")

		assert.EqualValues(t, 1, conn.Call("LEASE.RELEASE", "k", token).Int)
		token = tokenOf(t, first.Read(), "fill")
		conn.Call("EXPIRE", "k", "0")
		assert.False(t, fills(conn, "k", token))
		assert.True(t, fills(conn, "k", tokenOf(t, second.Read(), "fill")))

		token = tokenOf(t, conn.Call("LEASE.GET", "brief", "30"), "fill")
		heir := tokenOf(t, first.Call("LEASE.GET", "brief", longLease, "BLOCK", "0"), "fill")
		assert.False(t, fills(conn, "brief", token))
		assert.True(t, fills(conn, "brief", heir))
		assert.Equal(t, 1, infoInt(t, conn, "leases_lapsed"))
	})
}

func TestLapsingLeasesPassDownTheLine(t *testing.T) {
	server, conn := startOne(t, "")
	token := takeLease(t, conn, "k")
	var waiters []harness.Conn
	for i := range 5 {
		waiters = append(waiters, server.Connect(t))
		waiters[i].Send("LEASE.GET", "k", "20", "BLOCK", "0")
		awaitInfo(t, conn, "blocked_clients", i+1)
	}
	conn.Call("LEASE.RELEASE", "k", token)
	conn.Call("CLIENT", "KILL", "ID", fieldsOf(conn, waiters[1])["id"]) // The one that knows the new deadline.
	for _, waiter := range slices.Delete(waiters, 1, 2) {
		tokenOf(t, waiter.Read(), "fill")
	}
}

func TestAWaitThatEndsWithoutAValueSaysWait(t *testing.T) {
	server, conn := startOne(t, "")
	takeLease(t, conn, "k")
	began := time.Now()
	timedOut := conn.Call("LEASE.GET", "k", "5", "BLOCK", "30")
	assert.GreaterOrEqual(t, time.Since(began), 29*time.Millisecond)
	tokenOf(t, timedOut, "wait")
	assert.Positive(t, timedOut.Items[1].Int)

	waiter := waitFor(t, server, conn, "k")
	conn.Call("CLIENT", "UNBLOCK", fieldsOf(conn, waiter)["id"])
	tokenOf(t, waiter.Read(), "wait")

	callAll(conn, "MULTI", "LEASE.GET k 5 BLOCK 0", `EVAL "return redis.call('lease.get', 'k', 5, 'block', 0)" 0`)
	for _, reply := range conn.Call("EXEC").Items {
		tokenOf(t, reply, "wait")
	}
}

func TestAFillIsASet(t *testing.T) {
	server, conn := startOne(t, "--notify-keyspace-events KA")
	effects, events := followEffects(t, server), server.Connect(t)
	events.Call("SUBSCRIBE", "__keyspace@0__:b")
	conn.Call("LEASE.SET", "a", takeLease(t, conn, "a"), "1")
	conn.Call("LEASE.SET", "b", takeLease(t, conn, "b"), "2", "EX", "1000")
	conn.Call("LEASE.SET", "c", takeLease(t, conn, "c"), "3", "PXAT", "9000000000000")
	assert.EqualValues(t, 1, conn.Call("LEASE.SET", "c", takeRefresh(t, conn, "c"), "4", "EXAT", "1").Int)
	conn.Call("LEASE.RELEASE", "d", takeLease(t, conn, "d"))
	conn.Call("LEASE.SET", "d", "none", "5")
	deadline := strconv.FormatInt(conn.Call("PEXPIRETIME", "b").Int, 10)
	assert.Equal(t, []string{"SET a 1", "SET b 2 PXAT " + deadline, "SET c 3 PXAT 9000000000000", "DEL c"}, effects())
	assert.Equal(t, []string{"set", "expire"}, []string{events.Read().Items[2].Text, events.Read().Items[2].Text})
}

func TestLeasesAreTrackedAndWatched(t *testing.T) {
	server, conn := startOne(t, "")
	cacher, watcher := server.Connect(t), server.Connect(t)
	callAll(cacher, "HELLO 3", "CLIENT TRACKING ON")
	callAll(watcher, "WATCH k", "MULTI")
	token := takeLease(t, conn, "k")
	assert.False(t, watcher.Call("EXEC").IsNull(), "a grant changes nothing")
	callAll(watcher, "WATCH k", "MULTI")
	assert.True(t, fills(conn, "k", token))
	assert.True(t, watcher.Call("EXEC").IsNull())

	tokenOf(t, cacher.Call("LEASE.GET", "k", "5"), "hit")
	conn.Call("DEL", "k")
	assert.Equal(t, []string{"k"}, cacher.Read().Items[1].Strings())
}

func TestAPauseHoldsOnlyTheFill(t *testing.T) {
	server, conn := startOne(t, "")
	callAll(conn, "SET cached v", "CLIENT PAUSE 1000000 WRITE")
	tokenOf(t, conn.Call("LEASE.GET", "cached", "5"), "hit")
	assert.EqualValues(t, 1, conn.Call("LEASE.RELEASE", "k", takeLease(t, conn, "k")).Int)
	holder := server.Connect(t)
	holder.Send("LEASE.SET", "k", takeLease(t, holder, "k"), "v")
	tokenOf(t, conn.Call("LEASE.GET", "k", "5", "BLOCK", "20"), "wait")
	conn.Call("CLIENT", "UNPAUSE")
	assert.EqualValues(t, 1, holder.Read().Int)
}

func TestLeasesFollowACLs(t *testing.T) {
	server, conn := startOne(t, "")
	callAll(conn, "ACL SETUSER app on nopass +@read +@write ~app:* %R~shared:*", "ACL SETUSER reader on nopass +@read ~*")
	app, reader := server.Connect(t), server.Connect(t)
	app.Call("AUTH", "app", "")
	reader.Call("AUTH", "reader", "")
	assert.True(t, fills(app, "app:1", takeLease(t, app, "app:1")))
	assert.ErrorContains(t, reader.Do("LEASE.GET", "app:1", "5").Err(), "NOPERM")

	token := takeLease(t, conn, "shared:1")
	for _, line := range []string{"LEASE.GET shared:1 5", "LEASE.SET shared:1 " + token + " v", "LEASE.RELEASE shared:1 " + token, "DEL shared:1"} {
		assert.ErrorContains(t, do(app, line).Err(), "NOPERM", line)
	}
	assert.EqualValues(t, 1, app.Call("DELMATCH", "*").Int)
	assert.True(t, fills(conn, "shared:1", token), "who may not write a key cannot void its lease")
}

func TestTokensDifferBetweenServersAndStarts(t *testing.T) {
	t.Parallel()
	var tokens []string
	for range 3 {
		conn := harness.StartKermes(t, harness.Poller).Connect(t)
		token := takeLease(t, conn, "k")
		assert.False(t, slices.ContainsFunc(tokens, func(old string) bool { return fills(conn, "k", old) }))
		tokens = append(tokens, token)
	}
}

func TestLeasesStayWithinTheirMemoryAndLapseUnasked(t *testing.T) {
	_, conn := startOne(t, "--maxmemory 32mb")
	const grant = "for i = 1, 50000 do redis.call('lease.get', 'key:' .. i, ARGV[1]) end"
	conn.Call("EVAL", grant, "0", "1")
	awaitInfo(t, conn, "leases_bytes", 0)
	conn.Call("EVAL", grant, "0", longLease)
	assert.InDelta(t, 2<<20-500, infoInt(t, conn, "leases_bytes"), 500)
	assert.Positive(t, infoInt(t, conn, "leases_shed"))
	assert.True(t, fills(conn, "k", takeLease(t, conn, "k")))
	assert.Zero(t, conn.Call("DELMATCH", "key:*").Int)
	assert.Zero(t, infoInt(t, conn, "leases_active"))
}
