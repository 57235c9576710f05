//go:build interop

package interop

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/differential"
	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

func rewrite(conn harness.Conn) {
	conn.Call("BGREWRITEAOF")
	for conn.Call("INFO").InfoField("aof_rewrite_in_progress") != "0" {
		time.Sleep(time.Millisecond)
	}
}

// fillWithRewrite leaves a log with a base, and after it commands that are not logged as they came.
func fillWithRewrite(t *testing.T, server *harness.Server, more ...string) {
	fillForMoving(t, server, more...)
	conn := server.Connect(t)
	rewrite(conn)
	for _, line := range slices.Concat(more, []string{"SELECT 1", "SPOP set 5", "INCRBYFLOAT float 0.1", "SETEX timed 1000 v", "EXPIRE list 1000",
		"BLMOVE list other LEFT RIGHT 0", "BZPOPMIN zset 0", "XADD stream MAXLEN ~ 2000 * f v", "HINCRBYFLOAT hash float 1.5",
		"XREADGROUP GROUP group second COUNT 2 STREAMS stream >", "SET gone v PX 1", "GETDEL s1", "MOVE s2 3", "SWAPDB 0 2",
		"MULTI", "INCR a", "SELECT 4", "INCR b", "EXEC", `EVAL "redis.call('SET', 'x', 1) redis.call('SET', 'y', 2)" 0`}) {
		conn.Call(harness.Split(line)...)
	}
}

// TestLogMovesBothWays compares the peer with itself and Kermes with itself:
// some replies differ between them, though the data does not.
func TestLogMovesBothWays(t *testing.T) {
	program := harness.BuildKermes(t)
	for _, peer := range []harness.Peer{harness.Redis, harness.Valkey} {
		for _, preamble := range []string{"yes", "no"} {
			t.Run(string(peer)+"/preamble "+preamble, func(t *testing.T) {
				t.Parallel()
				flags := []string{"--appendonly", "yes", "--aof-use-rdb-preamble", preamble}
				startKermes := func(args ...string) *harness.Server {
					version := map[harness.Peer]string{harness.Redis: "auto", harness.Valkey: "80"}[peer]
					return harness.StartProgram(t, program, append(args, "--rdb-version", version)...)
				}
				startPeer := func(args ...string) *harness.Server { return harness.StartPeer(t, peer, args...) }
				for _, start := range [][2]func(...string) *harness.Server{{startKermes, startPeer}, {startPeer, startKermes}} {
					original := start[0](flags...)
					// The peers' bases of commands lose pending entries that have been deleted.
					fillWithRewrite(t, original, "HPEXPIREAT hash 4000000000000 FIELDS 2 f0 f2", "XACK stream group 0-1 1-1")
					visitor := start[1](append(flags, "--dir", copyLog(t, original.Dir))...)
					for _, server := range []*harness.Server{original, visitor} {
						server.Connect(t).Call("RPUSH", "visited", "once")
					}
					dir := visitor.Connect(t).Call("CONFIG", "GET", "dir").Items[1].Text
					requireSameAfterRestart(t, original, start[0](append(flags, "--dir", copyLog(t, dir))...))
					rewrite(visitor.Connect(t))
					requireSameAfterRestart(t, original, start[0](append(flags, "--dir", copyLog(t, dir))...))
				}
			})
		}
	}
}

func requireSameAfterRestart(t *testing.T, original, restarted *harness.Server) {
	t.Helper()
	require.NoError(t, equal.Replica(original, restarted))
	require.NoError(t, restarted.Close())
}

func copyLog(t *testing.T, dir string) string {
	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

// TestRandomLogsLoad matters because a logged command that fails stops the start.
func TestRandomLogsLoad(t *testing.T) {
	program, ownDir := harness.BuildKermes(t), t.TempDir()
	flags := []string{"--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-percentage", "0", "--locale-collate", "C"}
	reference := harness.StartPeer(t, harness.Redis, flags...)
	_, err := differential.Run(differential.Options{
		Reference: reference, Seed: *seed, Commands: *commands / 8,
		LaunchSubject: func() (*harness.Server, error) { return harness.Launch(program, append(flags, "--dir", ownDir)...) },
	})
	require.NoError(t, err)
	for _, dir := range []string{ownDir, reference.Dir} {
		redis := harness.StartPeer(t, harness.Redis, append(flags, "--dir", copyLog(t, dir))...)
		require.NoError(t, equal.Replica(redis, harness.StartProgram(t, program, append(flags, "--dir", copyLog(t, dir))...)))
	}
}
