package blackbox

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

const madeUpID = "abababababababababababababababababababab"

// followMock has a replica follow a primary that answers its first PSYNC with the given bytes and then hangs up.
func (m member) followMock(t *testing.T, answer string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	m.conn.Call("REPLICAOF", "127.0.0.1", fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	for lines := bufio.NewScanner(conn); lines.Scan() && lines.Text() != "PSYNC"; {
		if lines.Text() == "PING" || lines.Text() == "REPLCONF" {
			_, _ = io.WriteString(conn, "+OK\r\n")
		}
	}
	_, _ = io.WriteString(conn, answer)
	_ = conn.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

func fullSyncOf(snapshot string) string {
	return fmt.Sprintf("+FULLRESYNC %s 0\r\n$%d\r\n%s", madeUpID, len(snapshot), snapshot)
}

func snapshotWith(t *testing.T, lines ...string) string {
	conn := startMember(t, harness.Poller, "").conn
	callAll(conn, lines...)
	snapshot, err := conn.Client.Sync()
	require.NoError(t, err)
	return string(snapshot)
}

func TestAReplicaKeepsItsDataUnlessTheSnapshotIsSound(t *testing.T) {
	t.Parallel()
	sound := snapshotWith(t, "SET new 1", "SELECT 9", "SET far value")
	for _, load := range []string{"disabled", "on-empty-db", "swapdb"} {
		for cause, answer := range map[string]string{
			"unexpected EOF":             fullSyncOf(sound)[:len(sound)],
			"CRC error":                  fullSyncOf(strings.Replace(sound, "value", "vAlue", 1)),
			"format version 99":          fullSyncOf("REDIS0099" + sound[9:]),
			"not supported":              fullSyncOf("REDIS0014\x07\x01k\x01\x00\xff"),
			"'databases' is 10":          fullSyncOf(snapshotWith(t, "SELECT 10", "SET k v")),
			"which is not Redis's proto": "+FULLRESYNC " + madeUpID + " 0\r\n$-5\r\n",
		} {
			replica := startMember(t, harness.Poller, "--databases 10 --repl-diskless-load "+load)
			replica.conn.Call("SET", "old", "1")
			replica.followMock(t, answer)
			eventually(t, "the log says "+cause, func() bool { return strings.Contains(replica.Log(), cause) })
			replica.await(t, "loading", "0") // The log hears of it first.
			assert.Equal(t, []string{"old"}, replica.conn.Call("KEYS", "*").Strings(), "%s, %s", load, cause)
			assert.Equal(t, "0", replica.field("async_loading"))
		}
	}
}

func TestHalfATransactionIsAskedForAgain(t *testing.T) {
	t.Parallel()
	replica := startMember(t, harness.Poller, "")
	whole := command("SELECT", "2") + command("SET", "a", "1")
	replica.followMock(t, fullSyncOf(snapshotWith(t))+whole+command("MULTI")+command("SELECT", "3")+command("INCR", "a")+"*2\r\n$4\r\nIN")
	replica.await(t, "master_link_status", "down")
	assert.Equal(t, len(whole), infoInt(t, replica.conn, "slave_read_repl_offset"))
	replica.followMock(t, "+CONTINUE\r\n"+command("INCR", "a"))
	replica.conn.Call("SELECT", "2")
	assert.Equal(t, "2", replica.conn.Call("GET", "a").Text)
}

func TestACommandThatAReplicaCannotApply(t *testing.T) {
	t.Parallel()
	for _, bad := range []string{
		command("JSON.SET", "k", "$", "1"), command("LPUSH", "a", "x"), command("CONFIG", "SET", "maxmemory", "1"), command("SET", "a"),
		command("MULTI") + command("INCRBY", "a", "x") + command("EXEC"),
	} {
		stream := fullSyncOf(snapshotWith(t)) + command("SET", "a", "1") + bad + command("INCR", "a")
		strict := startMember(t, harness.Poller, "")
		strict.followMock(t, stream)
		assert.Equal(t, "1", strict.conn.Call("GET", "a").Text)
		assert.Equal(t, "0", strict.field("repl_backlog_active"), "its next sync is a full one")
		assert.Equal(t, "0", strict.field("maxmemory"))

		lenient := startMember(t, harness.Poller, "--propagation-error-behavior ignore")
		lenient.followMock(t, stream)
		assert.Equal(t, "2", lenient.conn.Call("GET", "a").Text)
		assert.Equal(t, "1", lenient.field("unexpected_error_replies"))
	}
}

func TestASilentPrimaryIsGivenUp(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	replica := startMember(t, harness.Poller, fmt.Sprint("--repl-timeout 1 --replicaof 127.0.0.1 ", listener.Addr().(*net.TCPAddr).Port))
	replica.await(t, "master_total_sync_attempts", "2")
	assert.Contains(t, replica.Log(), "silent for longer than repl-timeout")
}

func TestAReplicasFilesFollowAFullSync(t *testing.T) {
	t.Parallel()
	primary, flags := startMember(t, harness.Poller, ""), harness.DefaultPersistence+" --dir "+t.TempDir()
	replica := startMember(t, harness.Poller, flags)
	callAll(replica.conn, "SET old 1", "CONFIG SET rdb-key-save-delay "+stalled, "BGSAVE")
	primary.conn.Call("SET", "new", "1")
	replica.follow(t, primary)
	replica.conn.Call("CONFIG", "SET", "rdb-key-save-delay", "0")
	callAll(primary.conn, "SET later 1", "WAITAOF 0 1 0")
	replica.conn.Send("SHUTDOWN", "NOSAVE")
	require.NoError(t, replica.Close())
	assert.ElementsMatch(t, []string{"new", "later"}, startMember(t, harness.Poller, flags).conn.Call("KEYS", "*").Strings())
}

func TestAReplicaKeepsItsDataIfALibraryCannotBeLoaded(t *testing.T) {
	t.Parallel()
	const library = "#!lua name=lib\nredis.register_function('f', function() end)"
	unsound := strings.Replace(snapshotWith(t, "CONFIG SET rdbcompression no", fmt.Sprintf("FUNCTION LOAD %q", library)), "#!lua", "#!tcl", 1)
	for _, load := range []string{"disabled", "swapdb"} {
		replica := startMember(t, harness.Poller, "--rdbchecksum no --repl-diskless-load "+load)
		callAll(replica.conn, "SET old 1", fmt.Sprintf("FUNCTION LOAD %q", library))
		replica.followMock(t, fullSyncOf(unsound))
		eventually(t, "the sync has failed", func() bool { return strings.Contains(replica.Log(), "a function library") })
		replica.await(t, "loading", "0")
		assert.Equal(t, []string{"old"}, replica.conn.Call("KEYS", "*").Strings(), load)
		assert.Len(t, replica.conn.Call("FUNCTION", "LIST").Items, 1, load)
	}
}

func TestALogThatIsSwitchedOnDuringALoadThatFailsIsKept(t *testing.T) {
	t.Parallel()
	primary := startMember(t, harness.Poller, "--rdb-key-save-delay "+stalled)
	replica := startMember(t, harness.Poller, "--repl-diskless-load swapdb")
	primary.conn.Call("DEBUG", "POPULATE", "10")
	replica.turnTo(primary)
	replica.await(t, "loading", "1")
	replica.conn.Call("CONFIG", "SET", "appendonly", "yes")
	require.NoError(t, primary.Close())
	replica.await(t, "aof_rewrites", "1")
}

func TestAReplicaWithoutRoomForTheSnapshotSaysWhatToDo(t *testing.T) {
	t.Parallel()
	primary, replica := startMember(t, harness.Poller, "--rdbcompression no"), startMember(t, harness.Poller, "")
	primary.conn.Call("SET", "k", filler(4*megabyte))
	require.NoError(t, os.Remove(replica.Dir))
	replica.turnTo(primary)
	eventually(t, "the log has advice", func() bool { return strings.Contains(replica.Log(), "'repl-diskless-load swapdb' needs no disk") })
	replica.conn.Call("CONFIG", "SET", "repl-diskless-load", "swapdb")
	replica.requireLevelWith(t, primary)
}

func TestAFailoverWhoseAnswerIsLostLeavesOnePrimary(t *testing.T) {
	t.Parallel()
	primary, replica := startMember(t, harness.Poller, ""), startMember(t, harness.Poller, "")
	relay := harness.StartRelay(t, replica.Addr())
	replica.conn.Call("CONFIG", "SET", "replica-announce-port", fmt.Sprint(relay.Port))
	replica.follow(t, primary)
	relay.CutAfter(len("+PONG\r\n") + 3*len("+OK\r\n")) // All but the answer to PSYNC.
	callAll(primary.conn, "SET k 1", "FAILOVER")
	primary.await(t, "master_failover_state", "no-failover")
	require.Equal(t, "slave", primary.field("role"))
	replica.conn.Call("INCR", "k")
	primary.requireLevelWith(t, replica)
	assert.Equal(t, "0 full, 2 partial", replica.syncs())
}
