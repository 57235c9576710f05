package cluster

import (
	"cmp"
	"slices"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

const (
	// membersMax is one for each slot, sixteen times the largest clusters in use.
	membersMax = slot.Count
	// banTime is how long gossip cannot bring back a forgotten node.
	banTime = 60 * second
	// banTimeMax bounds the bans that others ask for. Valkey's can be configured.
	banTimeMax = 3600 * second
)

// Member is what this node knows of one node.
type Member struct {
	ID, Shard wire.ID
	Address   wire.Address
	Names     wire.Names
	Flags     wire.Flags
	// Primary is whom a replica follows, if that node is known.
	Primary   *Member
	Replicas  []*Member
	Claim     wire.Claim
	SlotCount int
	Offset    int64
	// Out is the link that this node dialled, and In the one that the member did. Either may be nil.
	Out, In *Link

	// antique marks Redis 7.0, which logs a warning for each extension but the host name.
	antique bool

	knownSince Millis
	pingSent   Millis // of the oldest unanswered ping
	pongGot    Millis
	heardAt    Millis
	failedAt   Millis
	epochSince Millis // when its claim's epoch last rose
	votedAt    Millis // when this node last voted for a successor to it
	orphanedAt Millis
	accusers   map[*Member]Millis // the primaries that cannot reach it, and when they last said so
}

// Is reports whether the member has any of the flags.
func (m *Member) Is(flags wire.Flags) bool { return m.Flags&flags != 0 }

func (m *Member) set(flags wire.Flags, on bool) {
	if m.Flags &^= flags; on {
		m.Flags |= flags
	}
}

// Leader is the member whose claim counts for this one: its primary, or else itself.
func (m *Member) Leader() *Member { return cmp.Or(m.Primary, m) }

func (m *Member) votes() bool { return m.SlotCount > 0 }

func (m *Member) connected() bool { return m.Out != nil && m.Out.Connected }

// String is for the log.
func (m *Member) String() string { return m.ID.String() + " (" + m.Names.Human + ")" }

func (m *Member) replicasWithout(flags wire.Flags) (count int) {
	for _, replica := range m.Replicas {
		if !replica.Is(flags) {
			count++
		}
	}
	return count
}

// attach keeps both ends of the relation in step. The primary may be nil.
func (m *Member) attach(primary *Member) {
	if old := m.Primary; old != nil {
		old.Replicas = without(old.Replicas, m)
		// One that was left without replicas on purpose does not attract others.
		old.set(wire.WantsReplicas, len(old.Replicas) > 0)
	}
	if m.Primary = primary; primary != nil {
		primary.Replicas = append(primary.Replicas, m)
		primary.Flags |= wire.WantsReplicas
		m.joinShard(primary.Shard)
	}
}

// joinShard takes the replicas along. Redis refuses a file in which a replica's shard is not its primary's.
func (m *Member) joinShard(shard wire.ID) {
	if m.Shard != shard {
		m.Shard = shard
		for _, replica := range m.Replicas {
			replica.joinShard(shard)
		}
	}
}

func without[T comparable](list []T, unwanted T) []T {
	return slices.DeleteFunc(list, func(item T) bool { return item == unwanted })
}

// admit adds a member. Until it names its shard it is in one of its own.
func (n *Node) admit(id wire.ID, flags wire.Flags, address wire.Address) *Member {
	m := &Member{ID: id, Shard: n.randomID(), Flags: flags, Address: address, knownSince: n.now}
	n.members, n.byID[id] = append(n.members, m), m
	return m
}

func (n *Node) rename(m *Member, id wire.ID) {
	delete(n.byID, m.ID)
	m.ID, n.byID[id] = id, m
}

// expel removes every trace of a member.
func (n *Node) expel(m *Member) {
	n.Drop(m.Out)
	n.Drop(m.In)
	n.members = without(n.members, m)
	if delete(n.byID, m.ID); m.Is(wire.Handshake) {
		return
	}
	n.assignAll(&m.Claim.Slots, nil)
	n.unmark(func(other *Member) bool { return other == m })
	m.attach(nil)
	for _, other := range n.members {
		if delete(other.accusers, m); other.Primary == m {
			other.attach(nil)
		}
	}
	n.changed(SaveSoon)
}

// promote records that a member is a primary.
func (n *Node) promote(m *Member) {
	if !m.Is(wire.Primary) {
		m.set(wire.WantsReplicas, m.Primary != nil)
		m.attach(nil)
		m.Flags = m.Flags&^wire.Replica | wire.Primary
		n.changed(SaveSoon)
	}
}

// demote records that a member follows a primary, which is nil if it is unknown.
func (n *Node) demote(m, primary *Member) {
	if m.Is(wire.Replica) && (m.Primary == primary || primary == nil) {
		return
	}
	n.assignAll(&m.Claim.Slots, nil)
	m.attach(primary)
	m.Flags = m.Flags&^(wire.Primary|wire.WantsReplicas) | wire.Replica
	n.changed(SaveSoon)
}

// follow makes this node a replica.
func (n *Node) follow(primary *Member) {
	n.work.Reshard = n.work.Reshard || primary.Shard != n.me.Shard
	n.demote(n.me, primary)
	n.unmark(func(*Member) bool { return true })
	n.election, n.handover, n.work.Lost = election{}, handover{}, nil
	n.changed(SaveFirst)
	n.announce(everyone)
}

// leaveChain moves up from a primary that has itself become a replica.
func (n *Node) leaveChain() {
	if primary := n.me.Primary; primary != nil && primary.Primary != nil && primary.Primary.Is(wire.Primary) {
		n.log.Noticef("My primary %s is now a replica. Following its primary %s.", primary, primary.Primary)
		n.follow(primary.Primary)
	}
}

type ban struct {
	id  wire.ID
	end Millis
}

// Banned reports whether a node was forgotten so recently that gossip cannot bring it back.
func (n *Node) Banned(id wire.ID) bool {
	return slices.ContainsFunc(n.bans, func(b ban) bool { return b.id == id })
}

func (n *Node) banish(m *Member, duration Millis) {
	if len(n.bans) < membersMax {
		n.bans = append(n.bans, ban{m.ID, n.now + duration})
	}
	n.expel(m)
}
