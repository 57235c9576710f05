//go:build interop

package interop

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/differential"
	"github.com/kermes-db/kermes/tests/equal"
	"github.com/kermes-db/kermes/tests/harness"
)

var rounds = flag.Int("rounds", 1, "how many rounds of writes each server gets as the primary in TestPairings")

const (
	movesPerRound = 2000
	backlogBytes  = 256 << 10
	// ownKind stands for Kermes among the peers.
	ownKind harness.Peer = "kermes"
)

// node is a server, with the relay through which it follows its primary.
type node struct {
	*harness.Server
	conn     harness.Conn
	kind     harness.Peer
	relay    *harness.Relay
	upstream *node
}

func startNode(t *testing.T, kind harness.Peer, program string) *node {
	args := []string{"--repl-diskless-sync-delay", "0", "--repl-backlog-size", strconv.Itoa(backlogBytes), "--hz", "100"}
	n := &node{kind: kind}
	if kind == ownKind {
		n.Server = harness.StartProgram(t, program, args...)
	} else {
		n.Server = harness.StartPeer(t, kind, args...)
	}
	n.conn = n.Connect(t)
	return n
}

func (n *node) follow(t *testing.T, primary *node) {
	n.upstream, n.relay = primary, harness.StartRelay(t, primary.Addr())
	n.conn.Call("REPLICAOF", "127.0.0.1", strconv.Itoa(n.relay.Port))
}

func (n *node) counter(field string) int {
	value, _ := strconv.Atoi(n.conn.Call("INFO").InfoField(field))
	return value
}

// catchUp waits until the node has all that the primary has written, through any chain.
func (n *node) catchUp(primary *node) error {
	want := primary.conn.Call("INFO", "replication")
	goal, _ := strconv.Atoi(want.InfoField("master_repl_offset"))
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		info := n.conn.Call("INFO", "replication")
		offset, _ := strconv.Atoi(info.InfoField("slave_repl_offset"))
		if info.InfoField("master_link_status") == "up" && info.InfoField("master_replid") == want.InfoField("master_replid") && offset >= goal {
			return nil
		}
		// A first replica gives its primary a new ID.
		want = primary.conn.Call("INFO", "replication")
	}
	return fmt.Errorf("the %s replica does not catch up:\n%s\nIts primary:\n%s", n.kind, logEnd(n.Server), logEnd(n.upstream.Server))
}

func logEnd(s *harness.Server) string { return s.Log()[max(0, len(s.Log())-1500):] }

// holdsDataOf allows for keys that expire between two reads.
func (n *node) holdsDataOf(primary *node) (err error) {
	const attempts = 3
	for range attempts {
		if err = n.catchUp(primary); err != nil {
			return err
		}
		err = equal.Values(primary.Server, n.Server)
		if err == nil && primary.kind == ownKind {
			err = equal.Streams(primary.Server, n.Server, 0, n.unreplicatedFields()...)
		}
		if err == nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	if refusals := regexp.MustCompile(`.*CRITICAL.*`).FindAllString(n.Log(), 3); refusals != nil || n.counter("unexpected_error_replies") > 0 {
		err = errors.Join(fmt.Errorf("it refused commands: %s", strings.Join(refusals, "\n")), err)
	}
	if err != nil {
		return fmt.Errorf("the %s primary against its %s replica: %w", primary.kind, n.kind, err)
	}
	return nil
}

func (n *node) unreplicatedFields() []string {
	fields := []string{"seen-time", "active-time", "iids-duplicates", "radix-tree-keys"}
	if n.kind == harness.Valkey || n.kind == harness.Redis70 {
		fields = append(fields, "lag") // They give up on working it out in more cases.
	}
	return fields
}

// countWords returns how many of a command's words are in the list.
func countWords(words []string, list string) (found int) {
	for _, word := range words {
		if slices.Contains(strings.Fields(list), word) {
			found++
		}
	}
	return found
}

const timeOptions = "EX PX EXAT PXAT"

// hasNoOlderForm names what docs/replication.md says that a replica cannot get from Kermes.
func hasNoOlderForm(replica harness.Peer) func([]string) bool {
	return func(words []string) bool {
		has := func(list string) bool { return countWords(words, list) > 0 }
		streams := has("XNACK XCFGSET XIDMPRECORD IDMP IDMPAUTO") || has("XADD XTRIM") && has("ACKED")
		fields := has("HEXPIRE HPEXPIRE HEXPIREAT HPEXPIREAT") || has("HSETEX HGETEX") && has(timeOptions)
		return replica == harness.Valkey && streams || replica == harness.Redis70 && (streams || fields)
	}
}

// divergesAnyway names what Redis and Valkey do not replicate exactly.
func divergesAnyway(words []string) bool {
	has := func(list string) bool { return countWords(words, list) > 0 }
	unspecified := has("BY") && has("ALPHA") || has("ZREMRANGEBYLEX BYLEX STOREDIST")
	// They rewrite only the last of a repeated option, into a command that their own replicas refuse.
	malformed := has("MSETEX HSETEX") && countWords(words, timeOptions) > 1
	overflows := has("ENTRIESADDED ENTRIESREAD") && has(strconv.Itoa(math.MaxInt64))
	// Valkey's field deadlines go beyond the year 10889.
	overflows = overflows || has("HEXPIRE HPEXPIRE HEXPIREAT HPEXPIREAT HSETEX HGETEX") &&
		has("281474976711 281474976710656 9223372036854775 "+strconv.Itoa(math.MaxInt64))
	unsent := has("BITFIELD") && has("FAIL") // It may grow the string.
	return unspecified || malformed || overflows || unsent
}

// disturber cuts links at random. Some stay down for longer than the backlog lasts.
type disturber struct {
	*rand.Rand
	primary  *node
	replicas []*node
}

func (d *disturber) betweenMoves() error {
	const movesPerCut = 200
	if d.IntN(movesPerCut) == 0 {
		d.replicas[d.IntN(len(d.replicas))].relay.CutAfter(d.IntN(2000))
	}
	return nil
}

// outrun forces a full sync, which the writes that follow then race with.
func (d *disturber) outrun(replica *node) {
	replica.upstream.conn.Call("CONFIG", "SET", "repl-diskless-sync", []string{"yes", "no"}[d.IntN(2)])
	replica.conn.Call("CONFIG", "SET", "repl-diskless-load", []string{"disabled", "swapdb"}[d.IntN(2)])
	restore := replica.relay.Sever()
	defer restore()
	for range 16 {
		d.primary.conn.Call("SET", "filler", strings.Repeat("x", backlogBytes/8))
	}
	d.primary.conn.Call("DEL", "filler")
	if d.IntN(4) == 0 {
		replica.relay.CutAfter(d.IntN(2000)) // In the handshake or the snapshot.
	}
}

// run plays the rounds on the primary, and compares each replica at each checkpoint.
func (d *disturber) run(t *testing.T, workload *differential.Workload, firstSeed uint64) {
	workload.Replicas, workload.Sent = nil, 0
	for _, replica := range d.replicas {
		workload.Replicas = append(workload.Replicas, replica.Server)
	}
	checkpoints := 0
	checkpoint := func() (err error) {
		for _, replica := range d.replicas {
			err = cmp.Or(err, replica.holdsDataOf(d.primary))
		}
		// A full sync would mend a difference, so it comes right after a check.
		if checkpoints++; err == nil && checkpoints%4 == 2 {
			d.outrun(d.replicas[checkpoints/4%len(d.replicas)])
		}
		return err
	}
	for round := range uint64(*rounds) {
		require.NoError(t, workload.Round(d.primary.Server, firstSeed+round, movesPerRound, d.betweenMoves, checkpoint))
	}
	t.Logf("the %s primary got %d commands", d.primary.kind, workload.Sent)
	for _, replica := range d.replicas {
		replica.relay.CutAfter(-1)
		require.NoError(t, replica.holdsDataOf(d.primary))
	}
}

// TestPairings migrates from each kind of server to Kermes and back, under writes:
// first old → Kermes → last, then old ← Kermes → last, and then as at first.
// At the end FAILOVER takes it there and back again.
func TestPairings(t *testing.T) {
	program := harness.BuildKermes(t, "invariants")
	for i, kind := range []harness.Peer{harness.Redis, harness.Valkey, harness.Redis70, ownKind} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			old, kermes, last := startNode(t, kind, program), startNode(t, ownKind, program), startNode(t, kind, program)
			ours, err := differential.NewWorkload(startReference(t), kermes.Server)
			require.NoError(t, err)
			ours.Omit = hasNoOlderForm(kind)
			theirs := ours
			if kind != ownKind {
				theirs, err = differential.NewWorkload(old.Server, kermes.Server)
				require.NoError(t, err)
				theirs.Omit = func(words []string) bool {
					// Redis 7.0 lets the last ID fall below a deleted one, a state that Kermes corrects.
					return divergesAnyway(words) || kind == harness.Redis70 && words[0] == "XSETID"
				}
			}
			const seedsApart = 1_000_000
			firstSeed := *seed + uint64(i)*2*seedsApart
			random := rand.New(rand.NewPCG(firstSeed, 0))

			kermes.follow(t, old)
			last.follow(t, kermes)
			require.NoError(t, last.catchUp(old))
			(&disturber{random, old, []*node{kermes, last}}).run(t, theirs, firstSeed)
			changePrimary(t, old, kermes, last, promote)
			(&disturber{random, kermes, []*node{old, last}}).run(t, ours, firstSeed+seedsApart)
			changePrimary(t, kermes, old, last, promote)
			changePrimary(t, old, kermes, last, failOver)
			changePrimary(t, kermes, old, last, failOver)

			for name, n := range map[string]*node{"the other primary": old, "Kermes": kermes} {
				full, partial := n.counter("sync_full"), n.counter("sync_partial_ok")
				t.Logf("%s gave %d full and %d partial syncs", name, full, partial)
				assert.Greater(t, full, 1, name)
				assert.Greater(t, partial, 1, name)
			}
		})
	}
}

// changePrimary swaps two servers' roles, which must take no full sync, and checks that writes then reach all.
func changePrimary(t *testing.T, from, to, other *node, swap func(t *testing.T, from, to *node)) {
	fullSyncs := func() int { return from.counter("sync_full") + to.counter("sync_full") }
	before := fullSyncs()
	swap(t, from, to)
	from.upstream = to
	to.conn.Call("INCR", "promotions")
	for _, replica := range []*node{from, other} {
		require.NoError(t, replica.catchUp(to))
		require.NoError(t, equal.Values(to.Server, replica.Server))
	}
	assert.Equal(t, before, fullSyncs(), "full syncs after promoting %s", to.kind)
}

func promote(t *testing.T, from, to *node) {
	// A PING or an expiry after the promotion would be history that the new primary lacks.
	from.conn.Call("CLIENT", "PAUSE", "60000", "WRITE")
	from.conn.Call("CONFIG", "SET", "repl-ping-replica-period", "3600")
	require.NoError(t, to.catchUp(from))
	to.conn.Call("REPLICAOF", "NO", "ONE")
	from.follow(t, to)
	from.conn.Call("CLIENT", "UNPAUSE")
}

func failOver(t *testing.T, from, to *node) {
	from.conn.Call("FAILOVER", "TO", "127.0.0.1", strconv.Itoa(to.Port))
	require.Eventually(t, func() bool {
		info, err := from.Call("INFO", "replication")
		return err == nil && info.InfoField("role") == "slave" && info.InfoField("master_failover_state") == "no-failover"
	}, harness.Patience, 5*time.Millisecond)
}
