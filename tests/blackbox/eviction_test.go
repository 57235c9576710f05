package blackbox

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/tests/harness"
)

const megabyte = 1 << 20

// setMany pipelines SETs of numbered keys, none of which may be refused.
func setMany(t *testing.T, conn harness.Conn, prefix string, count, valueBytes int, options ...string) {
	t.Helper()
	value, pipeline := filler(valueBytes), min(500, megabyte/(valueBytes+1)+2)
	for first := 0; first < count; first += pipeline {
		var commands [][]string
		for i := first; i < min(first+pipeline, count); i++ {
			commands = append(commands, append([]string{"SET", prefix + strconv.Itoa(i), value}, options...))
		}
		replies, err := conn.Client.Pipeline(commands...)
		require.NoError(t, err)
		for _, reply := range replies {
			require.NoError(t, reply.Err())
		}
	}
}

func awaitUsedBelow(t *testing.T, conn harness.Conn, bytes int) {
	t.Helper()
	eventually(t, "used_memory is below "+strconv.Itoa(bytes), func() bool { return infoInt(t, conn, "used_memory") < bytes })
}

func startWith(t *testing.T, flags string) (*harness.Server, harness.Conn) {
	t.Parallel()
	s := harness.StartKermes(t, harness.Poller, harness.Split(flags)...)
	return s, s.Connect(t)
}

func TestEachPolicyKeepsTheLimitWithoutRefusing(t *testing.T) {
	t.Parallel()
	for _, policy := range harness.Split("allkeys-lru allkeys-lfu allkeys-lrm allkeys-random volatile-lru volatile-lfu volatile-lrm volatile-random volatile-ttl") {
		t.Run(policy, func(t *testing.T) {
			_, conn := startWith(t, "--maxmemory 2mb --maxmemory-policy "+policy)
			setMany(t, conn, "lasting", 1000, 100)
			setMany(t, conn, "brief", 30_000, 200, "EX", "1000")
			awaitUsedBelow(t, conn, 2*megabyte+1024)
			require.Greater(t, infoInt(t, conn, "used_memory"), megabyte*3/2)
			require.EqualValues(t, 31_000-infoInt(t, conn, "evicted_keys"), conn.Call("DBSIZE").Int)
			if strings.HasPrefix(policy, "volatile") {
				require.Len(t, conn.Call("KEYS", "lasting*").Items, 1000)
			}
		})
	}
}

func TestValuesFarLargerThanTheEvictedKeysAreNotRefused(t *testing.T) {
	onEachServer(t, "--maxmemory 8mb --maxmemory-policy allkeys-lru --maxmemory-eviction-tenacity 0", func(t *testing.T, s *harness.Server) {
		conn := s.Connect(t)
		setMany(t, conn, "tiny", 100_000, 60)
		setMany(t, conn, "large", 12, 3*megabyte)
		awaitUsedBelow(t, conn, 8*megabyte+1024)
	})
}

func TestALargeValueDoesNotCountTwice(t *testing.T) {
	onEachServer(t, "--maxmemory 8mb --maxmemory-policy allkeys-lru", func(t *testing.T, s *harness.Server) {
		conn := s.Connect(t)
		replies, err := conn.Client.Pipeline([]string{"SET", "k", filler(6 * megabyte)}, []string{"STRLEN", "k"})
		require.NoError(t, err)
		require.EqualValues(t, 6*megabyte, replies[1].Int)
		require.ErrorContains(t, conn.Do("SET", "k", filler(9*megabyte)).Err(), "OOM")
	})
}

func TestOtherClientsBuffersRefuseNoWriteToACache(t *testing.T) {
	s, conn := startWith(t, "--maxmemory 1mb --maxmemory-policy allkeys-lru")
	s.Connect(t).Write(command("SET", "k", filler(3*megabyte))[:2*megabyte])
	eventually(t, "the input has arrived", func() bool { return infoInt(t, conn, "mem_clients_normal") > 2*megabyte })
	conn.Call("SET", "small", "v")
	conn.Call("CONFIG", "SET", "maxmemory-policy", "noeviction")
	require.ErrorContains(t, conn.Do("SET", "small", "v").Err(), "OOM")
}

func TestWhatASnapshotHoldsCausesNoEviction(t *testing.T) {
	_, conn := startWith(t, "--maxmemory 8mb --maxmemory-policy allkeys-lru --rdb-key-save-delay 1000000")
	setMany(t, conn, "old", 1000, 5000)
	conn.Call("BGSAVE")
	setMany(t, conn, "old", 500, 5001)
	require.Zero(t, infoInt(t, conn, "evicted_keys"))
	conn.Call("FLUSHDB", "ASYNC")
	setMany(t, conn, "new", 1000, 5000)
	require.Zero(t, infoInt(t, conn, "evicted_keys"))
	setMany(t, conn, "more", 2000, 5000)
	require.Greater(t, conn.Call("DBSIZE").Int, int64(1000))
	require.Equal(t, 1, infoInt(t, conn, "rdb_bgsave_in_progress"))
	require.Greater(t, infoInt(t, conn, "mem_not_counted_for_evict"), 4*megabyte)
}

func TestEvictionsAreAnnouncedAndPropagated(t *testing.T) {
	s, conn := startWith(t, "--maxmemory-policy allkeys-random --notify-keyspace-events Ee")
	conn.Call("SET", "k", "v")
	listener, replica := s.Connect(t), s.Connect(t)
	listener.Call("SUBSCRIBE", "__keyevent@0__:evicted")
	_, err := replica.Client.Sync()
	require.NoError(t, err)
	conn.Call("CONFIG", "SET", "maxmemory", "1")
	require.Equal(t, "k", listener.Read().Items[2].Text)
	require.Equal(t, []string{"SELECT", "0"}, replica.Read().Strings())
	require.Equal(t, []string{"DEL", "k"}, replica.Read().Strings())
}

func TestASlowReplicaCausesNoEviction(t *testing.T) {
	s, conn := startWith(t, "--maxmemory 4mb --maxmemory-policy allkeys-lru --maxmemory-clients 3mb")
	_, err := s.Connect(t).Client.Sync()
	require.NoError(t, err)
	for range 40 {
		setMany(t, conn, "k", 10, 100_000)
	}
	require.Greater(t, infoInt(t, conn, "mem_clients_slaves"), 4*megabyte)
	require.Greater(t, infoInt(t, conn, "mem_not_counted_for_evict"), 4*megabyte)
	require.Zero(t, infoInt(t, conn, "evicted_keys")+infoInt(t, conn, "evicted_clients"))
}

func TestEvictionAndExpiryReachAllOfManyDatabases(t *testing.T) {
	_, conn := startWith(t, "--databases 5000 --maxmemory-policy allkeys-random")
	empty := infoInt(t, conn, "used_memory")
	for db := 0; db < 5000; db += 100 {
		conn.Call("SELECT", strconv.Itoa(db))
		setMany(t, conn, "lasting", 400, 100)
		setMany(t, conn, "brief", 10, 1, "PX", "1")
	}
	awaitInfo(t, conn, "expired_keys", 500)
	half := (empty + infoInt(t, conn, "used_memory")) / 2
	conn.Call("CONFIG", "SET", "maxmemory", strconv.Itoa(half))
	awaitUsedBelow(t, conn, half+1024)
	for db := 0; db < 5000; db += 100 {
		conn.Call("SELECT", strconv.Itoa(db))
		require.Less(t, conn.Call("DBSIZE").Int, int64(390))
	}
}

func TestALoweredLimitIsReachedWithoutCommandsOrRefusals(t *testing.T) {
	_, conn := startWith(t, "--maxmemory-policy allkeys-lfu")
	conn.Call("DEBUG", "POPULATE", "200000")
	conn.Call("CONFIG", "SET", "maxmemory", "1mb")
	setMany(t, conn, "new", 100, 10)
	awaitUsedBelow(t, conn, megabyte+1024)
	require.Greater(t, conn.Call("DBSIZE").Int, int64(10_000))
}

func TestTheLargestClientsAreEvicted(t *testing.T) {
	onEachServer(t, "--maxmemory-clients 2mb", func(t *testing.T, s *harness.Server) {
		admin, small, large, spared := s.Connect(t), s.Connect(t), s.Connect(t), s.Connect(t)
		queue := func(conn harness.Conn, bytes int) {
			conn.Call("MULTI")
			conn.Call("SET", "k", filler(bytes))
		}
		queue(large, 3*megabyte/2)
		queue(small, 200_000)
		small.Call("SET", "k", filler(400_000))
		requireClosed(t, large)
		spared.Call("CLIENT", "NO-EVICT", "ON")
		queue(spared, 3*megabyte)
		require.Len(t, small.Call("EXEC").Items, 2)
		require.Len(t, spared.Call("EXEC").Items, 1)
		require.Equal(t, 1, infoInt(t, admin, "evicted_clients"))
	})
}

func TestAContainersLimitSetsTheDefault(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{"": "402653120", "--maxmemory 0": "0", "--maxmemory 1gb": "1073741824"} {
		port, log := freePort(t), &strings.Builder{}
		args := harness.Split(fmt.Sprintf("--bind 127.0.0.1 --port %s --dir %s --save '' --appendonly no %s", port, t.TempDir(), flags))
		s, err := server.Start(server.Options{Args: args, Log: log, MemoryLimit: 512 * megabyte})
		require.NoError(t, err)
		client, err := harness.Dial("tcp", "127.0.0.1:"+port)
		require.NoError(t, err)
		reply, err := client.Call("CONFIG", "GET", "maxmemory")
		client.Close()
		s.Close()
		require.NoError(t, err)
		require.Equal(t, want, reply.Items[1].Text)
		require.Equal(t, flags == "", strings.Contains(log.String(), "this container has 512 MB"))
	}
}

func TestSnapshotsKeepWhatEvictionGoesBy(t *testing.T) {
	_, conn := startWith(t, "--maxmemory-policy allkeys-lru --lfu-decay-time 0")
	conn.Call("SET", "k", "v")
	payload := conn.Call("DUMP", "k").Text
	conn.Call("RESTORE", "k", "0", payload, "REPLACE", "IDLETIME", "5000")
	conn.Call("DEBUG", "RELOAD")
	require.InDelta(t, 5030, conn.Call("OBJECT", "IDLETIME", "k").Int, 30)
	conn.Call("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
	conn.Call("RESTORE", "k", "0", payload, "REPLACE", "FREQ", "77")
	conn.Call("DEBUG", "RELOAD")
	require.EqualValues(t, 77, conn.Call("OBJECT", "FREQ", "k").Int)
}
