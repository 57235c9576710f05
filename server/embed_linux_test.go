package server_test

import (
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/tests/harness"
)

// holdings is what a process has of the system.
type holdings struct{ goroutines, descriptors, mappedMB int }

func measure(t *testing.T) holdings {
	t.Helper()
	debug.FreeOSMemory()
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	sizes, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	pages, err := strconv.Atoi(strings.Fields(string(sizes))[0])
	require.NoError(t, err)
	return holdings{runtime.NumGoroutine(), len(descriptors), pages * os.Getpagesize() >> 20}
}

func TestManyServersRunAtOnceAndLeaveNothing(t *testing.T) {
	const count, arenaMB = 40, 256
	// The runtime opens its own poller for the first socket, and keeps it.
	first, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, first.Close())
	before := measure(t)

	t.Run("servers", func(t *testing.T) {
		var conns []harness.Conn
		for i := range count {
			conn := harness.StartKermes(t, harness.Poller, "--io-threads", strconv.Itoa(1+i%2), "--appendonly", "yes").Connect(t)
			conn.Call("EVAL", "return redis.call('SET', 'owner', ARGV[1])", "0", strconv.Itoa(i))
			conn.Call("BGSAVE", "SCHEDULE")
			conns = append(conns, conn)
		}
		for i, conn := range conns {
			assert.Equal(t, strconv.Itoa(i), conn.Call("GET", "owner").Text)
		}
	})

	after := measure(t)
	for end := time.Now().Add(harness.Patience); after.goroutines > before.goroutines && time.Now().Before(end); {
		after = measure(t)
	}
	assert.LessOrEqual(t, after.goroutines, before.goroutines)
	assert.Equal(t, before.descriptors, after.descriptors)
	// Go's own heap and threads keep some address space.
	assert.Less(t, after.mappedMB-before.mappedMB, count*arenaMB/3)
}

func TestAnEmbeddedServerLeavesItsHostsProcessAlone(t *testing.T) {
	for _, setting := range []string{"daemonize yes", "supervised auto", "syslog-enabled yes", "oom-score-adj yes"} {
		_, err := server.Start(server.Options{Args: []string{"--" + setting, "--dir", t.TempDir()}})
		assert.ErrorContains(t, err, "needs a server that owns its process")
	}
}

func BenchmarkStartAndClose(b *testing.B) {
	folder := b.TempDir()
	for b.Loop() {
		s, err := server.Start(server.Options{Args: []string{"--port", "0", "--unixsocket", "socket", "--dir", folder, "--save", ""}})
		require.NoError(b, err)
		s.Close()
	}
}
