package blackbox

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func followUntilLinked(t *testing.T, replica harness.Conn, primary *harness.Server) {
	t.Helper()
	replica.Call("REPLICAOF", "127.0.0.1", strconv.Itoa(primary.Port))
	eventually(t, "the link is up", func() bool { return replica.Call("INFO", "replication").InfoField("master_link_status") == "up" })
}

func TestAChangeOfRoleVoidsLeases(t *testing.T) {
	server, conn := startOne(t, "")
	primary := harness.StartKermes(t, harness.Poller)
	token := takeLease(t, conn, "k")
	waiter := waitFor(t, server, conn, "k")
	// In one write, so that no snapshot arrives and flushes the lease.
	conn.Write("REPLICAOF 127.0.0.1 " + strconv.Itoa(primary.Port) + "\r\nREPLICAOF NO ONE\r\n")
	require.NoError(t, conn.Read().Err())
	require.NoError(t, conn.Read().Err())
	assert.False(t, fills(conn, "k", token))
	assert.ErrorContains(t, waiter.Read().Err(), "UNBLOCKED")
	assert.True(t, fills(conn, "k", takeLease(t, conn, "k")))
}

func TestAReplicaServesHitsAndGrantsNoLease(t *testing.T) {
	server, conn := startOne(t, "--repl-diskless-sync-delay 0 --ttl-jitter * 50")
	replica := harness.StartKermes(t, harness.Poller, "--ttl-jitter", "*", "50").Connect(t)
	followUntilLinked(t, replica, server)
	conn.Call("LEASE.SET", "k", takeLease(t, conn, "k"), "v", "EX", "1000")
	conn.Call("EVAL", "for i = 1, 20000 do redis.call('set', 'key:' .. i, i) end", "0")
	conn.Call("WAIT", "1", "0")
	replica.Call("CLIENT", "PAUSE", "1000000", "WRITE")
	conn.Call("DELMATCH", "key:7")
	assert.Zero(t, conn.Call("WAIT", "1", "20").Int, "WAIT covers what a DELMATCH did in the background")
	replica.Call("CLIENT", "UNPAUSE")
	conn.Call("DELMATCH", "key:*")
	require.EqualValues(t, 1, conn.Call("WAIT", "1", "0").Int)
	assert.EqualValues(t, 1, replica.Call("DBSIZE").Int)
	assert.Equal(t, conn.Call("PEXPIRETIME", "k").Int, replica.Call("PEXPIRETIME", "k").Int)

	assert.ErrorContains(t, replica.Do("DELMATCH", "*").Err(), "READONLY")
	for _, readOnly := range []string{"yes", "no"} {
		replica.Call("CONFIG", "SET", "replica-read-only", readOnly)
		assert.Equal(t, []string{"hit", "v"}, replica.Call("LEASE.GET", "k", "5", "EARLY", surelyEarly).Strings())
		assert.ErrorContains(t, replica.Do("LEASE.GET", "missing", "5", "BLOCK", "0").Err(), "READONLY")
	}
}

func TestDelMatchStopsWhenItsServerBecomesAReplica(t *testing.T) {
	server, conn := startOne(t, "--replica-read-only no")
	primary, caller := harness.StartKermes(t, harness.Poller, "--repl-diskless-sync-delay", "0"), server.Connect(t)
	primary.Connect(t).Call("DEBUG", "POPULATE", "1000")
	stallPurge(t, server, conn, caller)
	followUntilLinked(t, conn, primary)
	conn.Call("CLIENT", "UNPAUSE")
	assert.Regexp(t, `^READONLY .* stopped after \d+ keys`, caller.Read().Text)
	assert.EqualValues(t, 1000, conn.Call("DBSIZE").Int)
}

func TestASlotMoveVoidsItsLeases(t *testing.T) {
	server, source := startOne(t, harness.ClusterNode)
	other := harness.StartKermes(t, harness.Poller, harness.ClusterNode)
	require.NoError(t, harness.FormCluster(server, other))
	target := other.Connect(t)
	const moving, staying, elsewhere = "b", "c", "a"
	slot := source.Call("CLUSTER", "KEYSLOT", moving).String()
	sourceID, targetID := source.Call("CLUSTER", "MYID").Text, target.Call("CLUSTER", "MYID").Text
	beginMove := func() {
		target.Call("CLUSTER", "SETSLOT", slot, "IMPORTING", sourceID)
		source.Call("CLUSTER", "SETSLOT", slot, "MIGRATING", targetID)
	}
	assert.ErrorContains(t, source.Do("LEASE.GET", elsewhere, "5").Err(), "MOVED")

	// The DEL of the missing key goes to the target, and then the move is called off.
	token, kept := takeLease(t, source, moving), takeLease(t, source, staying)
	waiter := waitFor(t, server, source, moving)
	beginMove()
	assert.ErrorContains(t, waiter.Read().Err(), "ASK")
	assert.ErrorContains(t, source.Do("DEL", moving).Err(), "ASK")
	source.Call("CLUSTER", "SETSLOT", slot, "STABLE")
	target.Call("CLUSTER", "SETSLOT", slot, "STABLE")
	assert.False(t, fills(source, moving, token))

	token = takeLease(t, source, moving)
	beginMove()
	target.Call("ASKING")
	takeLease(t, target, moving)
	target.Call("CLUSTER", "SETSLOT", slot, "NODE", targetID)
	source.Call("CLUSTER", "SETSLOT", slot, "NODE", targetID)
	assert.False(t, fills(target, moving, token))
	assert.True(t, fills(target, moving, takeLease(t, target, moving)))
	assert.True(t, fills(source, staying, kept))

	callAll(source, "SET {c}1 v", "SET {c}2 v", "SET {f}1 v")
	assert.EqualValues(t, 2, source.Call("DELMATCH", "{c}*").Int)
	assert.EqualValues(t, 2, source.Call("DELMATCH", "*").Int)
}
