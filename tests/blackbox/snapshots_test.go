package blackbox

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

// stalled, as rdb-key-save-delay, keeps a background save from ending.
const stalled = "1000000000"

func callAll(conn harness.Conn, lines ...string) {
	for _, line := range lines {
		conn.Call(harness.Split(line)...)
	}
}

// serverWithDumpOf returns a new server that has loaded another's dump file.
func serverWithDumpOf(t *testing.T, server *harness.Server) *harness.Server {
	t.Helper()
	dump, err := os.ReadFile(server.DumpPath())
	require.NoError(t, err)
	loaded := harness.StartKermes(t, harness.Poller)
	require.NoError(t, loaded.LoadDump(dump))
	return loaded
}

func namesIn(t *testing.T, dir string) []string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	return names
}

// randomWrite changes one of a few large keys or one of many small ones, or now and then a whole database.
func randomWrite(random *rand.Rand) []string {
	lines := []string{
		"SET key:%d new%d", "DEL key:%d key:%d", "PEXPIRE key:%d 9%d000000", "RENAME key:%d key:%d", "HSET hash f%d %d",
		"HDEL hash f%d f%d", "HPEXPIRE hash 9%d000000 FIELDS 1 f%d", "SADD set m%d m%d", "SREM set m%d m%d", "ZADD zset %d m%d",
		"ZREM zset m%d m%d", "RPUSH list %d %d", "LSET list %d %d", "SETRANGE text %d0 %d",
	}
	if random.IntN(2000) == 0 {
		return harness.Split([]string{"SWAPDB 0 1", "FLUSHDB", "RENAME hash set", "SELECT 1", "SELECT 0", "DEL zset"}[random.IntN(6)])
	}
	return harness.Split(fmt.Sprintf(lines[random.IntN(len(lines))], random.IntN(3000), random.IntN(3000)))
}

func writeRandomly(t *testing.T, conn harness.Conn, random *rand.Rand, count int) {
	t.Helper()
	commands := make([][]string, count)
	for i := range commands {
		commands[i] = randomWrite(random)
	}
	_, err := conn.Client.Pipeline(commands...)
	require.NoError(t, err)
}

func TestBackgroundSaveShowsOneMoment(t *testing.T) {
	onEachServer(t, "--rdb-key-save-delay 5", func(t *testing.T, server *harness.Server) {
		conn, random := server.Connect(t), rand.New(rand.NewPCG(1, 2))
		for range 3 {
			callAll(conn, "DEBUG POPULATE 20000 key 50")
			writeRandomly(t, conn, random, 10_000)
			want := conn.Call("DEBUG", "DIGEST").Text
			require.Equal(t, "Background saving started", conn.Call("BGSAVE").Text)
			for infoInt(t, conn, "rdb_bgsave_in_progress") == 1 {
				writeRandomly(t, conn, random, 200)
			}
			require.Equal(t, want, serverWithDumpOf(t, server).Connect(t).Call("DEBUG", "DIGEST").Text)
		}
		stat, err := os.Stat(server.DumpPath())
		require.NoError(t, err)
		assert.EqualValues(t, 0o600, stat.Mode())
		assert.Equal(t, []string{server.DumpPath()}, namesIn(t, server.Dir))
	})
}

func TestOneBackgroundSaveAtATime(t *testing.T) {
	t.Parallel()
	server := harness.StartKermes(t, harness.Poller, "--rdb-key-save-delay", stalled)
	conn := server.Connect(t)
	callAll(conn, "DEBUG POPULATE 100", "BGSAVE")
	for _, name := range []string{"BGSAVE", "SAVE"} {
		assert.Equal(t, "ERR Background save already in progress", conn.Do(name).Text)
	}
	assert.Equal(t, 100, infoInt(t, conn, "current_save_keys_total"))

	callAll(conn, "FLUSHALL")
	assert.Zero(t, infoInt(t, conn, "rdb_bgsave_in_progress"))
	assert.Empty(t, namesIn(t, server.Dir))

	callAll(conn, "CONFIG SET rdb-key-save-delay 0", "MULTI", "SET a 1", "BGSAVE", "SET b 2")
	assert.Equal(t, "Background saving scheduled", conn.Call("EXEC").Items[1].Text)
	awaitInfo(t, conn, "rdb_changes_since_last_save", 0)
	assert.NoError(t, equal.Data(server, serverWithDumpOf(t, server), 0))
}

func TestSavePointsAndFlushAllWriteTheDump(t *testing.T) {
	t.Parallel()
	server := harness.StartKermes(t, harness.Poller, "--save", "1 2")
	conn := server.Connect(t)
	callAll(conn, "SET a 1", "SET b 2")
	conn.Call("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 1 end)")
	awaitInfo(t, conn, "rdb_changes_since_last_save", 0)
	require.NoError(t, equal.Data(server, serverWithDumpOf(t, server), 0))

	callAll(conn, "CONFIG SET rdb-key-save-delay "+stalled, "BGSAVE", "FLUSHALL")
	assert.NoError(t, equal.Data(server, serverWithDumpOf(t, server), 0))
}

func TestAFailedSaveRefusesWritesUntilOneSucceeds(t *testing.T) {
	t.Parallel()
	server := harness.StartKermes(t, harness.Poller, "--save", "3600 1", "--rdb-version", "11")
	conn := server.Connect(t)
	callAll(conn, "HSETEX timed EX 1000 FIELDS 1 f v")
	const cause = `key "timed": RDB version 11 cannot hold this hash with field TTLs`
	assert.Contains(t, conn.Do("SAVE").Text, cause)
	assert.Equal(t, "ERR Errors trying to SHUTDOWN. Check logs.", conn.Do("SHUTDOWN").Text)

	callAll(conn, "BGSAVE")
	awaitInfo(t, conn, "rdb_saves_consecutive_failures", 1)
	assert.Contains(t, server.Log(), cause)
	assert.Empty(t, namesIn(t, server.Dir))
	for _, line := range []string{"SET k v", "PING", `EVAL "return redis.call('set', 'k', 'v')" 0`} {
		assert.Regexp(t, "^MISCONF ", conn.Do(harness.Split(line)...).Text, line)
	}
	callAll(conn, "HGET timed f", "CONFIG SET stop-writes-on-bgsave-error no", "SET k v", "CONFIG SET stop-writes-on-bgsave-error yes")
	assert.Regexp(t, "^MISCONF ", conn.Do("SET", "k", "v").Text)
	callAll(conn, "CONFIG SET rdb-version auto", "SAVE", "SET k v")
}

func TestStoppingSavesAsItIsTold(t *testing.T) {
	t.Parallel()
	program := harness.BuildKermes(t)
	for _, test := range []struct {
		flags, how string
		saves      bool
	}{
		{"--save '3600 1'", "SIGTERM", true},
		{"--save '3600 1' --shutdown-on-sigterm nosave", "SIGTERM", false},
		{"--shutdown-on-sigterm save", "SIGTERM", true},
		{"--save '3600 1'", "SHUTDOWN", true},
		{"--save '3600 1'", "SHUTDOWN NOSAVE", false},
		{"", "SHUTDOWN SAVE", true},
		{"", "SHUTDOWN", false},
	} {
		server := harness.StartProgram(t, program, harness.Split(test.flags)...)
		conn := server.Connect(t)
		callAll(conn, "SET old 1", "CONFIG SET rdb-key-save-delay "+stalled, "BGSAVE", "CONFIG SET rdb-key-save-delay 1", "SET new 1")
		if test.how == "SIGTERM" {
			require.NoError(t, server.Process.Signal(syscall.SIGTERM))
		} else {
			conn.Send(harness.Split(test.how)...)
		}
		require.NoError(t, server.Wait())
		if !test.saves {
			assert.Empty(t, namesIn(t, server.Dir), test)
			continue
		}
		assert.Equal(t, []string{server.DumpPath()}, namesIn(t, server.Dir), test)
		assert.EqualValues(t, 2, serverWithDumpOf(t, server).Connect(t).Call("DBSIZE").Int, test)
	}
}

func TestWritersWaitForAStalledSaveAndReadersDoNot(t *testing.T) {
	const keys, valueBytes = 48_000, 1000
	onEachServer(t, "--rdb-key-save-delay "+stalled, func(t *testing.T, server *harness.Server) {
		reader, writer := server.Connect(t), server.Connect(t)
		reader.Call("DEBUG", "POPULATE", strconv.Itoa(keys), "key", strconv.Itoa(valueBytes))
		resting := infoInt(t, reader, "used_memory")
		reader.Call("BGSAVE")
		var overwrites []byte
		for i := range keys {
			overwrites = harness.AppendCommand(overwrites, "SET", fmt.Sprint("key:", i), filler(valueBytes))
		}
		sent := make(chan error, 1)
		go func() {
			_, err := writer.Client.Conn.Write(overwrites)
			if err == nil {
				err = writer.Client.Conn.(*net.TCPConn).CloseWrite()
			}
			sent <- err
		}()
		const budget, oneTurn = 12 << 20, 3 << 20
		eventually(t, "the budget is spent", func() bool { return infoInt(t, reader, "used_memory") > resting+budget })
		for range 200 {
			reader.Call("GET", "key:1")
		}
		assert.Less(t, infoInt(t, reader, "used_memory"), resting+budget+oneTurn)
		waiting, err := strconv.Atoi(fieldsOf(reader, writer)["qbuf"])
		require.NoError(t, err)
		assert.Less(t, waiting, oneTurn)

		callAll(reader, "CONFIG SET rdb-key-save-delay 0", "DEBUG RELOAD")
		for range keys {
			require.Equal(t, "OK", writer.Read().Text)
		}
		assert.NoError(t, <-sent)
	})
}

// replayUpTo gives a server the effects that arrive on a connection, up to one with the given last argument.
func replayUpTo(t *testing.T, effects harness.Conn, server *harness.Server, last string) {
	t.Helper()
	var commands [][]string
	for done := false; !done; {
		args := effects.Read().Strings()
		commands, done = append(commands, args), args[len(args)-1] == last
	}
	_, err := server.Connect(t).Client.Pipeline(commands...)
	require.NoError(t, err)
}

func TestARefillAfterAFlushWaitsForTheSnapshot(t *testing.T) {
	server, conn := startWith(t, "--rdb-key-save-delay "+stalled)
	callAll(conn, "DEBUG POPULATE 3000 key 10000", "BGSAVE", "FLUSHDB ASYNC", "SET small 1")
	assert.Greater(t, infoInt(t, conn, "current_cow_size"), 25*megabyte)
	callAll(conn, "SETRANGE refill 20000000 a")
	writer := server.Connect(t)
	writer.Send("SET", "late", "1")
	eventually(t, "the write has arrived", func() bool { return strings.Contains(conn.Call("CLIENT", "LIST").Text, "qbuf=30 ") })
	assert.Zero(t, conn.Call("EXISTS", "late").Int)
}

func TestSyncSendsASnapshotAndAllThatFollows(t *testing.T) {
	onEachServer(t, "--rdb-key-save-delay 5", func(t *testing.T, server *harness.Server) {
		conn, random := server.Connect(t), rand.New(rand.NewPCG(3, 4))
		callAll(conn, "CONFIG SET rdbcompression no", "DEBUG POPULATE 20000 key 100", "BGSAVE")
		// These wait for the BGSAVE and then share a walk, which one of them leaves.
		replicas := []harness.Conn{server.Connect(t), server.Connect(t), server.Connect(t)}
		replicas[2].Send("SYNC")
		var snapshots [2][]byte
		received := make(chan error, len(snapshots))
		for i := range snapshots {
			go func() {
				var err error
				snapshots[i], err = replicas[i].Client.Sync()
				received <- err
			}()
		}
		awaitInfo(t, conn, "connected_slaves", 3)
		require.NoError(t, replicas[2].Client.Close())
		for len(received) < len(snapshots) {
			writeRandomly(t, conn, random, 200)
		}
		conn.Call("SET", "end", "the end")
		for range len(snapshots) {
			require.NoError(t, <-received)
		}
		for i := range snapshots {
			copied := harness.StartKermes(t, harness.Poller)
			require.NoError(t, copied.LoadDump(snapshots[i]))
			replayUpTo(t, replicas[i], copied, "the end")
			require.NoError(t, equal.Replica(server, copied))
		}
		awaitInfo(t, conn, "connected_slaves", 2)
		assert.Equal(t, 1, infoInt(t, conn, "connected_clients"))
		assert.EqualValues(t, 2, conn.Call("CLIENT", "KILL", "TYPE", "slave").Int)
		awaitInfo(t, conn, "rdb_bgsave_in_progress", 0)
		assert.Equal(t, []string{server.DumpPath()}, namesIn(t, server.Dir))
	})
}

func TestAReplicaThatFallsBehindIsClosed(t *testing.T) {
	t.Parallel()
	server := harness.StartKermes(t, harness.Poller, "--rdb-key-save-delay", stalled, "--client-output-buffer-limit", "replica 1mb 0 0")
	conn, replica := server.Connect(t), server.Connect(t)
	conn.Call("SET", "k", "v")
	replica.Send("SYNC")
	awaitInfo(t, conn, "connected_slaves", 1)
	assert.Contains(t, conn.Do("BGSAVE").Text, "Use BGSAVE SCHEDULE")
	assert.Equal(t, "Background saving scheduled", conn.Call("BGSAVE", "SCHEDULE").Text)
	conn.Call("SET", "k", filler(2<<20))
	awaitInfo(t, conn, "connected_slaves", 0)
	awaitInfo(t, conn, "rdb_bgsave_in_progress", 1)
}

func TestSyncSaysWhyItsSnapshotFailed(t *testing.T) {
	t.Parallel()
	server := harness.StartKermes(t, harness.Poller)
	callAll(server.Connect(t), "CONFIG SET rdbcompression no", "DEBUG POPULATE 100 key 100000") // More than waits in memory.
	require.NoError(t, os.Remove(server.Dir))
	_, err := server.Connect(t).Client.Sync()
	assert.ErrorContains(t, err, "no such file or directory")
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	source, target := harness.StartKermes(t, harness.Poller), harness.StartKermes(t, harness.Poller, "--requirepass", "secret")
	from, to, effects := source.Connect(t), target.Connect(t), source.Connect(t)
	migrate := func(rest string) string {
		return from.Do(harness.Split(fmt.Sprint("MIGRATE 127.0.0.1 ", target.Port, " ", rest))...).Text
	}
	callAll(from, "SET a 1 EX 1000", "RPUSH b x y", "SET c 3", "SET d "+filler(300_000))
	callAll(to, "AUTH secret", "SELECT 2", "SET c taken")
	_, err := effects.Client.Sync()
	require.NoError(t, err)

	assert.Equal(t, "NOKEY", migrate("none 2 30000"))
	assert.Contains(t, migrate("a 2 30000"), "ERR Target instance replied with error: NOAUTH")
	assert.Contains(t, migrate("a 99 30000 COPY AUTH secret"), "ERR Target instance replied with error: ERR DB index")
	assert.Contains(t, migrate(`"" 2 30000 AUTH2 default secret KEYS a none b c`), "replied with error: BUSYKEY")
	assert.Equal(t, []string{"c", "d"}, from.Call("KEYS", "*").Sorted(1).Strings())
	assert.InDelta(t, 1000, to.Call("TTL", "a").Int, 60)
	assert.Equal(t, []string{"x", "y"}, to.Call("LRANGE", "b", "0", "-1").Strings())
	effects.Read() // SELECT
	assert.Equal(t, []string{"DEL", "a", "b"}, effects.Read().Strings())

	// The kept connection is found dead and replaced.
	assert.Equal(t, 1, infoInt(t, from, "migrate_cached_sockets"))
	callAll(to, "CLIENT KILL TYPE normal")
	assert.Equal(t, "OK", migrate(`"" 2 30000 COPY REPLACE AUTH secret KEYS c d`))
	assert.Equal(t, from.Call("MGET", "c", "d"), to.Call("MGET", "c", "d"))
}

func TestMigrateKeepsTheKeyUnlessItGetsAReceipt(t *testing.T) {
	t.Parallel()
	conn := harness.StartKermes(t, harness.Poller).Connect(t)
	conn.Call("SET", "k", "v")
	for _, answer := range []string{"", "+OK\r\n", "HTTP/1.1 400 Bad Request\r\n\r\n", "+OK\r\n" + strings.Repeat("+", 100_000)} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		go func() {
			for peer, err := listener.Accept(); err == nil; peer, err = listener.Accept() {
				defer peer.Close()
				_, _ = peer.Write([]byte(answer)) // The server may have given up.
			}
		}()
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		assert.Regexp(t, "^IOERR error or timeout", conn.Do("MIGRATE", "127.0.0.1", port, "k", "0", "50").Text)
		assert.Equal(t, "v", conn.Call("GET", "k").Text)
		require.NoError(t, listener.Close())
	}
}
