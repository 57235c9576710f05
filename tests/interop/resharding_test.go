//go:build interop

package interop

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

// startNodes starts a Kermes node for each k, and a Redis node for each r.
func startNodes(t *testing.T, kinds string) (nodes []*harness.Server) {
	args := []string{harness.ClusterNode, "--cluster-ping-interval", "100", "--repl-diskless-sync-delay", "0"}
	for _, kind := range kinds {
		if kind == 'k' {
			nodes = append(nodes, harness.StartKermes(t, harness.Poller, args...))
		} else {
			nodes = append(nodes, harness.StartPeer(t, harness.Redis, args...))
		}
	}
	return nodes
}

func manage(t *testing.T, args ...string) string {
	t.Helper()
	output, err := harness.ManageCluster(args...)
	require.NoError(t, err)
	return output
}

func idOf(t *testing.T, node *harness.Server) string {
	return node.Connect(t).Call("CLUSTER", "MYID").Text
}

// follower is the least of cluster clients: it starts at the node that answered last, and follows MOVED.
type follower struct {
	clients map[string]*harness.Client
	addr    string
}

func newFollower(t *testing.T, first *harness.Server) *follower {
	f := &follower{map[string]*harness.Client{}, first.Addr()}
	t.Cleanup(func() {
		for _, c := range f.clients {
			c.Close()
		}
	})
	return f
}

func (f *follower) call(args ...string) (reply harness.Reply, err error) {
	for deadline := time.Now().Add(harness.Patience); ; {
		if f.clients[f.addr] == nil {
			c, err := harness.Dial("tcp", f.addr)
			if err != nil {
				return reply, err
			}
			f.clients[f.addr] = c
		}
		reply, err = f.clients[f.addr].Call(args...)
		if err == nil || !strings.Contains(err.Error(), "MOVED") || time.Now().After(deadline) {
			return reply, err
		}
		f.addr = err.Error()[strings.LastIndexByte(err.Error(), ' ')+1:]
	}
}

// writeOf is a command that has the same effect on any server. Its key is the second word.
func writeOf(i int) []string {
	return harness.Split(fmt.Sprintf([]string{
		"SET string:%d %d PXAT 4000000000000", "RPUSH list:%d %d", "HSET hash:%d field%d v", "SADD set:%d %d",
		"ZADD zset:%d 1.5 %d", "XADD stream:%d 1-%d f v", "HSETEX timed:%d PXAT 4000000000000 FIELDS 1 f%d v", "INCRBY counter:%d %d",
	}[i%8], i/8%500, i+1))
}

func TestRedisCLIManagesClusters(t *testing.T) {
	const writes, keys, moved = 8000, 4000, 50
	for name, kinds := range map[string]string{"kermes": "kkkkkkk", "kermes joins": "rkrkrrk", "redis joins": "krkrkkr"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := startNodes(t, kinds)
			first, second, added, founders := nodes[0], nodes[1], nodes[6], nodes[:6]
			create := []string{"create"}
			for _, node := range founders {
				create = append(create, node.Addr())
			}
			manage(t, append(create, "--cluster-replicas", "1")...)
			require.NoError(t, harness.AwaitCluster(founders...))
			client, model := newFollower(t, first), harness.StartPeer(t, harness.Redis).Connect(t)
			for i := range writes {
				_, err := client.call(writeOf(i)...)
				require.NoError(t, err)
				model.Call(writeOf(i)...)
			}
			check := func(members []*harness.Server) {
				t.Helper()
				require.NoError(t, harness.AwaitCluster(members...))
				output := manage(t, "check", first.Addr())
				require.Contains(t, output, fmt.Sprint(keys, " keys in"))
				require.Contains(t, output, "All 16384 slots covered")
			}
			check(founders)

			manage(t, "add-node", added.Addr(), first.Addr())
			check(nodes)
			require.NoError(t, harness.Reshard(first, added, moved))
			check(nodes)
			require.NoError(t, harness.Reshard(second, added, moved))
			check(nodes)
			require.Positive(t, added.Connect(t).Call("DBSIZE").Int)

			// A migration that stops after one key, as when its tool is killed.
			source, target := first.Connect(t), second.Connect(t)
			key := source.Call("RANDOMKEY").Text
			open := strconv.Itoa(slot.Of([]byte(key)))
			target.Call("CLUSTER", "SETSLOT", open, "IMPORTING", idOf(t, first))
			source.Call("CLUSTER", "SETSLOT", open, "MIGRATING", idOf(t, second))
			source.Call("MIGRATE", "127.0.0.1", strconv.Itoa(second.Port), key, "0", "30000")
			_, err := harness.ManageCluster("check", first.Addr())
			require.ErrorContains(t, err, "The following slots are open")
			manage(t, "fix", first.Addr())
			check(nodes)

			manage(t, "rebalance", first.Addr(), "--cluster-weight", idOf(t, added)+"=0")
			check(nodes)
			manage(t, "del-node", first.Addr(), idOf(t, added))
			check(founders)

			for _, key := range model.Call("KEYS", "*").Strings() {
				read, err := equal.ReadValue(model.Call("TYPE", key).Text, key)
				require.NoError(t, err)
				if read[0] == "XINFO" { // That has figures of the layout too.
					read = []string{"XRANGE", key, "-", "+"}
				}
				value, valueErr := client.call(read...)
				deadline, err := client.call("PEXPIRETIME", key)
				require.NoError(t, errors.Join(valueErr, err))
				require.Equal(t, model.Call(read...).Sorted(1).String(), value.Sorted(1).String(), key)
				// MIGRATE sends the time that is left, so a deadline moves by as long as that took.
				require.InDelta(t, model.Call("PEXPIRETIME", key).Int, deadline.Int, float64(harness.Patience.Milliseconds()), key)
			}
		})
	}
}

func TestRedisClusterIsReplacedNodeByNode(t *testing.T) {
	t.Parallel()
	old, replacements := startNodes(t, "rrr"), startNodes(t, "kkk")
	require.NoError(t, harness.FormCluster(old...))
	// Each shard's writes also go to a server outside the cluster, which says what the shard must hold.
	var models []*harness.Server
	var modelConns []harness.Conn
	for range old {
		model := harness.StartPeer(t, harness.Redis, "--databases", "1")
		models, modelConns = append(models, model), append(modelConns, model.Connect(t))
	}
	client, written := newFollower(t, old[0]), 0
	write := func() {
		command := writeOf(written)
		_, err := client.call(command...)
		require.NoError(t, err)
		modelConns[((slot.Of([]byte(command[1]))+1)*len(old)-1)/slot.Count].Call(command...)
		written++
	}
	whileWriting := func(step func() error) {
		t.Helper()
		done := make(chan error, 1)
		go func() { done <- step() }()
		for ; len(done) == 0; time.Sleep(200 * time.Microsecond) {
			write()
		}
		require.NoError(t, <-done)
	}
	for range 5000 {
		write()
	}

	members := slices.Clone(old)
	for i, replacement := range replacements {
		retired := idOf(t, old[i])
		whileWriting(func() error {
			_, err := harness.ManageCluster("add-node", replacement.Addr(), old[i].Addr(), "--cluster-slave", "--cluster-master-id", retired)
			return err
		})
		whileWriting(func() error { return replacement.AwaitInfo("master_link_status", "up") })
		whileWriting(func() error { return harness.AwaitCluster(append(members, replacement)...) })
		replacement.Connect(t).Call("CLUSTER", "FAILOVER")
		whileWriting(func() error { return old[i].AwaitInfo("role", "slave") })
		whileWriting(func() error { return harness.AwaitCluster(append(members, replacement)...) })
		members[i], client.addr = replacement, replacement.Addr()
		whileWriting(func() error {
			_, err := harness.ManageCluster("del-node", replacement.Addr(), retired)
			return err
		})
	}
	require.NoError(t, harness.AwaitCluster(replacements...))
	for i, replacement := range replacements {
		assert.NoError(t, equal.Data(replacement, models[i], 0))
	}
}

func TestRedisBenchmarkRunsOnACluster(t *testing.T) {
	t.Parallel()
	nodes := startNodes(t, "kkk")
	require.NoError(t, harness.FormCluster(nodes...))
	program, err := harness.Redis.Program("benchmark")
	require.NoError(t, err)
	output, err := exec.CommandContext(t.Context(), program, "--cluster", "-p", strconv.Itoa(nodes[0].Port), "-n", "1000", "-r", "1000", "-q").CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Regexp(t, `MSET \(10 keys\): [\d.]+ requests per second`, string(output))
	assert.NotRegexp(t, "(?i)error|warning", string(output))
	for _, node := range nodes {
		assert.Positive(t, node.Connect(t).Call("DBSIZE").Int)
	}
}

func TestDumpsPassBetweenClustersAndStandaloneServers(t *testing.T) {
	t.Parallel()
	alone := []string{"--databases", "1"}
	node := []string{harness.ClusterNode}
	kermes := func(args ...string) *harness.Server { return harness.StartKermes(t, harness.Poller, args...) }
	redis := func(args ...string) *harness.Server { return harness.StartPeer(t, harness.Redis, args...) }
	original := redis(alone...)
	conn := original.Connect(t)
	for i := range 8000 {
		conn.Call(writeOf(i)...)
	}
	last := original
	for _, next := range []struct {
		start func(...string) *harness.Server
		args  []string
	}{{kermes, node}, {redis, node}, {kermes, node}, {kermes, alone}, {redis, node}, {kermes, alone}, {kermes, node}, {redis, alone}} {
		last.Connect(t).Call("SAVE")
		dump, err := os.ReadFile(filepath.Join(last.Dir, "dump.rdb"))
		require.NoError(t, err)
		last = next.start(next.args...)
		if last.BusPort != 0 {
			require.NoError(t, harness.FormCluster(last))
		}
		require.NoError(t, os.WriteFile(filepath.Join(last.Dir, "dump.rdb"), dump, 0o600))
		last.Connect(t).Call("DEBUG", "RELOAD", "NOSAVE")
		require.NoError(t, equal.Data(original, last, 0))
	}
}
