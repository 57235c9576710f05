package blackbox

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server/certificates/certtest"
	"github.com/kermes-db/kermes/tests/harness"
)

// slotOfB is in the first half of the slots.
const slotOfB = "3300"

// startPrimaries returns a connection to each primary of a new cluster.
func startPrimaries(t *testing.T, count int, flags string) (nodes []*harness.Server, conns []harness.Conn) {
	t.Parallel()
	for range count {
		node := harness.StartKermes(t, harness.Poller, append(harness.Split(flags), harness.ClusterNode)...)
		nodes, conns = append(nodes, node), append(conns, node.Connect(t))
	}
	require.NoError(t, harness.FormCluster(nodes...))
	return nodes, conns
}

// takeSlotOfB has a node claim the slot without moving its keys, and waits until the old owner has heard.
func takeSlotOfB(t *testing.T, taker, owner harness.Conn) {
	taker.Call("CLUSTER", "SETSLOT", slotOfB, "IMPORTING", owner.Call("CLUSTER", "MYID").Text)
	taker.Call("CLUSTER", "SETSLOT", slotOfB, "NODE", taker.Call("CLUSTER", "MYID").Text)
	eventually(t, "the slot has moved", func() bool { return strings.HasPrefix(owner.Do("GET", "b").Text, "MOVED") })
}

func TestALostSlotIsDroppedWithEffectsButWithoutEvents(t *testing.T) {
	const keys = 20_000
	nodes, conns := startPrimaries(t, 2, "--lazyfree-lazy-server-del yes --notify-keyspace-events EA --appendonly yes")
	owner, listener := conns[0], nodes[0].Connect(t)
	setMany(t, owner, "{b}", keys, 8)
	owner.Call("SET", "c", "stays")
	listener.Call("PSUBSCRIBE", "*")
	effects := nodes[0].Connect(t)
	_, err := effects.Client.Sync()
	require.NoError(t, err)

	takeSlotOfB(t, conns[1], owner)
	for dropped := map[string]bool{}; len(dropped) < keys; {
		if effect := effects.Read().Strings(); !strings.EqualFold(effect[0], "select") && !strings.EqualFold(effect[0], "ping") {
			require.Equal(t, "UNLINK", effect[0])
			dropped[effect[1]] = true
		}
	}
	owner.Call("DEBUG", "LOADAOF")
	assert.Equal(t, []string{"c"}, owner.Call("KEYS", "*").Strings())
	assert.Equal(t, []string{"pong", ""}, listener.Call("PING").Strings())
}

func TestASlotThatComesBackHasNoneOfItsOldKeys(t *testing.T) {
	_, conns := startPrimaries(t, 2, "")
	owner, taker := conns[0], conns[1]
	setMany(t, owner, "{b}", 1000, 8)
	owner.Call("CLIENT", "PAUSE", "600000", "WRITE")
	takeSlotOfB(t, taker, owner)
	require.EqualValues(t, 1000, owner.Call("DBSIZE").Int, "nothing is deleted during a pause")
	takeSlotOfB(t, owner, taker)
	assert.Zero(t, owner.Call("DBSIZE").Int)
}

func TestAReplicaThatIsHandedTheShardHasNoKeysOfALostSlot(t *testing.T) {
	t.Parallel()
	nodes := startShards(t, 2)
	owner, replica := nodes[0].Connect(t), nodes[2].Connect(t)
	setMany(t, owner, "{b}", 1000, 8)
	owner.Call("CLIENT", "PAUSE", "600000", "WRITE") // It stands for a slot that takes long to drop.
	takeSlotOfB(t, nodes[1].Connect(t), owner)
	awaitReply(t, replica, "GET b", nodes[1].Addr())
	var asked time.Time
	eventually(t, "the replica has taken over", func() bool {
		if time.Since(asked) > 5*time.Second { // A stalled machine may make an attempt time out.
			replica.Do("CLUSTER", "FAILOVER")
			asked = time.Now()
		}
		return replica.Call("INFO").InfoField("role") == "master"
	})
	assert.Zero(t, replica.Call("DBSIZE").Int)
}

func TestASlotThatComesBackIsNotStillMigrating(t *testing.T) {
	_, conns := startPrimaries(t, 2, "")
	owner, taker := conns[0], conns[1]
	takerID := taker.Call("CLUSTER", "MYID").Text
	owner.Call("CLUSTER", "SETSLOT", slotOfB, "MIGRATING", takerID)
	takeSlotOfB(t, taker, owner)
	assert.NotContains(t, owner.Call("CLUSTER", "NODES").Text, "->-")
	callAll(owner, "CLUSTER SETSLOT "+slotOfB+" IMPORTING "+takerID, "ASKING", "SET {b}moved 1")
	takeSlotOfB(t, owner, taker)
	assert.Equal(t, "OK", owner.Do("SET", "b", "1").Text)
}

func TestMigrateSendsNoKeyAfterARefusedLoginOrDatabase(t *testing.T) {
	_, source := startWith(t, "")
	there := harness.StartKermes(t, harness.Poller)
	target := there.Connect(t)
	source.Call("SET", "k", "new")
	target.Call("SET", "k", "another")
	for _, rest := range []string{"99 60000 REPLACE", "0 60000 REPLACE AUTH needless"} {
		reply := source.Do(harness.Split(fmt.Sprint("MIGRATE 127.0.0.1 ", there.Port, " k ", rest))...)
		assert.Contains(t, reply.Text, "Target instance replied with error", rest)
		assert.Equal(t, "new", source.Call("GET", "k").Text, rest)
		assert.Equal(t, "another", target.Call("GET", "k").Text, rest)
	}
}

func TestAMessageInATransactionDoesNotHideAMigratedKey(t *testing.T) {
	nodes, conns := startPrimaries(t, 2, "")
	conn := nodes[0].Connect(t)
	callAll(conn, "MULTI", "SPUBLISH b hello", "INCR b")
	conns[0].Call("CLUSTER", "SETSLOT", slotOfB, "MIGRATING", conns[1].Call("CLUSTER", "MYID").Text)
	assert.Equal(t, "ASK 3300 "+nodes[1].Addr(), conn.Do("EXEC").Text)
}

func TestScanExpiryEvictionAndCompactionInACluster(t *testing.T) {
	const keys = 30_000
	_, conns := startPrimaries(t, 1, "")
	conn := conns[0]
	setMany(t, conn, "plain", keys, 100)
	setMany(t, conn, "{b}", keys, 100)
	setMany(t, conn, "brief", keys, 100, "PX", "1")
	eventually(t, "the brief keys have expired", func() bool { return conn.Call("DBSIZE").Int == 2*keys })
	scan := func(pattern string) (names []string, calls int) {
		for cursor := "0"; calls == 0 || cursor != "0"; calls++ {
			page := conn.Call("SCAN", cursor, "MATCH", pattern, "COUNT", "200")
			cursor, names = page.Items[0].Text, append(names, page.Items[1].Strings()...)
		}
		slices.Sort(names)
		return names, calls
	}
	all, _ := scan("*")
	require.Len(t, all, 2*keys)
	require.Len(t, slices.Compact(all), 2*keys)
	tagged, _ := scan("{b}*")
	require.Equal(t, all[keys:], tagged)
	_, calls := scan("{c}*")
	assert.Equal(t, 1, calls, "only that slot is read")

	conn.Call("CONFIG", "SET", "maxmemory-policy", "allkeys-random", "maxmemory", strconv.Itoa(infoInt(t, conn, "used_memory")/2))
	eventually(t, "half is evicted", func() bool { return conn.Call("DBSIZE").Int < keys })
	conn.Call("CONFIG", "SET", "maxmemory", "0")
	left := conn.Call("DBSIZE").Int
	assert.InEpsilon(t, left/2, conn.Call("CLUSTER", "COUNTKEYSINSLOT", slotOfB).Int, 0.1, "a large slot is sampled like small ones")

	conn.Call("FLUSHALL")
	fragment(conn)
	awaitCompaction(t, conn, conn.Call("DEBUG", "DIGEST"))
}

func TestSlotStatsOfTimeAndMemory(t *testing.T) {
	_, conns := startPrimaries(t, 1, "--cluster-slot-stats-enabled yes")
	conn := conns[0]
	setMany(t, conn, "{b}", 5000, 100)
	conn.Call("SET", "c", "small")
	for _, metric := range []string{"cpu-usec", "memory-bytes"} {
		assert.Equal(t, slotOfB, conn.Call("CLUSTER", "SLOT-STATS", "ORDERBY", metric, "LIMIT", "1").Items[0].Items[0].String(), metric)
	}
	memoryOf := func(number string) int64 {
		return conn.Call("CLUSTER", "SLOT-STATS", "SLOTSRANGE", number, number).Items[0].Items[1].Field("memory-bytes").Int
	}
	assert.InEpsilon(t, 5000*115, memoryOf(slotOfB), 0.1)
	assert.InDelta(t, conn.Call("MEMORY", "USAGE", "c").Int, memoryOf("7365"), 16)

	callAll(conn, "HOTKEYS START METRICS 1 NET SLOTS 3 3300 2 1", "GET c", "GET {b}1")
	report := conn.Call("HOTKEYS", "GET").Items[0]
	assert.Equal(t, "[[1, 2], [3300]]", report.Field("selected-slots").String())
	assert.Equal(t, `["{b}1", 131]`, report.Field("by-net-bytes").String())
}

func TestClientsOnTLSAreSentToTLSPorts(t *testing.T) {
	t.Parallel()
	authority := certtest.NewAuthority()
	here, there := startSecured(t, harness.Poller, authority, harness.ClusterNode), startSecured(t, harness.Poller, authority, harness.ClusterNode)
	require.NoError(t, harness.FormCluster(here.Server, there.Server))
	assert.Equal(t, "MOVED 15495 "+there.Addr(), here.admin.Do("GET", "a").Text)
	assert.Equal(t, "MOVED 15495 127.0.0.1:"+there.port, here.connect(t, here.as("app")).Do("GET", "a").Text)
}

func TestAClusterNodeRefusesDataInOtherDatabases(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"dump": {"--appendonly", "no"}, "log": {"--appendonly", "yes"}} {
		server := harness.StartKermes(t, harness.Poller, flags...)
		callAll(server.Connect(t), "SET a 1", "SELECT 2", "SET b 2", "SAVE")
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(server.Dir)))
		_, err := harness.Embed(nil, append(flags, harness.ClusterNode, "--dir", dir)...)
		assert.Regexp(t, "data in database 2|SELECT is not allowed in cluster mode", err, name)
	}
}

func TestAStandaloneServerCountsWhatAClusterWouldRefuse(t *testing.T) {
	_, conn := startWith(t, "--cluster-compatibility-sample-ratio 100")
	const twoSlots = `redis.call('get', 'a') redis.call('get', 'b')`
	for lines, want := range map[string]int{
		"MGET a {a}2": 0, "MGET a b": 1, "SELECT 0": 0, "SELECT 1|SELECT 0": 1, "MOVE a 1": 1, "SWAPDB 0 1": 1, "COPY a {a}2 DB 1": 1,
		"SORT a BY {a}*": 0, "SORT a BY x*": 1, "MULTI|GET a|GET {a}2|EXEC": 0, "MULTI|GET a|GET b|EXEC": 1,
		`EVAL "` + twoSlots + `" 0`: 0, `EVAL "#!lua\n` + twoSlots + `" 0`: 1, `EVAL "#!lua flags=no-cluster\nreturn 1" 0`: 1,
	} {
		conn.Call("CONFIG", "RESETSTAT")
		callAll(conn, strings.Split(lines, "|")...)
		assert.Equal(t, want, infoInt(t, conn, "cluster_incompatible_ops"), lines)
	}
}

func testLocalCluster(t *testing.T, program string) {
	// Twelve ports in two runs, below those that the system hands out. Another test run may have some.
	const attempts, lowest, span = 5, 12_000, 8000
	var complaints strings.Builder
	for range attempts {
		first := lowest + rand.IntN(span)
		cmd := exec.Command("../../cmd/kermes-server/local-cluster", program, strconv.Itoa(first))
		cmd.Stderr = &complaints
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if strings.HasPrefix(lines.Text(), "The cluster is running") {
				useLocalCluster(t, cmd, first)
				return
			}
		}
		require.Error(t, cmd.Wait())
	}
	t.Fatal(complaints.String())
}

func useLocalCluster(t *testing.T, script *exec.Cmd, first int) {
	var nodes []*harness.Server
	for n := range 6 {
		nodes = append(nodes, &harness.Server{Port: first + n})
	}
	defer func() {
		assert.NoError(t, script.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, script.Wait())
		_, err := nodes[0].Dial()
		assert.Error(t, err, "the nodes end with the script")
	}()
	require.NoError(t, harness.AwaitCluster(nodes...))
	assert.Equal(t, fmt.Sprint("MOVED 15495 127.0.0.1:", first+2), nodes[0].Connect(t).Do("SET", "a", "1").Text)
	conn := nodes[2].Connect(t)
	conn.Call("SET", "a", "1")
	assert.EqualValues(t, 1, conn.Call("WAIT", "1", "0").Int)
}
