package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

const (
	timeout    = 3 * second
	stepTime   = 25
	tickTime   = 100
	latencyMax = 60
	dawn       = 1_800_000_000 * second
)

// world runs real nodes on a fake clock, network and disk, as the shell would. Like
// TCP, a partition delays bytes rather than losing them.
type world struct {
	t       *testing.T
	random  *rand.Rand
	now     Millis
	hosts   []*host
	byIP    map[string]*host
	voted   map[ballot]bool
	message wire.Message
}

type ballot struct {
	voter wire.ID
	epoch uint64
}

type host struct {
	*Node // nil while it is down
	world *world
	ip    string
	id    wire.ID
	tuned Settings
	side  int // of a partition

	file   []byte
	onDisk struct{ current, voted, own uint64 }
	stale  bool

	ends        map[*Link]*end
	inbox       []delivery
	frozenUntil Millis
	nextTick    Millis

	replication Data
	lagging     bool
}

// end is one side of a connection.
type end struct {
	host    *host
	link    *Link
	peer    *end
	lastDue Millis
}

type delivery struct {
	due  Millis
	from *host
	run  func()
}

func (h *host) logf(format string, args ...any) {
	if *trace {
		fmt.Printf("%7d %-10s %.6s %s\n", h.world.now-dawn, h.ip, h.id, fmt.Sprintf(format, args...))
	}
}

func (h *host) Verbosef(string, ...any)             {}
func (h *host) Noticef(format string, args ...any)  { h.logf(format, args...) }
func (h *host) Warningf(format string, args ...any) { h.logf(format, args...) }

func newWorld(t *testing.T, seed uint64) *world {
	return &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: dawn,
		byIP: map[string]*host{}, voted: map[ballot]bool{},
	}
}

func usualSettings() Settings {
	return Settings{
		Address: wire.Address{Port: 6379, BusPort: 16379}, Timeout: timeout, DataAgeMax: 10*timeout + 10*second,
		FullCoverage: true, ReplicaMigration: true, MigrationBarrier: 1,
	}
}

func (w *world) add() *host {
	h := &host{world: w, tuned: usualSettings()}
	w.hosts = append(w.hosts, h)
	h.move()
	h.start()
	return h
}

// move gives a host an address that nobody has had.
func (h *host) move() {
	w := h.world
	if h.ip != "" {
		w.byIP[h.ip] = nil
	}
	h.ip = fmt.Sprint("10.0.0.", len(w.byIP))
	w.byIP[h.ip] = h
}

func (h *host) start() {
	if h.Node != nil {
		return
	}
	var err error
	h.Node, err = Load(h.file, h.tuned, h.world.random, h, h.world.now)
	require.NoError(h.world.t, err, "%s", h.file)
	h.id, h.ends, h.inbox, h.stale = h.me.ID, map[*Link]*end{}, nil, false
	h.nextTick, h.replication.HeardAt = h.world.now+h.world.random.Int64N(tickTime), 0
	h.settle()
}

// crash loses whatever was to be saved soon.
func (h *host) crash() {
	if h.Node == nil {
		return
	}
	h.logf("crashes")
	for _, m := range h.members {
		h.hangUp(m.Out)
		h.hangUp(m.In)
	}
	for _, link := range h.strangers {
		h.hangUp(link)
	}
	h.Node, h.ends, h.inbox = nil, nil, nil
}

func (h *host) hangUp(link *Link) {
	if e := h.ends[link]; e != nil {
		delete(h.ends, link)
		e.transmit(func(peer *end) { peer.host.Drop(peer.link) })
	}
}

// transmit has run called at the other end, in order, if that is still open then.
func (e *end) transmit(run func(peer *end)) {
	w, peer := e.host.world, e.peer
	e.lastDue = max(e.lastDue, w.now+w.random.Int64N(latencyMax))
	peer.host.inbox = append(peer.host.inbox, delivery{e.lastDue, e.host, func() {
		if peer.host.ends[peer.link] == peer {
			run(peer)
		}
	}})
}

func (h *host) dial(link *Link) {
	w, target := h.world, h.world.byIP[link.IP]
	if target == nil {
		return
	}
	own, far := &end{host: h, link: link, lastDue: w.now + latencyMax}, &end{host: target}
	own.peer, far.peer, h.ends[link] = far, own, own
	if target.Node == nil {
		far.transmit(func(*end) { h.Drop(link) })
		return
	}
	target.inbox = append(target.inbox, delivery{w.now, h, func() {
		far.link = target.Accepted(h.ip, target.ip)
		target.ends[far.link] = far
		target.Connected(far.link)
		far.transmit(func(*end) { h.Connected(link) })
	}})
}

func (h *host) save() {
	h.file, h.stale = h.File(), false
	h.onDisk.current, h.onDisk.voted, h.onDisk.own = h.currentEpoch, h.votedEpoch, h.me.Claim.Epoch
}

func (h *host) settle() {
	work := h.Work()
	if h.stale = h.stale || work.Save == SaveSoon; work.Save == SaveFirst {
		h.save()
	}
	if work.Reshard {
		h.replication = Data{}
	}
	for _, link := range work.Dial {
		h.dial(link)
	}
	for _, packet := range work.Send {
		h.transmit(packet)
	}
	for _, link := range work.Close {
		h.hangUp(link)
	}
}

func (h *host) transmit(packet Packet) {
	w, onDisk, data := h.world, h.onDisk, slices.Clone(packet.Bytes)
	h.ends[packet.Link].transmit(func(peer *end) {
		m := &w.message
		if err := m.Decode(data); err != nil {
			w.t.Fatal(err)
		}
		if m.Flags&wire.Primary != 0 && m.Claim.Epoch > onDisk.own || m.Type == wire.VoteRequest && m.CurrentEpoch > onDisk.current {
			w.t.Fatalf("%s sent an epoch that was not on disk", h.ip)
		}
		if cast := (ballot{m.Sender, m.CurrentEpoch}); m.Type == wire.Vote {
			require.GreaterOrEqual(w.t, onDisk.voted, m.CurrentEpoch, "a vote that was not on disk")
			require.False(w.t, w.voted[cast], "two votes in one epoch")
			w.voted[cast] = true
		}
		peer.host.Receive(peer.link, m)
	})
}

// primary is the host that this one replicates, if it does.
func (h *host) primary() *host {
	if h.me.Primary == nil {
		return nil
	}
	return h.world.byIP[h.me.Primary.Address.IP]
}

// replicate has a primary take a write and a replica copy its primary's.
func (h *host) replicate() {
	primary, data := h.primary(), &h.replication
	data.Streaming = primary != nil && primary.running() && primary.side == h.side
	switch {
	case data.Streaming:
		if data.HeardAt = h.world.now; !h.lagging {
			data.Offset = primary.replication.Offset
		}
	case h.me.votes() && h.Up() && h.PausedUntil() == 0:
		data.Offset++
	}
}

func (h *host) running() bool { return h.Node != nil && h.world.now >= h.frozenUntil }

func (h *host) step() {
	w := h.world
	h.replicate()
	h.Observe(w.now, h.replication)
	if w.now >= h.nextTick {
		h.nextTick = w.now + tickTime
		if h.Tick(); h.stale && w.random.IntN(10) == 0 {
			h.save()
		}
	}
	h.inbox = slices.DeleteFunc(h.inbox, func(d delivery) bool {
		arrived := d.due <= w.now && d.from.side == h.side
		if arrived {
			d.run()
		}
		return arrived
	})
	h.settle()
}

// do is an operator's command.
func (h *host) do(command func() error) error {
	h.Observe(h.world.now, h.replication)
	defer h.settle()
	return command()
}

func (h *host) must(command func() error) { require.NoError(h.world.t, h.do(command)) }

func (h *host) view(other *host) *Member { return h.Member(other.id) }

func (h *host) meet(other *host) {
	h.must(func() error {
		h.Meet(wire.Address{IP: other.ip, Port: 6379, BusPort: 16379})
		return nil
	})
}

func (h *host) take(first, last int) {
	var slots slot.Set
	for number := first; number <= last; number++ {
		slots.Add(number)
	}
	h.must(func() error { return h.AddSlots(&slots) })
}

func (h *host) tune(change func(*Settings)) {
	change(&h.tuned)
	h.Configure(h.tuned)
}

func (w *world) step() {
	w.now += stepTime
	for _, h := range w.hosts {
		if h.running() {
			h.step()
		}
	}
}

func (w *world) run(duration Millis) {
	for end := w.now + duration; w.now < end; {
		w.step()
	}
}

// await returns how long it took until there was nothing to object to.
func (w *world) await(limit Millis, objection func() error) Millis {
	w.t.Helper()
	began := w.now
	for objection() != nil && w.now-began < limit {
		w.run(tickTime)
	}
	require.NoError(w.t, objection())
	return w.now - began
}

func (w *world) awaitThat(limit Millis, what string, holds func() bool) Millis {
	w.t.Helper()
	return w.await(limit, func() error {
		if holds() {
			return nil
		}
		return fmt.Errorf("it is not so that %s", what)
	})
}

// form makes a cluster in which host i, past the primaries, replicates host i modulo their number.
func form(t *testing.T, seed uint64, primaries, replicas int) *world {
	w := newWorld(t, seed)
	for i := range primaries + replicas {
		h := w.add()
		if i < primaries {
			h.take(i*slot.Count/primaries, (i+1)*slot.Count/primaries-1)
		}
		h.meet(w.hosts[w.random.IntN(max(i, 1))])
	}
	w.awaitAgreement()
	for i, h := range w.hosts[primaries:] {
		h.must(func() error { return h.Replicate(h.view(w.hosts[i%primaries]), false) })
	}
	w.awaitAgreement()
	return w
}

func (w *world) awaitAgreement() {
	w.t.Helper()
	w.await(30*timeout, w.disagreement)
}

// disagreement is nil if all running hosts are up, see each running one as it sees itself and
// the others as failed, and each slot is claimed by exactly one. Primaries' epochs must differ.
func (w *world) disagreement() error {
	claimed, epochs := 0, map[uint64]bool{}
	for _, h := range w.hosts {
		if h.Node == nil {
			continue
		}
		if claimed += h.me.SlotCount; h.me.Is(wire.Primary) {
			if epochs[h.me.Claim.Epoch] {
				return fmt.Errorf("%s shares its epoch", h.ip)
			}
			epochs[h.me.Claim.Epoch] = true
		} else if !h.me.Leader().Is(wire.Primary) {
			return fmt.Errorf("%s follows no primary:\n%s", h.ip, h.File())
		}
		if !h.Up() || len(h.members) != len(w.hosts) {
			return fmt.Errorf("%s is down or has the wrong members:\n%s", h.ip, h.File())
		}
		for _, other := range w.hosts {
			if seen := h.view(other); seen == nil || !truthful(seen, other) {
				return fmt.Errorf("%s is wrong about %s:\n%s", h.ip, other.ip, h.File())
			}
		}
	}
	if claimed != slot.Count {
		return fmt.Errorf("%d slots are claimed", claimed)
	}
	return nil
}

func truthful(seen *Member, h *host) bool {
	if h.Node == nil {
		return seen.Is(wire.Failed) && !seen.votes()
	}
	return !seen.Is(ailing) && seen.Shard == h.me.Shard && seen.Leader().ID == h.me.Leader().ID &&
		seen.Leader().Claim == h.me.Leader().Claim
}

// audit checks what must hold within a node at any time.
func (h *host) audit() {
	t, owned := h.world.t, 0
	for _, m := range h.members {
		count := 0
		for number := range m.Claim.Slots.All {
			if count++; h.owners[number] != m {
				t.Fatalf("slot %d has two owners", number)
			}
		}
		owned += count
		if count != m.SlotCount || count > 0 && !m.Is(wire.Primary) || h.byID[m.ID] != m ||
			m.Primary != nil && (!m.Is(wire.Replica) || !slices.Contains(m.Primary.Replicas, m) || m.Shard != m.Primary.Shard) {
			t.Fatalf("%s has an inconsistent record of %s:\n%s", h.ip, m, h.File())
		}
	}
	for _, owner := range h.owners {
		if owner != nil {
			owned--
		}
	}
	require.Zero(t, owned)
	require.Len(t, h.byID, len(h.members))
}
