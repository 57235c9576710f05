package cluster

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kermes-db/kermes/replication/cluster/wire"
)

const (
	// A heartbeat tells of a tenth of the members. A node gets eight from each voter
	// while an accusation lasts, so it hears of most members from a quorum in that time.
	gossipShare, gossipMin = 10, 3
	// clockSkewMax is how far ahead another node's clock may be for its times to count.
	clockSkewMax = second / 2
	// randomPingChoices is among how many members the extra ping of each second picks the stalest.
	randomPingChoices = 5
	// handshakeTimeMin keeps a tiny Timeout from making it impossible to meet.
	handshakeTimeMin = second
	// stallMin is a gap between ticks that shows that this node was not running.
	stallMin = second / 2

	ailing = wire.Suspected | wire.Failed
)

// Tick is called about ten times a second.
func (n *Node) Tick() {
	// After a stall the answers may be waiting unread. They get one tick to arrive.
	n.stalled, n.lastTick = n.now-n.lastTick > stallMin && !n.stalled, n.now
	n.bans = slices.DeleteFunc(n.bans, func(b ban) bool { return b.end < n.now })
	for _, m := range slices.Backward(n.members) {
		if m != n.me {
			n.watch(m)
		}
	}
	if n.now-n.lastRound >= second {
		n.lastRound = n.now
		n.pingAtRandom()
		for _, m := range n.members {
			n.judge(m) // The quorum may have shrunk.
		}
	}
	n.awaitReadmission()
	n.tickHandover()
	n.considerMigration()
	n.stateStale = true
}

// watch keeps a link to a member, pings it when that is due, and judges its silence. It may expel it.
func (n *Node) watch(m *Member) {
	timeout := n.settings.Timeout
	if m.Is(wire.Handshake) && n.now-m.knownSince > max(timeout, handshakeTimeMin) {
		n.expel(m)
		return
	}
	if m.pingSent != 0 && !n.stalled && !m.Is(wire.Handshake) {
		// Any message shows life: a pong may be stuck behind publications.
		silence := n.now - max(m.pingSent, m.heardAt)
		if m.Out != nil && silence > timeout/2 && n.now-m.Out.Created > timeout {
			n.Drop(m.Out) // The fault may be the link's alone.
		}
		if silence > timeout && !m.Is(ailing) {
			n.suspect(m)
		}
	}
	switch {
	case m.Out == nil:
		n.dial(m)
	case m.pingSent == 0 && n.now-m.pongGot > cmp.Or(n.settings.PingInterval, timeout/2):
		n.ping(m)
	}
}

func (n *Node) pingAtRandom() {
	var stalest *Member
	for range randomPingChoices {
		m := n.members[n.random.IntN(len(n.members))]
		if m.connected() && m.pingSent == 0 && (stalest == nil || m.pongGot < stalest.pongGot) {
			stalest = m
		}
	}
	if stalest != nil {
		n.ping(stalest)
	}
}

func (n *Node) expectPong(m *Member) { m.pingSent = cmp.Or(m.pingSent, n.now) }

func (n *Node) ping(m *Member) {
	kind := wire.Ping
	if m.Is(wire.Greet) {
		kind = wire.Meet
	}
	n.expectPong(m)
	n.send(m.Out, n.heartbeat(kind, m))
}

// heartbeat tells of all suspected members and of a sample of the others. The recipient may be nil.
func (n *Node) heartbeat(kind wire.Type, recipient *Member) *wire.Message {
	message := n.message(kind)
	if message.Names.Host = n.me.Names.Host; recipient == nil || !recipient.antique {
		message.Names.Human, message.Shard = n.me.Names.Human, n.me.Shard
		for _, b := range n.bans {
			message.Bans = append(message.Bans, wire.Ban{ID: b.id, Seconds: uint64(max(b.end-n.now, 0) / second)})
		}
	}
	wanted := max(len(n.members)/gossipShare, gossipMin)
	others := make([]*Member, 0, len(n.members))
	message.Gossip = make([]wire.Gossip, 0, wanted)
	for _, m := range n.members {
		switch {
		case m == recipient || m.Is(wire.Myself|wire.Handshake):
		case m.Is(wire.Suspected):
			message.Gossip = append(message.Gossip, gossipAbout(m))
		case m.Is(wire.Failed) || m.Out != nil:
			others = append(others, m)
		}
	}
	for ; wanted > 0 && len(others) > 0; wanted-- {
		i := n.random.IntN(len(others))
		message.Gossip = append(message.Gossip, gossipAbout(others[i]))
		others[i] = others[0]
		others = others[1:]
	}
	return message
}

func gossipAbout(m *Member) wire.Gossip {
	return wire.Gossip{
		ID: m.ID, Address: m.Address, Flags: m.Flags, PingSent: uint32(m.pingSent / second), PongGot: uint32(m.pongGot / second),
	}
}

func (n *Node) hearGossip(sender *Member, g *wire.Gossip) {
	subject := n.byID[g.ID]
	reachable, located := g.Flags&ailing == 0, g.Flags&wire.NoAddress == 0 && g.Address.IP != ""
	switch {
	case subject == nil:
		if located && !n.Banned(g.ID) && len(n.members) < membersMax {
			flags := g.Flags & (wire.Primary | wire.Replica | wire.NoFailover | wire.Failed)
			if flags&wire.Replica != 0 {
				flags &^= wire.Primary
			}
			n.dial(n.admit(g.ID, flags, g.Address))
			n.changed(SaveSoon)
		}
	case subject == sender || subject.Is(wire.Myself|wire.Handshake):
	case !reachable:
		if sender.Is(wire.Primary) {
			n.hearAccusation(sender, subject)
		}
	default:
		delete(subject.accusers, sender)
		// Another's pong stands in for this node's own, which saves most pings in a large cluster.
		if pong := Millis(g.PongGot) * second; subject.pingSent == 0 && pong <= n.now+clockSkewMax && n.Accusations(subject) == 0 {
			subject.pongGot = max(subject.pongGot, pong)
		}
		if located && subject.Is(ailing) && subject.pingSent != 0 {
			n.relocate(subject, g.Address)
		}
	}
}

func (n *Node) hearAccusation(accuser, subject *Member) {
	if subject.accusers == nil {
		subject.accusers = map[*Member]Millis{}
	}
	_, repeated := subject.accusers[accuser]
	// Each heartbeat repeats all accusations, and judging costs time for each member.
	if subject.accusers[accuser] = n.now; !repeated {
		n.log.Verbosef("Node %s reported node %s as not reachable.", accuser, subject)
		n.judge(subject)
	}
}

// Accusations counts the primaries that have lately been unable to reach a member.
func (n *Node) Accusations(m *Member) int {
	maps.DeleteFunc(m.accusers, func(_ *Member, at Millis) bool { return n.now-at > 2*n.settings.Timeout })
	return len(m.accusers)
}

func (n *Node) suspect(m *Member) {
	m.Flags |= wire.Suspected
	n.judge(m)
	if m.Is(wire.Suspected) && m.votes() && n.me.votes() {
		n.announce(voters) // Their next heartbeats may be half a Timeout away.
	}
}

// judge fails a member that this node suspects, if a quorum does.
func (n *Node) judge(m *Member) {
	if !m.Is(wire.Suspected) {
		return
	}
	accusations := n.Accusations(m)
	if n.me.Is(wire.Primary) {
		accusations++
	}
	if accusations >= n.quorum() {
		n.log.Noticef("Marking node %s as failing (quorum reached).", m)
		n.markFailed(m)
		verdict := n.message(wire.Fail)
		verdict.Subject = m.ID
		n.broadcast(everyone, verdict)
	}
}

func (n *Node) markFailed(m *Member) {
	m.Flags, m.failedAt = m.Flags&^wire.Suspected|wire.Failed, n.now
	n.changed(SaveSoon)
}

func (n *Node) hearPong(m *Member) {
	m.pingSent, m.pongGot = 0, n.now
	if m.Is(wire.Suspected) {
		m.Flags, n.stateStale = m.Flags&^wire.Suspected, true
	}
	// A voter stays failed for long enough that an election for its slots can end.
	if m.Is(wire.Failed) && (!m.votes() || n.now-m.failedAt > 2*n.settings.Timeout) {
		n.log.Noticef("Clear FAIL state for node %s: it is reachable again.", m)
		m.Flags &^= wire.Failed
		n.changed(SaveSoon)
	}
}
