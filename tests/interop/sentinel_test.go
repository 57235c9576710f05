//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// deployment is three nodes under three Sentinels.
type deployment struct {
	t         *testing.T
	nodes     []*harness.Server
	programs  map[*harness.Server]string
	sentinels []*harness.Server
}

// serverPrograms finds each product's server by the first letter of its name, or 7 for Redis 7.0.
func serverPrograms(t *testing.T) map[rune]string {
	programs := map[rune]string{'K': harness.BuildKermes(t)}
	for letter, peer := range map[rune]harness.Peer{'R': harness.Redis, 'V': harness.Valkey, '7': harness.Redis70} {
		program, err := peer.Program("server")
		require.NoError(t, err)
		programs[letter] = program
	}
	return programs
}

// deploy takes a letter for each node and each Sentinel. With onlyFirstLeads the other
// Sentinels have a quorum that is never reached, so they vote but do not stand.
func deploy(t *testing.T, programs map[rune]string, nodes, sentinels string, onlyFirstLeads bool) *deployment {
	d := &deployment{t: t, programs: map[*harness.Server]string{}}
	t.Cleanup(func() {
		for _, s := range slices.Concat(d.nodes, d.sentinels) {
			if t.Failed() {
				t.Log(s.Log())
			}
		}
	})
	for i, letter := range nodes {
		if i == 0 {
			d.startNode(programs[letter])
		} else {
			d.startNode(programs[letter], "--replicaof", "127.0.0.1", strconv.Itoa(d.nodes[0].Port))
		}
	}
	d.awaitFollowing(d.nodes[0])
	for i, letter := range sentinels {
		quorum := 3
		if onlyFirstLeads && i > 0 {
			quorum = 9
		}
		s := harness.StartProgram(t, programs[letter], harness.SentinelArgs(t, fmt.Sprintf("sentinel monitor m 127.0.0.1 %d %d", d.nodes[0].Port, quorum),
			"sentinel down-after-milliseconds m 2000", "sentinel failover-timeout m 4000")...)
		s.Connect(t).Call(strings.Fields("SENTINEL DEBUG info-period 300 ask-period 200 publish-period 300 tilt-trigger 60000")...)
		d.sentinels = append(d.sentinels, s)
	}
	for _, s := range d.sentinels {
		conn := s.Connect(t)
		d.await("everyone is discovered", func() bool {
			return strings.HasSuffix(conn.Call("INFO").InfoField("master0"), "slaves=2,sentinels=3")
		})
	}
	return d
}

func (d *deployment) startNode(program string, args ...string) {
	node := harness.StartProgram(d.t, program, append(args, "--repl-diskless-sync-delay", "0")...)
	d.nodes, d.programs[node] = append(d.nodes, node), program
}

func (d *deployment) await(what string, holds func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(2 * harness.Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(d.t, time.Now().Before(deadline), "timed out waiting until %s", what)
	}
}

func (d *deployment) awaitFollowing(primary *harness.Server) {
	for _, node := range d.nodes {
		d.await(node.Addr()+" follows "+primary.Addr(), func() bool {
			// On a new connection each time, since Sentinels drop the clients of a node that they reconfigure.
			info, err := node.Call("INFO", "replication")
			return node == primary || err == nil && info.InfoField("master_port") == strconv.Itoa(primary.Port) && info.InfoField("master_link_status") == "up"
		})
	}
}

// failOver kills the primary, and returns its successor once everyone agrees on it.
func (d *deployment) failOver(old *harness.Server) (primary *harness.Server) {
	require.NoError(d.t, old.Process.Kill())
	d.nodes = slices.DeleteFunc(d.nodes, func(node *harness.Server) bool { return node == old })
	for _, s := range d.sentinels {
		conn := s.Connect(d.t)
		d.await(s.Addr()+" names the new primary", func() bool {
			address := conn.PrimaryOf("m")
			at := slices.IndexFunc(d.nodes, func(node *harness.Server) bool { return node.Addr() == address })
			if primary == nil && at >= 0 {
				primary = d.nodes[at]
			}
			return at >= 0 && primary == d.nodes[at]
		})
	}
	d.awaitFollowing(primary)
	return primary
}

func TestSentinelsFailOver(t *testing.T) {
	programs := serverPrograms(t)
	for _, c := range []struct{ nodes, sentinels string }{
		{"RRR", "KRV"}, {"VVV", "K7K"}, {"777", "KKK"}, {"RRR", "RKK"}, {"VVV", "VKK"},
		{"KKK", "KKK"}, {"KKK", "RRR"}, {"KKK", "VVV"}, {"RKK", "KRK"},
	} {
		t.Run(fmt.Sprintf("nodes=%s,sentinels=%s", c.nodes, c.sentinels), func(t *testing.T) {
			t.Parallel()
			d := deploy(t, programs, c.nodes, c.sentinels, true)
			old := d.nodes[0]
			conn := old.Connect(t)
			conn.Call("SET", "k", "v")
			require.EqualValues(t, 2, conn.Call("WAIT", "2", "20000").Int)

			primary := d.failOver(old)
			assert.Contains(t, d.sentinels[0].Log(), "+elected-leader")
			d.startNode(d.programs[old], "--port", strconv.Itoa(old.Port))
			d.nodes[2].Port = old.Port // in place of the one that the harness chose
			d.awaitFollowing(primary)
			for _, node := range d.nodes {
				d.await(node.Addr()+" has the data", func() bool {
					value, err := node.Call("GET", "k")
					return err == nil && value.Text == "v"
				})
			}
		})
	}
}

func TestGoRedisRidesOutAFailoverUnderMixedSentinels(t *testing.T) {
	program := filepath.Join(t.TempDir(), "failover")
	output, err := exec.Command("go", "-C", "../apps/golang", "build", "-o", program, "./failover").CombinedOutput()
	require.NoError(t, err, "%s", output)
	d := deploy(t, serverPrograms(t), "KKK", "KRV", false)

	client := exec.CommandContext(t.Context(), program, "m", d.sentinels[0].Addr(), d.sentinels[1].Addr(), d.sentinels[2].Addr())
	var complaints strings.Builder
	client.Stderr = &complaints
	progress, err := client.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, client.Start())
	lines := bufio.NewScanner(progress)
	if lines.Scan() {
		primary := d.failOver(d.nodes[0])
		lines.Scan()
		assert.Equal(t, "served by "+primary.Connect(t).Call("INFO", "server").InfoField("run_id"), lines.Text())
	}
	require.NoError(t, client.Wait(), "%s", &complaints)
}

func TestSentinelsReadEachOthersFiles(t *testing.T) {
	programs := serverPrograms(t)
	// Valkey does not quote what it writes.
	for order, password := range map[string]string{"KRK": `a "b"`, "RKR": `a "b"`, "VKV": "plain"} {
		t.Run(order, func(t *testing.T) {
			args, id := harness.SentinelArgs(t), ""
			for i, letter := range order {
				s := harness.StartProgram(t, programs[letter], args...)
				conn := s.Connect(t)
				if i == 0 {
					id = conn.Call("SENTINEL", "MYID").Text
					for _, line := range []string{
						"SENTINEL MONITOR m 127.0.0.1 0 2",
						`SENTINEL SET m auth-pass secret failover-timeout 5 master-reboot-down-after-period 6 rename-command CONFIG other`,
						"SENTINEL CONFIG SET announce-ip 127.0.0.9 sentinel-pass " + strconv.Quote(password),
						"PUBLISH __sentinel__:hello 127.0.0.2,0," + strings.Repeat("a", 40) + ",3,m,127.0.0.3,0,3",
						"SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.3 0 4 a",
					} {
						conn.Call(harness.Split(line)...)
					}
				}
				assert.Equal(t, id, conn.Call("SENTINEL", "MYID").Text)
				assert.Equal(t, "name=m,status=ok,address=127.0.0.3:0,slaves=1,sentinels=2", conn.Call("INFO").InfoField("master0"))
				primary := conn.Call("SENTINEL", "MASTER", "m")
				assert.Equal(t, "3 5", primary.Field("config-epoch").Text+" "+primary.Field("failover-timeout").Text)
				assert.Equal(t, password, conn.Call("SENTINEL", "CONFIG", "GET", "sentinel-pass").Field("sentinel-pass").Text)
				assert.NotEqual(t, "b", conn.Call("SENTINEL", "IS-MASTER-DOWN-BY-ADDR", "127.0.0.3", "0", "4", "b").Items[1].Text)
				conn.Call("SENTINEL", "FLUSHCONFIG")
				conn.Send("SHUTDOWN")
				require.NoError(t, s.Wait())
			}
		})
	}
}

func TestSentinelsDescribeThingsAlike(t *testing.T) {
	d := deploy(t, serverPrograms(t), "RRR", "KRR", false)
	kermes, redis := d.sentinels[0].Connect(t), d.sentinels[1].Connect(t)
	assert.Equal(t, fieldNames(redis.Call("HELLO", "3")), fieldNames(kermes.Call("HELLO", "3")))
	for _, line := range []string{"SENTINEL MASTERS", "SENTINEL REPLICAS m", "SENTINEL SENTINELS m"} {
		theirs, ours := redis.Call(strings.Fields(line)...).Items[0], kermes.Call(strings.Fields(line)...).Items[0]
		assert.Equal(t, theirs.Kind, ours.Kind, line)
		assert.Equal(t, fieldNames(theirs), fieldNames(ours), line)
	}
	names := redis.Call("COMMAND", "LIST").Strings()
	assert.ElementsMatch(t, append(names, "quit"), kermes.Call("COMMAND", "LIST").Strings())
	for _, name := range names {
		assert.Equal(t, ownInfo(redis.Call("COMMAND", "INFO", name).Items[0]), ownInfo(kermes.Call("COMMAND", "INFO", name).Items[0]), name)
	}
}

func fieldNames(fields harness.Reply) (names []string) {
	for pair := range slices.Chunk(fields.Items, 2) {
		names = append(names, pair[0].Text)
	}
	return names
}
