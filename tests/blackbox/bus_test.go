package blackbox

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/disk/disktest"
	"github.com/kermes-db/kermes/replication/cluster/wire"
	"github.com/kermes-db/kermes/server/certificates/certtest"
	"github.com/kermes-db/kermes/tests/harness"
)

func startBusNode(t *testing.T, flags ...string) *harness.Server {
	return harness.StartKermes(t, harness.Poller, slices.Concat([]string{harness.ClusterNode, "--repl-diskless-sync-delay", "0"}, flags)...)
}

// startShards returns the primaries, and then a replica of the first, which has the key "b".
func startShards(t *testing.T, primaries int, flags ...string) (nodes []*harness.Server) {
	for range primaries + 1 {
		nodes = append(nodes, startBusNode(t, flags...))
	}
	require.NoError(t, harness.FormCluster(nodes[:primaries]...))
	for _, primary := range nodes[:primaries] {
		require.NoError(t, nodes[primaries].Meet(primary))
	}
	require.NoError(t, harness.AwaitCluster(nodes...))
	require.NoError(t, nodes[primaries].Replicate(nodes[0]))
	require.NoError(t, harness.AwaitCluster(nodes...))
	return nodes
}

func busAddr(s *harness.Server) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.BusPort)) }

func awaitReply(t *testing.T, conn harness.Conn, line, part string) {
	t.Helper()
	eventually(t, line+" has "+part, func() bool { return strings.Contains(conn.Do(harness.Split(line)...).String(), part) })
}

func TestMessagesReachSubscribersOnOtherNodesOnceAndInOrder(t *testing.T) {
	t.Parallel()
	nodes := startShards(t, 2)
	publisher, far, replica := nodes[0].Connect(t), nodes[1].Connect(t), nodes[2].Connect(t)
	awaitInfo(t, publisher, "cluster_connections", 4)
	far.Call("PSUBSCRIBE", "b*")
	replica.Call("SUBSCRIBE", "b")
	replica.Call("SSUBSCRIBE", "b")
	payloads := []string{"", "\r\n\x00", filler(wire.ControlBytesMax + 1)}
	for i := range 500 {
		payloads = append(payloads, filler(i*7))
	}
	for _, payload := range payloads {
		publisher.Call("PUBLISH", "b", payload)
		publisher.Call("SPUBLISH", "b", payload)
	}
	for _, payload := range payloads {
		require.True(t, slices.Equal([]string{"pmessage", "b*", "b", payload}, far.Read().Strings()))
		require.True(t, slices.Equal([]string{"message", "b", payload}, replica.Read().Strings()))
		require.True(t, slices.Equal([]string{"smessage", "b", payload}, replica.Read().Strings()))
	}
	watcher := nodes[1].Connect(t)
	assert.NotContains(t, watcher.Call("CLUSTER", "INFO").Text, "publishshard")
	eventually(t, "the buffers have shrunk", func() bool { return infoInt(t, watcher, "mem_cluster_links") < 1<<20 })
}

func TestAReplicaTakesOverFromAStoppedPrimary(t *testing.T) {
	t.Parallel()
	nodes := startShards(t, 3)
	primary, witness, replica := nodes[0].Connect(t), nodes[1].Connect(t), nodes[3].Connect(t)
	primary.Call("SET", "b", "kept")
	primary.Call("WAIT", "1", "0")
	for _, node := range nodes[1:] {
		node.Connect(t).Call("CONFIG", "SET", "cluster-node-timeout", "1000")
	}
	primary.Send("SHUTDOWN", "NOSAVE", "NOW")
	awaitReply(t, replica, "GET b", "kept")
	awaitReply(t, witness, "GET b", "MOVED 3300 "+nodes[3].Addr())
}

func TestAManualFailoverKeepsEveryAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	nodes := startShards(t, 1)
	primary, replica := nodes[0].Connect(t), nodes[1].Connect(t)
	var count int64
	reply := primary.Call("INCR", "b")
	for ; reply.Err() == nil; reply = primary.Do("INCR", "b") {
		// Again now and then, since a stalled machine may make one time out.
		if count = reply.Int; count%20000 == 100 {
			replica.Do("CLUSTER", "FAILOVER")
		}
	}
	assert.Equal(t, "MOVED 3300 "+nodes[1].Addr(), reply.Text)
	assert.Equal(t, count+1, replica.Call("INCR", "b").Int)
	require.NoError(t, nodes[0].AwaitInfo("master_link_status", "up"))
	assert.Equal(t, 1, infoInt(t, replica, "sync_partial_ok"))
}

func TestAReplicaRestartsAsOneAndCanBeReset(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/redis.conf", nil, 0o600))
	flags := []string{dir + "/redis.conf", harness.ClusterNode, "--dir", dir}
	primary := startBusNode(t)
	first, err := harness.Embed(nil, flags...)
	require.NoError(t, err)
	require.NoError(t, harness.FormCluster(primary))
	require.NoError(t, first.Meet(primary))
	require.NoError(t, harness.AwaitCluster(primary, first))
	require.NoError(t, first.Replicate(primary))
	primary.Connect(t).Call("SET", "b", "1")
	first.Connect(t).Call("CONFIG", "REWRITE")
	_, err = harness.Embed(nil, flags...)
	require.ErrorContains(t, err, "nodes.conf: it is in use by another server")
	require.NoError(t, first.Close())

	second := harness.StartKermes(t, harness.Poller, flags...)
	replica := second.Connect(t)
	awaitReply(t, replica, "DBSIZE", "1")
	awaitReply(t, primary.Connect(t), "CLUSTER NODES", second.Addr()+"@")
	assert.Equal(t, "ERR REPLICAOF not allowed in cluster mode.", replica.Do("REPLICAOF", "NO", "ONE").Text)
	replica.Call("CLUSTER", "RESET")
	assert.Equal(t, "master", replica.Call("INFO").InfoField("role"))
	assert.Zero(t, replica.Call("DBSIZE").Int)
}

func TestAnotherShardsDataDoesNotCountForAPrimaryWithoutAnAddress(t *testing.T) {
	t.Parallel()
	dir, ownID, lostID := t.TempDir(), strings.Repeat("a", 40), strings.Repeat("b", 40)
	file := ownID + " :0@0 myself,master - 0 0 0 connected\n" + lostID + " :0@0 master,noaddr - 0 0 0 disconnected\nvars currentEpoch 0\n"
	require.NoError(t, os.WriteFile(dir+"/nodes.conf", []byte(file), 0o600))
	primary, node := startBusNode(t), startBusNode(t, "--dir", dir)
	replica := node.Connect(t)
	require.NoError(t, harness.FormCluster(primary))
	require.NoError(t, node.Meet(primary))
	eventually(t, "they have met", func() bool { return node.Replicate(primary) == nil })
	primary.Connect(t).Call("SET", "b", "1")
	awaitReply(t, replica, "DBSIZE", "1")
	replica.Call("CLUSTER", "REPLICATE", lostID)
	assert.Contains(t, replica.Call("CLUSTER", "SHARDS").String(), `"replica", "replication-offset", 0,`)
}

func TestKeysOfALostSlotAreDropped(t *testing.T) {
	t.Parallel()
	nodes := startShards(t, 2)
	loser, winner := nodes[0].Connect(t), nodes[1].Connect(t)
	loser.Call("SET", "b", "lost")
	loser.Call("SET", "f", "kept")
	winner.Call("CLUSTER", "BUMPEPOCH")
	winner.Call("CLUSTER", "SETSLOT", "3300", "NODE", winner.Call("CLUSTER", "MYID").Text)
	awaitReply(t, loser, "GET b", "MOVED")
	replica := nodes[2].Connect(t)
	eventually(t, "one key is left", func() bool { return slices.Equal([]string{"f"}, replica.Call("KEYS", "*").Strings()) })
}

func startOnDisk(t *testing.T, files *disktest.Disk, dir string) harness.Conn {
	s, err := harness.Embed(files, harness.ClusterNode, "--dir", dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s.Connect(t)
}

func TestAnAcknowledgedChangeOfTheClusterSurvivesAPowerCut(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files, random := disktest.New(dir), rand.New(rand.NewPCG(1, 2))
	conn := startOnDisk(t, files, dir)
	for _, line := range []string{"MYID", "ADDSLOTS 1 2 9", "BUMPEPOCH", "DELSLOTS 2", "RESET HARD"} {
		conn.Call(harness.Split("CLUSTER " + line)...)
		revived := startOnDisk(t, files.CutPower(random), dir)
		withoutAddress := func(conn harness.Conn) []string {
			return slices.Delete(strings.Fields(conn.Call("CLUSTER", "NODES").Text), 1, 2)
		}
		assert.Equal(t, withoutAddress(conn), withoutAddress(revived), line)
	}
}

func TestANodeThatCannotSaveAPromiseServesNoKeysUntilItCan(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	files := disktest.New(dir)
	conn := startOnDisk(t, files, dir)
	files.Intercept(func(disktest.Op, string) error { return syscall.ENOSPC })
	assert.Equal(t, "ERR error saving the cluster node config: no space left on device", conn.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383").Text)
	assert.Contains(t, conn.Do("SET", "b", "1").Text, "CLUSTERDOWN")
	files.Intercept(nil)
	awaitReply(t, conn, "SET b 1", "OK")
}

func TestKeysFoundAtStartUpGetTheirSlots(t *testing.T) {
	t.Parallel()
	standalone := harness.StartKermes(t, harness.Poller)
	conn := standalone.Connect(t)
	conn.Call("SET", "b", "1")
	conn.Call("SAVE")
	assert.Contains(t, startBusNode(t, "--dir", standalone.Dir).Connect(t).Call("CLUSTER", "NODES").Text, " connected 3300\n")
}

func TestAClusterNodeRefusesToStartWith(t *testing.T) {
	t.Parallel()
	corrupt := t.TempDir() + "/nodes.conf"
	require.NoError(t, os.WriteFile(corrupt, []byte("\nport 6379\n"), 0o600))
	for flags, want := range map[string]string{
		"--cluster-config-file " + corrupt:     `nodes.conf is corrupt in line 2: "port" is not an ID`,
		"--cluster-config-file " + t.TempDir(): "it is not a regular file",
		"--cluster-config-file no/nodes.conf":  "no such file or directory",
		"--replicaof 127.0.0.1 " + freePort(t): "replicaof directive not allowed in cluster mode",
		"--cluster-port 0 --port 55536":        "must be 55535 or less",
		"--tls-cluster yes":                    "with tls-cluster a tls-port",
		"--bind ''":                            "No bind address is configured",
	} {
		_, err := harness.Embed(nil, append([]string{harness.ClusterNode}, harness.Split(flags)...)...)
		assert.ErrorContains(t, err, want, flags)
	}
}

// fakeNode speaks the bus's protocol by hand.
type fakeNode struct {
	net.Conn
	t *testing.T
}

func dialBus(t *testing.T, s *harness.Server) fakeNode {
	conn, err := net.Dial("tcp", busAddr(s))
	return newFakeNode(t, conn, err)
}

func newFakeNode(t *testing.T, conn net.Conn, err error) fakeNode {
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	t.Cleanup(func() { conn.Close() })
	return fakeNode{conn, t}
}

func fakeMessage(kind wire.Type) []byte {
	return (&wire.Message{Type: kind, Sender: wire.ID([]byte(filler(40))), Flags: wire.Primary, Channel: []byte("b")}).Append(nil)
}

func (f fakeNode) send(data []byte) {
	_, err := f.Write(data)
	require.NoError(f.t, err)
}

// receive returns the next message's type, or why there is none.
func (f fakeNode) receive() (wire.Type, error) {
	data := make([]byte, wire.PrefixBytes)
	if _, err := io.ReadFull(f, data); err != nil {
		require.NotErrorIs(f.t, err, os.ErrDeadlineExceeded)
		return 0, err
	}
	length, err := wire.Length(data)
	require.NoError(f.t, err)
	data = append(data, make([]byte, length-len(data))...)
	_, err = io.ReadFull(f, data[wire.PrefixBytes:])
	require.NoError(f.t, err)
	var m wire.Message
	require.NoError(f.t, m.Decode(data))
	return m.Type, nil
}

func (f fakeNode) expect(want wire.Type) {
	got, err := f.receive()
	require.NoError(f.t, err)
	require.Equal(f.t, want, got)
}

func TestBadBytesOnTheBusEndOnlyTheirLink(t *testing.T) {
	t.Parallel()
	node := startBusNode(t)
	subscriber, good := node.Connect(t), dialBus(t, node)
	subscriber.Call("SUBSCRIBE", "b")
	overcounted, huge := fakeMessage(wire.Ping), fakeMessage(wire.Publish)[:wire.PrefixBytes]
	overcounted[14] = 0xff
	binary.BigEndian.PutUint32(huge[4:], 1<<31)
	for _, data := range [][]byte{[]byte(command("PING", "the wrong port")), overcounted, huge} {
		bad := dialBus(t, node)
		bad.send(data)
		_, err := bad.receive()
		require.Error(t, err)
	}
	eventually(t, "it is logged", func() bool { return strings.Contains(node.Log(), "a message is malformed") })

	for _, b := range slices.Concat(fakeMessage(wire.TypeCount), fakeMessage(wire.Publish), fakeMessage(wire.Ping)) {
		good.send([]byte{b})
	}
	good.expect(wire.Pong)
	assert.Equal(t, "pong", subscriber.Call("PING").Strings()[0], "a stranger's publication was delivered")
}

func TestTheBusAnswersDuringALongScript(t *testing.T) {
	t.Parallel()
	node := startBusNode(t, "--busy-reply-threshold", "1")
	require.NoError(t, harness.FormCluster(node))
	other := node.Connect(t)
	node.Connect(t).Send("EVAL", "while true do end", "0")
	awaitReply(t, other, "PING", "BUSY")
	peer := dialBus(t, node)
	peer.send(fakeMessage(wire.Ping))
	peer.expect(wire.Pong)
	other.Call("SCRIPT", "KILL")
}

func TestAReplicaStaysOnTheBusWhileItLoads(t *testing.T) {
	t.Parallel()
	nodes := startShards(t, 1)
	primary, replica := nodes[0].Connect(t), nodes[1].Connect(t)
	replica.Call("CONFIG", "SET", "key-load-delay", "100000")
	primary.Call("DEBUG", "POPULATE", "10")
	primary.Call("DEBUG", "CHANGE-REPL-ID")
	primary.Call("CLIENT", "KILL", "TYPE", "replica")
	for _, loading := range []int{1, 0} {
		awaitInfo(t, replica, "loading", loading)
		peer := dialBus(t, nodes[1])
		peer.send(fakeMessage(wire.Ping))
		peer.expect(wire.Pong)
	}
}

// meetFakeNode returns a connection to a new node, and the link that it has dialled to a member.
func meetFakeNode(t *testing.T) (harness.Conn, fakeNode) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	conn := startBusNode(t, "--cluster-node-timeout", "600000").Connect(t)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	conn.Call("CLUSTER", "MEET", "127.0.0.1", port, port)
	accepted, err := listener.Accept()
	peer := newFakeNode(t, accepted, err)
	peer.expect(wire.Meet)
	peer.send(fakeMessage(wire.Pong))
	awaitReply(t, conn, "CLUSTER LINKS", filler(40))
	return conn, peer
}

func TestALinkThatIsNotReadIsClosedAtItsLimit(t *testing.T) {
	t.Parallel()
	conn, _ := meetFakeNode(t)
	conn.Call("CONFIG", "SET", "cluster-link-sendbuf-limit", "1mb")
	for range 32 {
		conn.Call("PUBLISH", "b", filler(1<<20))
	}
	eventually(t, "the link is closed", func() bool {
		return !strings.Contains(conn.Call("CLUSTER", "INFO").Text, "total_cluster_links_buffer_limit_exceeded:0")
	})
	eventually(t, "its memory is free", func() bool { return infoInt(t, conn, "mem_cluster_links") < 2<<20 })
}

func TestALinkThatTakesNothingIsClosedThoughItsNodeIsHeard(t *testing.T) {
	t.Parallel()
	conn, peer := meetFakeNode(t)
	for range 32 {
		conn.Call("PUBLISH", "b", filler(1<<20))
	}
	conn.Call("CONFIG", "SET", "cluster-node-timeout", "1000")
	eventually(t, "its memory is free", func() bool {
		_, _ = peer.Write(fakeMessage(wire.Pong)) // The link may have been closed already.
		return infoInt(t, conn, "mem_cluster_links") < 2<<20
	})
}

func TestStrangersShareOneBudgetOfMemory(t *testing.T) {
	t.Parallel()
	node := startBusNode(t)
	conn, modest := node.Connect(t), dialBus(t, node)
	unfinished := append(fakeMessage(wire.Ping), make([]byte, 3<<20)...)
	binary.BigEndian.PutUint32(unfinished[4:], wire.ControlBytesMax)
	const crowd = 24
	for range crowd {
		_, _ = dialBus(t, node).Write(unfinished) // The link may have been closed already.
	}
	eventually(t, "the largest are closed", func() bool {
		return infoInt(t, conn, "cluster_connections") < crowd/2 && infoInt(t, conn, "mem_cluster_links") <= 32<<20
	})
	modest.send(fakeMessage(wire.Ping))
	modest.expect(wire.Pong)
}

func TestABusWithTLSTakesOnlyNodesWithACertificate(t *testing.T) {
	t.Parallel()
	authority := certtest.NewAuthority()
	var nodes [2]*secured
	for i := range nodes {
		nodes[i] = startSecured(t, harness.Poller, authority, harness.ClusterNode, "--tls-auth-clients", "no")
		nodes[i].admin.Call("CONFIG", "SET", "tls-cluster", "yes", "tls-replication", "yes", "repl-diskless-sync-delay", "0")
	}
	primary, replica := nodes[0], nodes[1]
	require.NoError(t, harness.FormCluster(primary.Server))
	require.NoError(t, replica.Meet(primary.Server))
	require.NoError(t, harness.AwaitCluster(primary.Server, replica.Server))
	require.NoError(t, replica.Replicate(primary.Server))
	assert.Equal(t, primary.port, replica.admin.Call("INFO").InfoField("master_port"))
	assert.Contains(t, replica.admin.Call("CLUSTER", "NODES").Text, primary.Addr()+"@")
	overTLS := harness.ConnectTLS(t, "127.0.0.1:"+replica.port, authority.Client(nil))
	assert.Contains(t, overTLS.Call("CLUSTER", "NODES").Text, ":"+primary.port+"@")

	conn, err := tls.Dial("tcp", busAddr(primary.Server), authority.Client(nil))
	for _, stranger := range []fakeNode{newFakeNode(t, conn, err), dialBus(t, primary.Server)} {
		_, _ = stranger.Write(fakeMessage(wire.Ping)) // The link may have been closed already.
		_, err := stranger.receive()
		assert.Error(t, err)
	}
}
