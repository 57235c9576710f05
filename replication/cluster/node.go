// Package cluster is one node's part in Redis's cluster protocol. It touches no
// socket, disk or clock: a shell tells it the time and what has happened, and
// then takes the Work that follows.
//
// Terms. A member is any node that this one knows, itself included. A primary
// claims slots in an epoch; of two claims on a slot the later epoch wins. A voter
// is a primary that has slots, and a quorum is more than half of the voters. A
// member is suspected (PFAIL) when it does not answer this node, and has failed
// (FAIL) when a quorum says so. Two members have two links, one dialled by each;
// a node pings on the one that it dialled and is answered there.
//
// Invariants. A slot has at most one owner, and only primaries own slots. No
// epoch of this node's, and no vote, is sent before it is on disk: see Work.
//
// Handlers only record facts. What follows from them (elections, the cluster's
// state, announcements) is worked out in one place, Node.Work, so that no
// handler can forget a consequence.
package cluster

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// Millis is a duration, or a time since 1970, where 0 is never.
type Millis = int64

const second Millis = 1000

// Settings are the cluster-* settings.
type Settings struct {
	// Address has an IP only if one is announced. Otherwise it is learnt from a link.
	Address wire.Address
	Names   wire.Names
	TLS     bool // whether the bus, and so Address.Port, has it

	Timeout      Millis
	PingInterval Millis // 0 is half of Timeout
	// DataAgeMax is how long before its primary's failure a replica must have heard
	// from it to stand for election. 0 is no limit.
	DataAgeMax       Millis
	NoFailover       bool
	FullCoverage     bool
	ReplicaMigration bool
	MigrationBarrier int
}

// Data is the state of replication.
type Data struct {
	Offset int64
	// Streaming says that a replica is applying its primary's stream.
	Streaming bool
	// Busy says that a load or a long script is under way, so the data is not at any offset.
	Busy bool
	// HeardAt is when a replica was last in touch with its primary, with a whole copy of the data.
	HeardAt Millis
}

// Logger takes what an operator may want to know.
type Logger interface {
	Verbosef(format string, args ...any)
	Noticef(format string, args ...any)
	Warningf(format string, args ...any)
}

// Urgency is how soon File must be written.
type Urgency uint8

// The urgencies.
const (
	Saved Urgency = iota
	// SaveSoon is for knowledge that others would restore after a crash.
	SaveSoon
	// SaveFirst is for promises: nothing may be sent, and no client served, until the file is on disk.
	SaveFirst
)

// Packet is a message to send. Packets may share their bytes.
type Packet struct {
	Link  *Link
	Bytes []byte
	// Lasting marks a large one. The others' bytes are reused at the next event, like Work.Send itself.
	Lasting bool
}

// Work is what the shell has to do, in the order of the fields. Besides, it keeps
// replication in line with Me().Primary and with PausedUntil.
type Work struct {
	Save Urgency
	// Changed says that a member's role or address, or Up, may have changed.
	Changed bool
	// Moved is the slots whose owner or migration has changed.
	Moved []int
	// Lost is the slots whose keys another primary now answers for.
	Lost []int
	// Reshard says that the data is another shard's, so it is no start for replication.
	Reshard bool
	Dial    []*Link
	Send    []Packet
	Close   []*Link
}

// Stats count messages by type.
type Stats struct{ Sent, Received [wire.TypeCount]int64 }

// Node is the state machine.
type Node struct {
	Stats Stats

	settings Settings
	random   *rand.Rand
	log      Logger
	now      Millis
	data     Data

	me        *Member
	members   []*Member // in the order in which they became known
	byID      map[wire.ID]*Member
	bans      []ban
	strangers []*Link // accepted, and of no known member; oldest first

	currentEpoch, votedEpoch uint64

	owners [slot.Count]*Member
	// disowned is the slots that their owners have stopped claiming. They keep
	// their owners, so that clients are served, but any claim takes them.
	disowned             slot.Set
	migrating, importing map[int]*Member

	up bool
	// quarantineEnd keeps a primary that was cut off down until it has had time to learn of a successor.
	quarantineEnd Millis
	restarted     bool // and has not been answered by a quorum since
	election      election
	handover      handover

	lastTick, lastRound Millis
	stalled             bool
	stateStale          bool
	audience            audience
	work                Work
	encoded             []byte // of the packets in work
}

// New returns a primary that has no slots and knows nobody.
func New(settings Settings, random *rand.Rand, log Logger, now Millis) *Node {
	n := blank(settings, random, log, now)
	n.me = n.admit(n.randomID(), wire.Myself|wire.Primary, wire.Address{})
	n.Configure(settings)
	n.changed(SaveFirst)
	return n
}

func blank(settings Settings, random *rand.Rand, log Logger, now Millis) *Node {
	return &Node{
		settings: settings, random: random, log: log, now: now, lastTick: now,
		byID: map[wire.ID]*Member{}, migrating: map[int]*Member{}, importing: map[int]*Member{},
	}
}

func (n *Node) randomID() (id wire.ID) {
	var raw []byte
	for len(raw) < len(id)/2 {
		raw = binary.BigEndian.AppendUint32(raw, n.random.Uint32())
	}
	hex.Encode(id[:], raw)
	return id
}

// Configure puts settings into effect.
func (n *Node) Configure(settings Settings) {
	me, address, flags := n.me, settings.Address, n.me.Flags
	if address.IP == n.settings.Address.IP && address.IP == "" {
		address.IP = me.Address.IP
	}
	me.set(wire.NoFailover, settings.NoFailover)
	if address != me.Address || settings.Names != me.Names || flags != me.Flags {
		me.Address, me.Names = address, settings.Names
		n.changed(SaveSoon)
		n.announce(everyone)
	}
	n.settings, n.stateStale = settings, true
}

// Observe comes before each event or batch of events.
func (n *Node) Observe(now Millis, data Data) {
	n.now, n.data, n.me.Offset = now, data, data.Offset
}

// changed is called for anything that File or a route depends on.
func (n *Node) changed(urgency Urgency) {
	n.work.Save, n.work.Changed, n.stateStale = max(n.work.Save, urgency), true, true
}

// Work draws the conclusions from the events since the last call, and returns what is to be done.
func (n *Node) Work() Work {
	n.leaveChain()
	n.campaign()
	if n.stateStale {
		n.judgeState()
	}
	n.sendAnnouncements()
	work := n.work
	n.work, n.encoded = Work{Send: work.Send[:0]}, n.encoded[:0]
	return work
}

// Me is this node.
func (n *Node) Me() *Member { return n.me }

// Members lists all known nodes. The slice and the members are for reading only.
func (n *Node) Members() []*Member { return n.members }

// Member returns nil for an unknown ID.
func (n *Node) Member(id wire.ID) *Member { return n.byID[id] }

// Owner returns nil for an unassigned slot.
func (n *Node) Owner(slot int) *Member { return n.owners[slot] }

// MigratingTo is the member to which a slot's keys are being moved, or nil.
func (n *Node) MigratingTo(slot int) *Member { return n.migrating[slot] }

// ImportingFrom is the member from which a slot's keys are being moved here, or nil.
func (n *Node) ImportingFrom(slot int) *Member { return n.importing[slot] }

// CurrentEpoch is the latest epoch that this node has heard of.
func (n *Node) CurrentEpoch() uint64 { return n.currentEpoch }

// Up reports whether the cluster's state is ok.
func (n *Node) Up() bool { return n.up }
