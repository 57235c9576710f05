//go:build interop

package interop

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

// fillForMoving writes every type that Redis 7.0 has, in each of its encodings.
func fillForMoving(t *testing.T, server *harness.Server, more ...string) {
	commands := [][]string{{"FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 1 end)"}}
	add := func(format string, args ...any) {
		commands = append(commands, harness.Split(fmt.Sprintf(format, args...)))
	}
	for db, size := range []int{3, 3000} {
		add("SELECT %d", db)
		for i := range size {
			text := strings.Repeat("ab", i%50) + strconv.Itoa(i)
			add("SET s%d %s PXAT %d", i, text, 4_000_000_000_000+i)
			add("RPUSH list %s %d", text, i)
			add("SADD set m%s", text)
			add("SADD integers %d", i*i*i)
			add("HSET hash f%d %s", i, text)
			add("ZADD zset %d.25 %s", -i, text)
			add("XADD stream %d-1 f %s", i, text)
		}
		add("SETRANGE sparse %d x", size*1000)
		add("PFADD sketch a b c")
		add("XGROUP CREATE stream group 0")
		add("XREADGROUP GROUP group reader COUNT 2 STREAMS stream >")
		add("XDEL stream 1-1")
		for _, line := range more {
			add("%s", line)
		}
	}
	conn := server.Connect(t)
	for _, args := range commands {
		conn.Call(args...)
	}
}

// TestDataMovesBothWays checks dumps and DUMP payloads, by the copy that comes
// back to Kermes: some replies differ between the peers, though the data does not.
func TestDataMovesBothWays(t *testing.T) {
	const fieldTTL = "HPEXPIREAT hash 4000000000000 FIELDS 2 f0 f2"
	for _, test := range []struct {
		peer               harness.Peer
		version, signature string
		more               []string
	}{
		{harness.Redis, "auto", "REDIS0011", nil},
		{harness.Valkey, "auto", "REDIS0011", nil},
		{harness.Redis, "10", "REDIS0010", nil},
		{harness.Redis, "auto", "REDIS0012", []string{fieldTTL}},
		{harness.Valkey, "80", "VALKEY080", []string{fieldTTL}},
		{harness.Redis, "auto", "REDIS0013", []string{"XADD stream IDMP producer token * f v"}},
		{harness.Redis, "auto", "REDIS0014", []string{"XNACK stream group FAIL IDS 1 0-1"}},
	} {
		t.Run(string(test.peer)+"/"+test.signature, func(t *testing.T) {
			t.Parallel()
			original, peer := harness.StartKermes(t, harness.Poller, "--rdb-version", test.version), harness.StartPeer(t, test.peer)
			fillForMoving(t, original, test.more...)
			requireReturns := func(moveBack func(back *harness.Server)) {
				back := harness.StartKermes(t, harness.Poller)
				moveBack(back)
				if test.version == "10" { // It has no place for when consumers were active.
					require.NoError(t, equal.Replica(original, back))
				} else {
					require.NoError(t, equal.Data(original, back, 0))
				}
			}
			require.NoError(t, harness.CopyByDump(original, peer))
			dump, err := os.ReadFile(original.DumpPath())
			require.NoError(t, err)
			require.Equal(t, test.signature, string(dump[:len(test.signature)]))
			requireReturns(func(back *harness.Server) { require.NoError(t, harness.CopyByDump(peer, back)) })
			requireReturns(func(back *harness.Server) {
				copyByPayloads(t, original, peer)
				copyByPayloads(t, peer, back)
			})
		})
	}
}

func copyByPayloads(t *testing.T, source, target *harness.Server) {
	from, to := source.Connect(t), target.Connect(t)
	to.Call("FLUSHALL")
	to.Call("FUNCTION", "RESTORE", from.Call("FUNCTION", "DUMP").Text, "FLUSH")
	for _, db := range []string{"0", "1"} {
		from.Call("SELECT", db)
		to.Call("SELECT", db)
		for _, key := range from.Call("KEYS", "*").Strings() {
			deadline := max(from.Call("PEXPIRETIME", key).Int, 0)
			to.Call("RESTORE", key, strconv.FormatInt(deadline, 10), from.Call("DUMP", key).Text, "ABSTTL")
		}
	}
}

func TestMigrateBothWays(t *testing.T) {
	for _, peer := range []harness.Peer{harness.Redis, harness.Valkey} {
		kermes, other := harness.StartKermes(t, harness.Poller), harness.StartPeer(t, peer)
		fillForMoving(t, kermes)
		conn := kermes.Connect(t)
		keys, want := conn.Call("KEYS", "*").Strings(), conn.Call("DEBUG", "DIGEST")
		for _, way := range [][2]*harness.Server{{kermes, other}, {other, kermes}} {
			from := way[0].Connect(t)
			from.Call(append([]string{"MIGRATE", "127.0.0.1", strconv.Itoa(way[1].Port), "", "0", "30000", "KEYS"}, keys...)...)
			require.Zero(t, from.Call("DBSIZE").Int)
		}
		require.Equal(t, want, conn.Call("DEBUG", "DIGEST"))
	}
}

func TestRedisCLIFetchesASnapshot(t *testing.T) {
	kermes, redis := harness.StartKermes(t, harness.Poller), harness.StartPeer(t, harness.Redis)
	fillForMoving(t, kermes)
	cli, err := harness.Redis.Program("cli")
	require.NoError(t, err)
	output, err := exec.Command(cli, "-p", strconv.Itoa(kermes.Port), "--rdb", redis.DumpPath()).CombinedOutput()
	require.NoError(t, err, "%s", output)
	redis.Connect(t).Call("DEBUG", "RELOAD", "NOSAVE")
	require.NoError(t, equal.Data(kermes, redis, 0))
}
