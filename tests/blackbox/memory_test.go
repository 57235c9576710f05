package blackbox

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func TestFlushSyncRepliesOnceTheMemoryIsFree(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, s *harness.Server) {
		conn := s.Connect(t)
		for _, flush := range []string{"FLUSHALL SYNC", "FLUSHDB"} {
			conn.Call("DEBUG", "POPULATE", "100000")
			conn.Call("EVAL", "for i = 1, 50000 do redis.call('sadd', 'set', 'member' .. i) end", "0")
			replies, err := conn.Client.Pipeline(harness.Split(flush), []string{"INFO", "memory"})
			require.NoError(t, err)
			require.Equal(t, "0", replies[1].InfoField("lazyfree_pending_objects"))
			require.Less(t, infoInt(t, conn, "used_memory"), 100_000)
		}
	})
}

func TestLargeThingsAreFreedAfterTheReply(t *testing.T) {
	_, conn := startWith(t, "")
	for _, removal := range []string{"FLUSHALL ASYNC", "DEL set", "UNLINK set", "SET set v", "PEXPIRE set 0"} {
		conn.Call("DEL", "set")
		conn.Call("EVAL", "for i = 1, 50000 do redis.call('sadd', 'set', 'member' .. i) end", "0")
		replies, err := conn.Client.Pipeline([]string{"MULTI"}, harness.Split(removal), []string{"INFO", "memory"}, []string{"EXEC"})
		require.NoError(t, err)
		require.Equal(t, "1", replies[3].Items[1].InfoField("lazyfree_pending_objects"), removal)
		awaitUsedBelow(t, conn, 100_000)
	}
}

// fragment leaves a tenth of some keys, and of a hash's fields, scattered over their slabs.
func fragment(conn harness.Conn) {
	conn.Call("EVAL", `local value = string.rep('v', 500)
		for i = 1, 30000 do redis.call('set', i, value) redis.call('hset', 'hash', i, value .. value) end
		for i = 1, 30000 do if i % 10 > 0 then redis.call('del', i) redis.call('hdel', 'hash', i) end end`, "0")
}

func awaitCompaction(t *testing.T, conn harness.Conn, digest harness.Reply) {
	t.Helper()
	eventually(t, "the slabs are dense", func() bool { return infoInt(t, conn, "allocator_resident") < 8*megabyte })
	require.Equal(t, digest, conn.Call("DEBUG", "DIGEST"))
	require.Positive(t, infoInt(t, conn, "active_defrag_hits"))
}

func TestSparseSlabsAreReturnedByDefault(t *testing.T) {
	_, conn := startWith(t, "")
	fragment(conn)
	awaitCompaction(t, conn, conn.Call("DEBUG", "DIGEST"))
}

func TestPurgeCompactsWhenActiveDefragIsOff(t *testing.T) {
	_, conn := startWith(t, "--activedefrag no")
	fragment(conn)
	digest := conn.Call("DEBUG", "DIGEST")
	require.Contains(t, conn.Call("MEMORY", "DOCTOR").Text, "MEMORY PURGE")
	conn.Call("MEMORY", "PURGE")
	awaitCompaction(t, conn, digest)
}

func TestUsedMemoryCountsWhatGrowsBesideTheData(t *testing.T) {
	s, conn := startWith(t, "")
	other, large := s.Connect(t), filler(megabyte)
	counts := func(grow, shrink func()) {
		t.Helper()
		grow()
		eventually(t, "it counts", func() bool { return infoInt(t, conn, "used_memory") > megabyte })
		shrink()
		awaitUsedBelow(t, conn, 100_000)
	}
	counts(func() { other.Call("SCRIPT", "LOAD", "return 1 --"+large) }, func() { conn.Call("SCRIPT", "FLUSH") })
	counts(func() {
		other.Call("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() end) --"+large)
	}, func() { conn.Call("FUNCTION", "FLUSH") })
	counts(func() {
		other.Send("BLPOP", large, "0")
		awaitInfo(t, conn, "blocked_clients", 1)
	}, func() {
		conn.Call("RPUSH", large, "job")
		other.Read()
	})
	counts(func() {
		other.Call("CLIENT", "TRACKING", "ON")
		other.Call("GET", large)
	}, func() { conn.Call("FLUSHALL") })
}

func TestTheBuffersOfABurstGoBackToTheSystem(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells the resident size")
	}
	t.Parallel()
	conn := harness.StartProgram(t, harness.BuildKermes(t)).Connect(t)
	require.Equal(t, "No memory problems found.\n", conn.Call("MEMORY", "DOCTOR").Text)
	empty := infoInt(t, conn, "used_memory_rss")
	for i := range 2 {
		conn.Call("SET", strconv.Itoa(i), filler(15*megabyte))
	}
	eventually(t, "only the values are resident", func() bool { return infoInt(t, conn, "used_memory_rss") < empty+38*megabyte })
}

func TestValuesMayBeEmptiedWhileASnapshotHoldsThem(t *testing.T) {
	_, conn := startWith(t, "--rdb-key-save-delay 1000000")
	conn.Call("DEBUG", "POPULATE", "100")
	conn.Call("SELECT", "1")
	conn.Call("EVAL", `for i = 1, 5000 do
		redis.call('rpush', 'list', 'member' .. i) redis.call('sadd', 'set', 'member' .. i)
		redis.call('zadd', 'zset', i, i) redis.call('hset', 'hash', i, i)
	end`, "0")
	conn.Call("BGSAVE")
	conn.Call("EVAL", `for i = 1, 5000 do
		redis.call('spop', 'set') redis.call('zpopmin', 'zset') redis.call('hdel', 'hash', i)
	end`, "0")
	conn.Call("LTRIM", "list", "1", "0")
	require.Zero(t, conn.Call("DBSIZE").Int)
}
