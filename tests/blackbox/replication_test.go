package blackbox

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server/certificates/certtest"
	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

// member is a server in replication, with a connection to it.
type member struct {
	*harness.Server
	conn harness.Conn
}

func startMember(t *testing.T, transport harness.Transport, flags string) member {
	s := harness.StartKermes(t, transport, harness.Split("--repl-diskless-sync-delay 0 --hz 50 --shutdown-timeout 0 "+flags)...)
	return member{s, s.Connect(t)}
}

func (m member) field(name string) string { return m.conn.Call("INFO").InfoField(name) }

func (m member) await(t *testing.T, name, want string) {
	t.Helper()
	require.NoError(t, m.AwaitInfo(name, want), m.Log())
}

func (m member) turnTo(primary member) {
	m.conn.Call("REPLICAOF", "127.0.0.1", strconv.Itoa(primary.Port))
}

func (m member) follow(t *testing.T, primary member) {
	t.Helper()
	m.turnTo(primary)
	m.await(t, "master_link_status", "up")
}

func (m member) requireLevelWith(t *testing.T, primary member) {
	t.Helper()
	eventually(t, "the replica has caught up", func() bool {
		return m.field("master_link_status") == "up" && m.field("master_replid") == primary.field("master_replid") &&
			m.field("master_repl_offset") == primary.field("master_repl_offset")
	})
	require.NoError(t, equal.Replica(primary.Server, m.Server))
	require.Equal(t, "0", m.field("unexpected_error_replies"))
}

func (m member) syncs() string {
	return m.field("sync_full") + " full, " + m.field("sync_partial_ok") + " partial"
}

func startPair(t *testing.T, primaryFlags, replicaFlags string) (primary, replica member) {
	t.Parallel()
	primary, replica = startMember(t, harness.Poller, primaryFlags), startMember(t, harness.Poller, replicaFlags)
	replica.follow(t, primary)
	return primary, replica
}

func TestEveryKindOfFullSyncUnderWrites(t *testing.T) {
	t.Parallel()
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		primary, random := startMember(t, transport, "--rdb-key-save-delay 2 --rdbcompression no"), rand.New(rand.NewPCG(5, 6))
		callAll(primary.conn, "DEBUG POPULATE 20000 key 200", `FUNCTION LOAD "#!lua name=new\nredis.register_function('f', function() end)"`)
		for i, load := range harness.Split("disabled disabled swapdb swapdb flushdb on-empty-db") {
			primary.conn.Call("CONFIG", "SET", "repl-diskless-sync", []string{"yes", "no"}[i%2])
			replica := startMember(t, transport, "--key-load-delay 2 --repl-diskless-load "+load)
			callAll(replica.conn, "SET old 1", `FUNCTION LOAD "#!lua name=old\nredis.register_function('f', function() end)"`)
			for replica.turnTo(primary); replica.field("master_link_status") != "up"; {
				writeRandomly(t, primary.conn, random, 100)
			}
			writeRandomly(t, primary.conn, random, 100)
			replica.requireLevelWith(t, primary)
			assert.Equal(t, fmt.Sprint(i+1, " full, 0 partial"), primary.syncs())
			assert.Empty(t, namesIn(t, replica.Dir))
			replica.conn.Call("REPLICAOF", "NO", "ONE")
		}
	})
}

func TestALongFullSyncUnderHeavyWritesFinishesAtTheFirstTry(t *testing.T) {
	t.Parallel()
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		primary := startMember(t, transport, "--client-output-buffer-limit 'replica 16mb 0 0' --rdb-key-save-delay 1000000")
		replica := startMember(t, transport, "--key-load-delay 50000")
		primary.conn.Call("DEBUG", "POPULATE", "10")
		replica.turnTo(primary)
		flood := func() {
			for range 20 {
				setMany(t, primary.conn, "k", 10, 200_000)
				eventually(t, "the stream has left memory", func() bool { return infoInt(t, primary.conn, "mem_total_replication_buffers") < 12*megabyte })
			}
		}
		primary.await(t, "rdb_bgsave_in_progress", "1")
		flood()
		primary.conn.Call("CONFIG", "SET", "rdb-key-save-delay", "0")
		flood()
		replica.requireLevelWith(t, primary)
		assert.Equal(t, "1 full, 0 partial", primary.syncs())
	})
}

func TestPartialSyncsKeepTheDatabaseAndWholeTransactions(t *testing.T) {
	primary, replica := startPair(t, "--repl-backlog-size 10mb", "")
	last, random := startMember(t, harness.Poller, ""), rand.New(rand.NewPCG(7, 8))
	last.follow(t, replica)
	primary.conn.Call("SELECT", "3")
	for round := range 12 {
		primary.conn.Call("MULTI")
		writeRandomly(t, primary.conn, random, 3000)
		primary.conn.Call("EXEC")
		[]member{replica, last}[round%2].conn.Call("CLIENT", "KILL", "TYPE", "master")
		primary.conn.Call("INCR", "rounds")
		last.requireLevelWith(t, primary)
	}
	replica.requireLevelWith(t, primary)
	assert.Equal(t, "1 full, 6 partial", primary.syncs())
	assert.Equal(t, "1 full, 6 partial", replica.syncs())
}

func TestAPromotionNeedsNoFullSyncUnlessHistoriesHaveParted(t *testing.T) {
	old, promoted := startPair(t, "", "")
	other := startMember(t, harness.Poller, "")
	other.follow(t, old)
	old.conn.Call("SET", "k", "1")
	require.EqualValues(t, 2, old.conn.Call("WAIT", "2", "0").Int)
	promoted.requireLevelWith(t, old)
	callAll(promoted.conn, "REPLICAOF NO ONE", "INCR k")
	other.follow(t, promoted)
	other.requireLevelWith(t, promoted)
	assert.Equal(t, "0 full, 1 partial", promoted.syncs())

	old.conn.Call("SET", "lost", "1")
	old.follow(t, promoted)
	old.requireLevelWith(t, promoted)
	assert.Equal(t, "1 full, 1 partial", promoted.syncs())
}

func TestRestartsGoOnWithPartialSyncs(t *testing.T) {
	t.Parallel()
	for name, persistence := range map[string]string{"default": harness.DefaultPersistence, "dump": "--save '3600 1'"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primaryFlags := fmt.Sprintf("%s --dir %s", persistence, t.TempDir())
			primary := startMember(t, harness.Poller, primaryFlags)
			replicaFlags := fmt.Sprintf("%s --dir %s --replicaof 127.0.0.1 %d", persistence, t.TempDir(), primary.Port)
			replica := startMember(t, harness.Poller, replicaFlags)
			callAll(primary.conn, "SELECT 5", "SET a 1")
			replica.requireLevelWith(t, primary)
			require.NoError(t, replica.Close())
			callAll(primary.conn, "INCR a")
			replica = startMember(t, harness.Poller, replicaFlags)
			replica.requireLevelWith(t, primary)
			assert.Equal(t, "1 full, 1 partial", primary.syncs())

			callAll(primary.conn, "DEBUG SET-ACTIVE-EXPIRE 0", "SET brief 1 PX 1", "WAIT 1 0")
			require.NoError(t, primary.Close())
			primary = startMember(t, harness.Poller, primaryFlags)
			replica.follow(t, primary)
			eventually(t, "the replica has heard of the key that expired", func() bool { return strings.HasPrefix(replica.field("db5"), "keys=1,") })
			replica.requireLevelWith(t, primary)
			assert.Equal(t, "0 full, 1 partial", primary.syncs())
		})
	}
}

func TestAReplicaHidesWhatHasExpiredAndWaitsToBeTold(t *testing.T) {
	primary, replica := startPair(t, "", "--maxmemory 1 --maxmemory-policy allkeys-random")
	callAll(primary.conn, "DEBUG SET-ACTIVE-EXPIRE 0", "MULTI", "SET k 1 PX 20", "INCR k", "HSET h f 1 g 2", "HPEXPIRE h 20 FIELDS 1 f", "EXEC", "WAIT 1 0")
	eventually(t, "the key is hidden", func() bool { return replica.conn.Call("GET", "k").IsNull() })
	assert.True(t, replica.conn.Call("HGET", "h", "f").IsNull())
	assert.Equal(t, []string{"h"}, replica.conn.Call("KEYS", "*").Strings())
	assert.EqualValues(t, 2, replica.conn.Call("DBSIZE").Int)
	assert.EqualValues(t, 2, replica.conn.Call("HLEN", "h").Int)
	assert.Contains(t, replica.conn.Do("SET", "k", "2").Text, "READONLY")
	assert.Contains(t, replica.conn.Do("EVAL", "return redis.call('del', 'k')", "0").Text, "READONLY")

	callAll(primary.conn, "GET k", "HGET h f", "WAIT 1 0")
	assert.EqualValues(t, 1, replica.conn.Call("DBSIZE").Int)
	assert.EqualValues(t, 1, replica.conn.Call("HLEN", "h").Int)
	replica.conn.Call("REPLICAOF", "NO", "ONE")
	replica.await(t, "evicted_keys", "1")
}

func TestAWritableReplicaExpiresOnlyItsOwnKeys(t *testing.T) {
	primary, replica := startPair(t, "", "--replica-read-only no")
	callAll(primary.conn, "DEBUG SET-ACTIVE-EXPIRE 0", "SET theirs 1 PX 1", "MULTI", "HSET h f 5 g 1", "HPEXPIRE h 1 FIELDS 1 f", "EXEC", "WAIT 1 0")
	callAll(replica.conn, "SET own 1 PX 30", "SET lasting 1")
	replica.await(t, "expired_keys", "1")
	assert.EqualValues(t, 3, replica.conn.Call("DBSIZE").Int)
	assert.EqualValues(t, 1, replica.conn.Call("HINCRBY", "h", "f", "1").Int)
	assert.EqualValues(t, 2, replica.conn.Call("HLEN", "h").Int)
	replica.await(t, "slave_expires_tracked_keys", "0")
}

func TestWaitingForReplicasAndLogs(t *testing.T) {
	primary, replica := startPair(t, "--appendonly yes --min-replicas-to-write 1 --min-replicas-max-lag 100", "--appendonly yes --appendfsync always")
	primary.await(t, "min_slaves_good_slaves", "1")
	primary.conn.Call("SET", "k", "1")
	assert.Equal(t, "[1, 1]", primary.conn.Call("WAITAOF", "1", "1", "0").String())

	replica.conn.Call("CLIENT", "PAUSE", "100000", "WRITE")
	primary.conn.Call("INCR", "k")
	assert.Zero(t, primary.conn.Call("WAIT", "1", "20").Int)
	assert.EqualValues(t, 1, primary.Connect(t).Call("WAIT", "1", "0").Int, "another client has written nothing")
	primary.conn.Send("WAIT", "1", "0")
	replica.conn.Call("CLIENT", "UNPAUSE")
	assert.EqualValues(t, 1, primary.conn.Read().Int)
	assert.Equal(t, "2", replica.conn.Call("GET", "k").Text)

	replica.conn.Call("REPLICAOF", "NO", "ONE")
	primary.await(t, "connected_slaves", "0")
	assert.Contains(t, primary.conn.Do("INCR", "k").Text, "NOREPLICAS")
	assert.Contains(t, primary.conn.Do("EVAL", "return redis.call('incr', 'k')", "0").Text, "NOREPLICAS")
}

func TestFailoverLosesNoWrite(t *testing.T) {
	primary, replica := startPair(t, "", "")
	primary.conn.Call("WAIT", "1", "0")
	replica.conn.Call("CLIENT", "PAUSE", "100000", "WRITE")
	callAll(primary.conn, "SET k 1", "FAILOVER TIMEOUT 10")
	primary.await(t, "master_failover_state", "no-failover")
	callAll(primary.conn, "INCR k", "FAILOVER", "CLIENT UNPAUSE")
	late := primary.Connect(t)
	late.Send("INCR", "k")
	primary.await(t, "blocked_clients", "1")
	assert.Equal(t, "waiting-for-sync", primary.field("master_failover_state"))

	replica.conn.Call("CLIENT", "UNPAUSE")
	assert.Contains(t, late.Read().Text, "READONLY")
	assert.EqualValues(t, 3, replica.conn.Call("INCR", "k").Int)
	primary.requireLevelWith(t, replica)
	assert.Equal(t, "0 full, 1 partial", replica.syncs())
}

func TestShutdownWaitsForReplicas(t *testing.T) {
	primary, replica := startPair(t, "--shutdown-timeout 100", "")
	replica.conn.Call("CLIENT", "PAUSE", "100000", "WRITE")
	primary.conn.Call("SET", "k", "last")
	stopper := primary.Connect(t)
	stopper.Send("SHUTDOWN")
	primary.await(t, "blocked_clients", "1")
	primary.conn.Call("SHUTDOWN", "ABORT")
	assert.Contains(t, stopper.Read().Text, "Errors trying to SHUTDOWN")

	stopper.Send("SHUTDOWN")
	primary.await(t, "blocked_clients", "1")
	assert.Greater(t, infoInt(t, primary.conn, "shutdown_in_milliseconds"), 50_000)
	replica.conn.Call("CLIENT", "UNPAUSE")
	requireClosed(t, stopper)
	assert.Equal(t, "last", replica.conn.Call("GET", "k").Text)
	assert.Contains(t, primary.Log(), "1 of 1 replicas are in sync")
}

func TestAStalledReplicaIsDroppedAndComesBack(t *testing.T) {
	primary, replica := startPair(t, "--client-output-buffer-limit 'replica 8mb 0 0'", "")
	callAll(primary.conn, "SET k 1", "WAIT 1 0")
	replica.conn.Call("CLIENT", "PAUSE", "100000", "WRITE")
	for primary.field("connected_slaves") == "1" {
		setMany(t, primary.conn, "k", 10, 100_000)
		require.Less(t, infoInt(t, primary.conn, "mem_total_replication_buffers"), 16*megabyte)
	}
	assert.Equal(t, "1", primary.field("client_output_buffer_limit_disconnections"))
	assert.Contains(t, primary.Log(), "Persistence is off, and this primary has a replica")
	replica.conn.Call("CLIENT", "UNPAUSE")
	replica.requireLevelWith(t, primary)
}

func TestABusyReplicaKeepsItsPrimarysCommandsForLater(t *testing.T) {
	primary, replica := startPair(t, "", "--busy-reply-threshold 10")
	looping := replica.Connect(t)
	looping.Send("EVAL", "while true do end", "0")
	eventually(t, "the script is slow", func() bool { return replica.conn.Do("PING").Err() != nil })
	callAll(primary.conn, "SET k 1", "WAIT 1 50")
	replica.conn.Call("SCRIPT", "KILL")
	replica.requireLevelWith(t, primary)
}

func TestReplicationOverTLSWithAUser(t *testing.T) {
	t.Parallel()
	authority := certtest.NewAuthority()
	primary := startSecured(t, harness.Poller, authority, "--repl-diskless-sync-delay", "0", "--requirepass", "door")
	callAll(primary.admin, "ACL SETUSER copier on >secret +psync +replconf +ping", "DEBUG POPULATE 5000 key 1000")
	_, files := tlsFiles(t, authority)
	replica := startMember(t, harness.Poller, strings.Join(files, " ")+
		" --tls-replication yes --masteruser copier --masterauth wrong --replica-serve-stale-data no --replicaof 127.0.0.1 "+primary.port)
	eventually(t, "the login has failed", func() bool { return strings.Contains(replica.Log(), "Unable to AUTH to MASTER") })
	assert.Contains(t, replica.conn.Do("GET", "key:1").Text, "MASTERDOWN")
	assert.NotContains(t, replica.Log(), "wrong")

	replica.conn.Call("CONFIG", "SET", "masterauth", "secret")
	replica.await(t, "master_link_status", "up")
	for range 2 {
		callAll(primary.admin, "APPEND big "+filler(2*megabyte), "WAIT 1 0", "CLIENT KILL TYPE replica")
	}
	replica.await(t, "master_link_status", "up")
	assert.Equal(t, primary.admin.Call("DEBUG", "DIGEST"), replica.conn.Call("DEBUG", "DIGEST"))
	assert.Equal(t, 1, infoInt(t, primary.admin, "sync_full"))
}

func TestARoleChangeEndsWaitsAndFencesItsTransaction(t *testing.T) {
	primary, replica := startPair(t, "", "")
	callAll(primary.conn, "SET k 1", "WAIT 1 0")
	replica.requireLevelWith(t, primary)
	replica.conn.Call("REPLICAOF", "NO", "ONE")
	waiter := primary.Connect(t)
	waiter.Send("BLPOP", "q", "0")
	primary.await(t, "blocked_clients", "1")
	callAll(primary.conn, "MULTI", fmt.Sprint("REPLICAOF 127.0.0.1 ", replica.Port), "SET stray 1", "EXEC")
	assert.Contains(t, waiter.Read().Text, "UNBLOCKED")
	primary.requireLevelWith(t, replica)
}

func TestAReplicaDescribesItsLinkAsRedisDoes(t *testing.T) {
	primary, replica := startPair(t, "", "")
	assert.Contains(t, replica.conn.Call("CLIENT", "LIST", "TYPE", "master").Text, " flags=M ")
	primary.conn.Call("CLIENT", "KILL", "TYPE", "replica")
	replica.await(t, "master_total_sync_attempts", "2")
	assert.Equal(t, "1", replica.field("master_current_sync_attempts"))
}
