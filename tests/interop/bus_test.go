//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func startBusNode(t *testing.T, kind harness.Peer, flags ...string) *harness.Server {
	flags = slices.Concat([]string{harness.ClusterNode, "--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"}, flags)
	if kind == ownKind {
		return harness.StartKermes(t, harness.Poller, flags...)
	}
	return harness.StartPeer(t, kind, flags...)
}

func addReplica(t *testing.T, nodes []*harness.Server, replica *harness.Server) []*harness.Server {
	for _, node := range nodes {
		require.NoError(t, replica.Meet(node))
	}
	nodes = append(nodes, replica)
	require.NoError(t, harness.AwaitCluster(nodes...))
	require.NoError(t, replica.Replicate(nodes[0]))
	require.NoError(t, harness.AwaitCluster(nodes...))
	return nodes
}

func awaitText(t *testing.T, s *harness.Server, line, part string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		reply, err := s.Ask(harness.Split(line)...)
		assert.Contains(t, fmt.Sprint(reply, err), part)
	}, harness.Patience, 20*time.Millisecond)
}

// publishUntilHeard repeats itself, since the bus drops a message while a link is being made anew.
func publishUntilHeard(t *testing.T, publisher *harness.Server, subscriber harness.Conn, name string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			_, _ = publisher.Ask(name, "b", name) // The subscriber's wait fails if none arrives.
		}
	}()
	for subscriber.Read().Strings()[2] != name {
		continue
	}
}

// TestFailoverInMixedClusters has each kind vote for the other, hand over to it, and succeed it.
func TestFailoverInMixedClusters(t *testing.T) {
	for _, peer := range []harness.Peer{harness.Redis, harness.Redis70, harness.Valkey} {
		for _, kinds := range [][2]harness.Peer{{ownKind, peer}, {peer, ownKind}} {
			t.Run(fmt.Sprintf("%s joins %s", kinds[1], kinds[0]), func(t *testing.T) {
				t.Parallel()
				start := func(kind harness.Peer) *harness.Server {
					return startBusNode(t, kind, "--cluster-node-timeout", "2000", "--cluster-announce-hostname", string(kind))
				}
				nodes := []*harness.Server{start(kinds[0]), start(kinds[0]), start(kinds[1])}
				require.NoError(t, harness.FormCluster(nodes...))
				nodes[0].Connect(t).Call("SET", "b", "before")
				nodes = addReplica(t, nodes, start(kinds[1]))
				first, second := nodes[0], nodes[3]
				awaitText(t, first, "CLUSTER NODES", fmt.Sprintf("@%d,%s ", second.BusPort, kinds[1]))

				for _, pair := range [][2]*harness.Server{{first, second}, {second, first}} {
					subscriber := pair[1].Connect(t)
					subscriber.Call("SSUBSCRIBE", "b")
					subscriber.Call("SUBSCRIBE", "b")
					for _, name := range []string{"PUBLISH", "SPUBLISH"} {
						if name == "PUBLISH" || pair[0] == first {
							publishUntilHeard(t, pair[0], subscriber, name)
						}
					}
				}

				second.Connect(t).Call("CLUSTER", "FAILOVER")
				awaitText(t, second, "GET b", "before")
				require.NoError(t, first.AwaitInfo("master_link_status", "up"))
				require.NoError(t, harness.AwaitCluster(nodes...))
				writer := second.Connect(t)
				writer.Call("SET", "b", "after")
				writer.Call("WAIT", "1", "0")
				id := writer.Call("CLUSTER", "MYID").Text
				writer.Send("SHUTDOWN", "NOSAVE", "NOW")
				awaitText(t, first, "GET b", "after")
				require.NoError(t, harness.AwaitCluster(nodes[:3]...))

				if peer != harness.Redis70 { // It neither passes bans on nor hears of them.
					first.Connect(t).Call("CLUSTER", "FORGET", id)
					awaitText(t, nodes[2], "CLUSTER INFO", "cluster_known_nodes:3")
				}
			})
		}
	}
}

func TestAReplicaFollowsAPeerThatMovesSlots(t *testing.T) {
	for peer, moves := range map[harness.Peer][]string{
		harness.Redis:  {"CLUSTER MIGRATION IMPORT 15000 16000"},
		harness.Valkey: {"CLUSTER SETSLOT 15000 IMPORTING $other", "CLUSTER SETSLOT 15000 NODE $own"},
	} {
		t.Run(string(peer), func(t *testing.T) {
			t.Parallel()
			nodes := []*harness.Server{startBusNode(t, peer), startBusNode(t, peer)}
			require.NoError(t, harness.FormCluster(nodes...))
			primary, other := nodes[0].Connect(t), nodes[1].Connect(t)
			replica := addReplica(t, nodes, startBusNode(t, ownKind))[2]
			ids := strings.NewReplacer("$own", primary.Call("CLUSTER", "MYID").Text, "$other", other.Call("CLUSTER", "MYID").Text)
			for _, line := range moves {
				primary.Call(strings.Fields(ids.Replace(line))...)
			}
			awaitText(t, replica, "CLUSTER NODES", "0-8191 15000")
			primary.Call("SET", "b", "1")
			awaitText(t, replica, "KEYS *", `"b"`)
			assert.NotContains(t, replica.Log(), "CRITICAL")
		})
	}
}

func TestEachServerStartsFromTheOthersNodesFile(t *testing.T) {
	for _, kinds := range [][2]harness.Peer{{ownKind, harness.Redis}, {harness.Redis, ownKind}, {harness.Valkey, ownKind}} {
		t.Run(fmt.Sprintf("%s after %s", kinds[1], kinds[0]), func(t *testing.T) {
			t.Parallel()
			flags := []string{"--cluster-announce-hostname", "a.example", "--cluster-announce-human-nodename", "a"}
			nodes := []*harness.Server{startBusNode(t, kinds[0], flags...), startBusNode(t, kinds[0], flags...)}
			require.NoError(t, harness.FormCluster(nodes...))
			nodes = addReplica(t, nodes, startBusNode(t, kinds[0]))
			old, otherID := nodes[1].Connect(t), nodes[0].Connect(t).Call("CLUSTER", "MYID").Text
			old.Call("CLUSTER", "SETSLOT", "1", "IMPORTING", otherID)
			old.Call("CLUSTER", "SAVECONFIG")
			shard := old.Call("CLUSTER", "MYSHARDID").Text
			text, err := os.ReadFile(nodes[1].Dir + "/nodes.conf")
			require.NoError(t, err)
			require.Equal(t, harness.Closed, old.Do("SHUTDOWN", "NOSAVE", "NOW").Kind)

			path := t.TempDir() + "/nodes.conf"
			require.NoError(t, os.WriteFile(path, text, 0o600))
			nodes[1] = startBusNode(t, kinds[1], "--cluster-config-file", path)
			require.NoError(t, harness.AwaitCluster(nodes...))
			awaitText(t, nodes[1], "CLUSTER NODES", " 8192-16383 [1-<-"+otherID+"]")
			awaitText(t, nodes[1], "CLUSTER MYSHARDID", shard)
			awaitText(t, nodes[0], "GET a", "MOVED 15495 "+nodes[1].Addr())
		})
	}
}

// clusterScript has the number of a node and a command on each line. Nodes 0 and 1 are primaries, and 2 replicates 0.
const clusterScript = `0 CLUSTER SLOTS; 1 CLUSTER REPLICAS $0; 0 CLUSTER SLAVES $1; 0 CLUSTER REPLICAS $2; 0 CLUSTER REPLICAS x; 2 CLUSTER MYID
0 CONFIG SET cluster-preferred-endpoint-type hostname; 0 CLUSTER SLOTS; 0 GET a
0 CONFIG SET cluster-preferred-endpoint-type unknown-endpoint; 0 CLUSTER SLOTS; 0 GET a; 0 CLUSTER NODES
0 CLUSTER MEET 127.0.0.1 x; 0 CLUSTER MEET 127.0.0.1 1 x; 0 CLUSTER MEET 127.0.0.1 0; 0 CLUSTER MEET 127.0.0.1 60000
0 CLUSTER MEET not-an-ip 1; 0 CLUSTER MEET 127.0.0.1 1 2 3
0 CLUSTER ADDSLOTS 1 x; 0 CLUSTER ADDSLOTS 1; 0 CLUSTER ADDSLOTSRANGE 1 2 x y; 0 CLUSTER ADDSLOTSRANGE 1 2 3; 0 CLUSTER ADDSLOTSRANGE 2 1
0 CLUSTER DELSLOTS 1 1; 0 CLUSTER DELSLOTS 16384; 0 CLUSTER DELSLOTSRANGE 1 5 5 6; 0 CLUSTER DELSLOTSRANGE -1 5
0 CLUSTER SETSLOT x STABLE; 0 CLUSTER SETSLOT 1 x; 0 CLUSTER SETSLOT 1 STABLE x; 2 CLUSTER SETSLOT x STABLE; 0 CLUSTER SETSLOT 1 NODE
0 CLUSTER SETSLOT 1 IMPORTING x; 1 CLUSTER SETSLOT 1 MIGRATING x; 0 CLUSTER SETSLOT 1 MIGRATING x; 1 CLUSTER SETSLOT 1 IMPORTING x
0 CLUSTER SETSLOT 1 NODE x; 0 CLUSTER SETSLOT 1 NODE $2; 0 CLUSTER SETSLOT 1 MIGRATING $2; 0 CLUSTER SETSLOT 3300 NODE $1
0 CLUSTER SETSLOT 1 MIGRATING $1; 0 CLUSTER SETSLOT 9000 IMPORTING $1; 0 CLUSTER NODES; 0 CLUSTER SETSLOT 1 STABLE; 0 CLUSTER NODES
0 CLUSTER FLUSHSLOTS; 0 CLUSTER RESET; 0 CLUSTER RESET x; 0 CLUSTER RESET HARD x; 0 CLUSTER SAVECONFIG
0 CLUSTER FORGET $0; 2 CLUSTER FORGET $0; 0 CLUSTER FORGET x; 0 CLUSTER COUNT-FAILURE-REPORTS $1; 0 CLUSTER COUNT-FAILURE-REPORTS x
0 CLUSTER REPLICATE $0; 0 CLUSTER REPLICATE $2; 0 CLUSTER REPLICATE $1; 0 CLUSTER REPLICATE x; 2 CLUSTER REPLICATE $0
0 CLUSTER FAILOVER; 2 CLUSTER FAILOVER x; 2 CLUSTER FAILOVER FORCE x; 0 FAILOVER; 2 REPLICAOF NO ONE
0 CLUSTER SET-CONFIG-EPOCH x; 0 CLUSTER SET-CONFIG-EPOCH -1; 0 CLUSTER SET-CONFIG-EPOCH 9; 0 CLUSTER BUMPEPOCH; 0 CLUSTER BUMPEPOCH
0 DEBUG CLUSTERLINK KILL TO x; 0 DEBUG CLUSTERLINK x TO $1; 0 DEBUG DROP-CLUSTER-PACKET-FILTER x; 0 CLUSTER x; 0 INFO cluster
1 CLUSTER FORGET $2; 1 CLUSTER FORGET $2; 1 CLUSTER RESET; 1 CLUSTER SET-CONFIG-EPOCH 9; 1 CLUSTER NODES; 1 CLUSTER SLOTS
1 CLUSTER ADDSLOTSRANGE 1 5 9 9; 1 CLUSTER DELSLOTS 3; 1 CLUSTER DELSLOTS 3; 1 CLUSTER SHARDS; 1 CLUSTER FLUSHSLOTS; 1 CLUSTER SHARDS
1 CLUSTER LINKS`

// playClusterScript returns the replies, without what differs from run to run.
func playClusterScript(t *testing.T, kind harness.Peer, protocol string) (replies []string) {
	nodes := []*harness.Server{startBusNode(t, kind, "--cluster-announce-hostname", "zero"), startBusNode(t, kind)}
	require.NoError(t, harness.FormCluster(nodes...))
	nodes = addReplica(t, nodes, startBusNode(t, kind, "--cluster-node-timeout", "2000"))
	nodes[0].Connect(t).Call("SET", "b", "1")
	awaitText(t, nodes[0], "CLUSTER SLOTS", strconv.Itoa(nodes[2].Port))
	var conns []harness.Conn
	var toReal, toNeutral []string
	for i, node := range nodes {
		conns = append(conns, node.Connect(t))
		conns[i].Call("HELLO", protocol)
		id, name := conns[i].Call("CLUSTER", "MYID").Text, fmt.Sprint("$", i)
		toReal = append(toReal, name, id)
		toNeutral = append(toNeutral, id, name, strconv.Itoa(node.Port), name+"port", strconv.Itoa(node.BusPort), name+"bus")
	}
	times := regexp.MustCompile(`(- |\$\d )\d+ \d+ `)
	for _, line := range strings.FieldsFunc(clusterScript, func(r rune) bool { return r == ';' || r == '\n' }) {
		args := strings.Fields(strings.NewReplacer(toReal...).Replace(line))
		reply := conns[args[0][0]-'0'].Do(args[1:]...)
		lines := strings.Split(strings.NewReplacer(toNeutral...).Replace(strings.Replace(reply.Text, "txt:", "txt:\n", 1)), "\n")
		slices.Sort(lines)
		reply.Text = strings.Join(lines, "\n")
		replies = append(replies, line+": "+times.ReplaceAllString(strings.NewReplacer(toNeutral...).Replace(reply.String()), "$1"))
	}
	return replies
}

func TestClusterCommandsReplyAsInRedis(t *testing.T) {
	for _, protocol := range []string{"2", "3"} {
		t.Run("RESP"+protocol, func(t *testing.T) {
			t.Parallel()
			want, got := playClusterScript(t, harness.Redis, protocol), playClusterScript(t, ownKind, protocol)
			for i := range want {
				assert.Equal(t, want[i], got[i])
			}
		})
	}
}
