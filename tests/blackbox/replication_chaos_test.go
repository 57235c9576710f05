package blackbox

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/persist/disk/disktest"
	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

var (
	chaosSeed  = flag.Uint64("chaos-seed", 1, "the first seed of TestReplicasConvergeAfterAnyMishap")
	chaosSeeds = flag.Uint64("chaos-seeds", 2, "how many seeds it plays")
)

// TestReplicasConvergeAfterAnyMishap compares often, since a later full sync would hide a difference.
func TestReplicasConvergeAfterAnyMishap(t *testing.T) {
	t.Parallel()
	const rounds, mishapsMax = 6, 4
	for seed := *chaosSeed; seed < *chaosSeed+*chaosSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, seed)
			for range rounds {
				for range 1 + f.random.IntN(mishapsMax) {
					f.write()
					f.mishap()
				}
				f.write()
				f.requireEqual()
			}
		})
	}
}

// fleet is servers that form a tree, with the primary first and each after the one that it follows.
type fleet struct {
	t      *testing.T
	random *rand.Rand
	nodes  []*fleetNode
	story  []string
}

type fleetNode struct {
	member
	name, dir string
	flags     []string
	disk      *disktest.Disk
	relay     *harness.Relay // through which it is followed
	upstream  *fleetNode
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newFleet(t *testing.T, seed uint64) *fleet {
	f := &fleet{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	t.Cleanup(func() {
		for _, n := range f.nodes {
			if t.Failed() {
				t.Logf("%s %v\n%s", n.name, n.flags, n.Log())
			}
			require.NoError(t, n.Close())
		}
		if t.Failed() {
			t.Log(strings.Join(f.story, "\n"))
		}
	})
	for _, name := range []string{"A", "B", "C", "D"} {
		dir, err := filepath.EvalSymlinks(t.TempDir())
		require.NoError(t, err)
		n := &fleetNode{name: name, dir: dir, disk: disktest.New(dir), flags: harness.Split(strings.Join([]string{
			"--repl-diskless-sync-delay 0 --hz 100 --repl-ping-replica-period 1 --dir", dir,
			oneOf(f.random, harness.DefaultPersistence, harness.DefaultPersistence, "--save '3600 1'", "--appendonly yes"),
			"--repl-diskless-load", oneOf(f.random, "disabled", "swapdb", "flushdb", "on-empty-db"),
			"--repl-diskless-sync", oneOf(f.random, "yes", "no"), "--repl-backlog-size", oneOf(f.random, "32kb", "10mb", "10mb"),
			"--shutdown-timeout", oneOf(f.random, "0", "1"), "--io-threads", oneOf(f.random, "1", "2"),
			"--rdb-key-save-delay", oneOf(f.random, "0", "50"), "--key-load-delay", oneOf(f.random, "0", "50"),
		}, " "))}
		if len(f.nodes) > 0 {
			n.upstream = oneOf(f.random, f.nodes...)
		}
		f.start(n)
		f.nodes = append(f.nodes, n)
	}
	return f
}

func (f *fleet) tell(format string, args ...any) {
	f.story = append(f.story, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

// start sometimes leaves a replica's role out, as when its configuration was not rewritten.
func (f *fleet) start(n *fleetNode) {
	args := n.flags
	if n.upstream != nil && f.random.IntN(4) > 0 {
		args = slices.Concat(args, []string{"--replicaof", "127.0.0.1", strconv.Itoa(n.upstream.relay.Port)})
	}
	s, err := harness.Embed(n.disk, args...)
	require.NoError(f.t, err)
	n.member, n.relay = member{s, s.Connect(f.t)}, harness.StartRelay(f.t, s.Addr())
	for _, other := range append([]*fleetNode{n}, f.nodes...) {
		if other == n || other.upstream == n {
			f.point(other)
		}
	}
}

// do waits out a load.
func (f *fleet) do(n *fleetNode, args ...string) (reply harness.Reply) {
	eventually(f.t, n.name+" has loaded", func() bool {
		reply = n.conn.Do(args...)
		return reply.Err() == nil || !strings.HasPrefix(reply.Text, "LOADING")
	})
	return reply
}

func (f *fleet) point(n *fleetNode) {
	host, port := "NO", "ONE"
	if n.upstream != nil {
		host, port = "127.0.0.1", strconv.Itoa(n.upstream.relay.Port)
	}
	require.NoError(f.t, f.do(n, "REPLICAOF", host, port).Err())
}

func (f *fleet) write() {
	var commands [][]string
	for range oneOf(f.random, 0, 3, 30, 300) {
		key, millis := fmt.Sprint("brief:", f.random.IntN(8)), strconv.Itoa(1+f.random.IntN(30))
		commands = append(commands, oneOf(f.random,
			[][]string{randomWrite(f.random)},
			[][]string{{"SELECT", strconv.Itoa(f.random.IntN(3))}, {"INCR", "count"}},
			[][]string{{"MULTI"}, {"INCR", "count"}, {"SELECT", strconv.Itoa(f.random.IntN(3))}, randomWrite(f.random), {"EXEC"}},
			[][]string{{"EVAL", "redis.call('incr', 'count') redis.call('select', 1) redis.call('rpush', 'rolls', math.random(9))", "0"}},
			[][]string{{"INCR", key}, oneOf(f.random, []string{"PEXPIRE", key, millis}, []string{"PERSIST", key})},
			[][]string{{"HINCRBY", "fields", key, "1"}, oneOf(f.random,
				[]string{"HPEXPIRE", "fields", millis, "FIELDS", "1", key}, []string{"HPERSIST", "fields", "FIELDS", "1", key})},
		)...)
	}
	_, err := f.nodes[0].conn.Client.Pipeline(commands...)
	require.NoError(f.t, err)
	time.Sleep(time.Duration(oneOf(f.random, 0, 0, 2, 20)) * time.Millisecond)
}

func (f *fleet) mishap() {
	at := f.random.IntN(len(f.nodes))
	switch n := f.nodes[at]; f.random.IntN(9) {
	case 0:
		f.tell("a link from %s is cut", n.name)
		n.relay.CutAfter(f.random.IntN(5000))
		f.write()
		n.relay.CutAfter(-1)
	case 1, 2:
		line := oneOf(f.random, "BGSAVE", "SAVE", "BGREWRITEAOF", "DEBUG RELOAD", "CLIENT PAUSE 40 WRITE", "CLIENT KILL TYPE master", "DELMATCH brief:*")
		f.tell("%s on %s: %v", line, n.name, f.do(n, harness.Split(line)...))
	case 3:
		if at > 0 {
			n.upstream = oneOf(f.random, f.nodes[:at]...)
			f.tell("%s follows %s", n.name, n.upstream.name)
			f.point(n)
		}
	case 4, 5:
		f.promote(at)
	default:
		f.restart(n)
	}
}

func (f *fleet) promote(at int) {
	old, n := f.nodes[0], f.nodes[at]
	if n == old {
		return
	}
	if f.random.IntN(2) == 0 && f.do(old, "FAILOVER", "TO", "127.0.0.1", strconv.Itoa(n.Port), "TIMEOUT", "500").Err() == nil {
		f.tell("FAILOVER from %s to %s", old.name, n.name)
		old.await(f.t, "master_failover_state", "no-failover")
	}
	f.tell("%s is promoted", n.name)
	n.upstream = nil
	f.point(n)
	if f.random.IntN(3) == 0 {
		f.write() // These are lost.
	}
	old.upstream = n
	f.point(old)
	f.nodes = slices.Insert(slices.Delete(f.nodes, at, at+1), 0, n)
}

// restart copies the disk of a server that is to die, so what it does from then on reaches only its replicas.
func (f *fleet) restart(n *fleetNode) {
	how := oneOf(f.random, "stopped", "killed", "cut off from power")
	f.tell("%s is %s", n.name, how)
	switch how {
	case "killed":
		n.disk = n.disk.Kill()
	case "cut off from power":
		n.disk = n.disk.CutPower(f.random)
	}
	require.Equal(f.t, "0", n.field("unexpected_error_replies"), n.name)
	require.NoError(f.t, n.Close())
	f.start(n)
}

func (f *fleet) requireEqual() {
	primary := f.nodes[0]
	for _, n := range f.nodes[1:] {
		var offset string
		level := func() bool {
			offset = primary.field("master_repl_offset")
			return n.field("master_link_status") == "up" && n.field("master_replid") == primary.field("master_replid") &&
				n.field("master_repl_offset") == offset
		}
		// Keys still expire, so a difference counts only if it lasts while the stream stands still.
		var difference error
		for looks := 0; looks == 0 || difference != nil && looks < 5; {
			eventually(f.t, n.name+" has caught up", level)
			if difference = equal.Replica(primary.Server, n.Server); difference == nil && !slices.Equal(keyCounts(primary), keyCounts(n)) {
				difference = fmt.Errorf("%v keys against %v", keyCounts(primary), keyCounts(n))
			}
			if difference != nil {
				time.Sleep(50 * time.Millisecond)
			}
			if difference == nil || offset == primary.field("master_repl_offset") {
				looks++
			}
		}
		require.NoError(f.t, difference, "%s against %s", primary.name, n.name)
		require.Equal(f.t, "0", n.field("unexpected_error_replies"), n.name)
	}
	f.tell("all are equal")
}

// keyCounts includes the keys that a replica hides.
func keyCounts(n *fleetNode) (counts []string) {
	for line := range strings.Lines(n.conn.Call("INFO", "keyspace").Text) {
		keys, _, _ := strings.Cut(line, ",")
		counts = append(counts, keys)
	}
	return counts
}
