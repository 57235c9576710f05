package cluster

import (
	"cmp"
	"slices"

	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// Receive takes a message, and reports whether it is from another member. Only then
// is a publication for this node's subscribers.
func (n *Node) Receive(link *Link, m *wire.Message) (fromMember bool) {
	if link.closed {
		return false
	}
	n.Stats.Received[m.Type]++
	sender := n.identify(link, m)
	if sender != nil {
		n.hear(link, sender, m)
	}
	if (m.Type == wire.Ping || m.Type == wire.Meet) && !link.closed {
		n.learnOwnIP(link, m.Type)
		// One at a time, or a single link could have this node dial thousands of addresses.
		if m.Type == wire.Meet && n.byID[m.Sender] == nil && n.byID[link.greeted] == nil {
			link.greeted = n.shakeHands(origin(link, m), 0)
		}
		n.send(link, n.heartbeat(wire.Pong, sender))
	}
	return sender != nil
}

// identify returns the other member that a message is from, if there is one.
func (n *Node) identify(link *Link, m *wire.Message) *Member {
	known, expected := n.byID[m.Sender], link.Member
	switch {
	case expected == nil:
		if known == nil || known.Is(wire.Myself|wire.Handshake) {
			return nil
		}
		n.adopt(link, known)
		return known
	case expected.Is(wire.Handshake):
		return n.endHandshake(expected, known, m)
	case expected == known:
		return known
	}
	if n.Drop(link); !link.Inbound {
		n.log.Noticef("Node %s is no longer at %s:%d, where %s answers.", expected, link.IP, link.BusPort, m.Sender)
		expected.Address, expected.Flags = wire.Address{}, expected.Flags|wire.NoAddress
		n.changed(SaveSoon)
	}
	return nil
}

// origin is where the sender of a message listens.
func origin(link *Link, m *wire.Message) wire.Address {
	address := m.Address
	address.IP = cmp.Or(address.IP, link.IP)
	return address
}

func (n *Node) learnOwnIP(link *Link, kind wire.Type) {
	ip := &n.me.Address.IP
	if link.Inbound && n.settings.Address.IP == "" && *ip != link.localIP && (*ip == "" || kind == wire.Meet) {
		*ip = link.localIP
		n.log.Noticef("IP address for this node updated to %s", *ip)
		n.changed(SaveSoon)
	}
}

// shakeHands adds a member under a made-up ID, until its answer tells the real one. It
// returns that ID, or none if there is no need or no room.
func (n *Node) shakeHands(address wire.Address, flags wire.Flags) (id wire.ID) {
	begun := slices.ContainsFunc(n.members, func(m *Member) bool {
		return m.Is(wire.Handshake) && m.Address.IP == address.IP && m.Address.BusPort == address.BusPort
	})
	if !begun && len(n.members) < membersMax {
		id = n.randomID()
		n.dial(n.admit(id, wire.Handshake|flags, address))
	}
	return id
}

func (n *Node) endHandshake(newcomer, known *Member, m *wire.Message) *Member {
	if m.Type != wire.Pong {
		return nil
	}
	address := origin(newcomer.Out, m)
	if known != nil {
		if n.expel(newcomer); known != n.me && !known.connected() {
			n.relocate(known, address)
		}
		return nil
	}
	n.rename(newcomer, m.Sender)
	// The way by which it was reached is known to work.
	newcomer.Flags, newcomer.Address.Port, newcomer.Address.OtherPort = 0, address.Port, address.OtherPort
	n.bans = slices.DeleteFunc(n.bans, func(b ban) bool { return b.id == m.Sender })
	n.changed(SaveFirst) // A node that restarts knowing nobody takes everybody for a stranger.
	n.announce(everyone)
	return newcomer
}

func (n *Node) relocate(m *Member, address wire.Address) {
	if address == m.Address {
		return
	}
	if address.IP != m.Address.IP || address.BusPort != m.Address.BusPort {
		n.Drop(m.Out)
	}
	m.Address, m.Flags = address, m.Flags&^wire.NoAddress
	n.log.Noticef("Address updated for node %s, now %s:%d", m, address.IP, address.Port)
	n.changed(SaveSoon)
}

func (n *Node) hear(link *Link, sender *Member, m *wire.Message) {
	sender.heardAt, sender.Offset = n.now, m.Offset
	if m.CurrentEpoch > n.currentEpoch {
		n.currentEpoch, n.work.Save = m.CurrentEpoch, max(n.work.Save, SaveSoon)
	}
	if m.Paused && sender == n.me.Primary {
		n.hearFinalOffset(m.Offset)
	}
	switch m.Type {
	case wire.Ping, wire.Pong, wire.Meet:
		n.hearHeartbeat(link, sender, m)
	case wire.Fail:
		if subject := n.other(m.Subject); subject != nil && !subject.Is(wire.Failed) {
			n.log.Noticef("FAIL message received from %s about %s", sender, subject)
			n.markFailed(subject)
		}
	case wire.Update:
		n.hearUpdate(n.other(m.Subject), m.SubjectClaim)
	case wire.VoteRequest:
		n.considerVote(sender, m)
	case wire.Vote:
		n.countVote(sender, m.CurrentEpoch)
	case wire.PauseRequest:
		n.pauseFor(sender, link)
	}
}

// other returns the member with an ID, unless that is this node's or a made-up one.
func (n *Node) other(id wire.ID) *Member {
	if m := n.byID[id]; m != nil && !m.Is(wire.Myself|wire.Handshake) {
		return m
	}
	return nil
}

func (n *Node) hearHeartbeat(link *Link, sender *Member, m *wire.Message) {
	if link.Inbound {
		n.relocate(sender, origin(link, m))
	} else if m.Type == wire.Pong {
		n.hearPong(sender)
	}
	if n.overtaken(sender, m) {
		return
	}
	if m.Primary == (wire.ID{}) {
		n.hearDescription(sender, m)
		n.hearPrimary(sender, &m.Claim)
	} else {
		n.hearReplica(sender, m)
		n.hearDescription(sender, m)
	}
	n.correct(sender, &m.Claim)
	for i := range m.Gossip {
		n.hearGossip(sender, &m.Gossip[i])
	}
	for _, ban := range m.Bans {
		if subject := n.other(ban.ID); subject != nil && subject != n.me.Primary {
			n.banish(subject, Millis(min(ban.Seconds, uint64(banTimeMax/second)))*second)
		}
	}
}

// overtaken recognises a heartbeat from before its sender's latest epoch. Each of
// two links keeps its own order, so it can arrive after the news.
func (n *Node) overtaken(sender *Member, m *wire.Message) bool {
	if !sender.Is(wire.Primary) || m.Claim.Epoch >= sender.Claim.Epoch || n.now-sender.epochSince > n.settings.Timeout {
		return false
	}
	// A primary may really come to follow one with an earlier epoch, but not in its own shard.
	primary := n.byID[m.Primary]
	return m.Primary == (wire.ID{}) || primary != nil && primary.Shard == sender.Shard
}

// hearDescription takes what only the sender can know of itself.
func (n *Node) hearDescription(sender *Member, m *wire.Message) {
	names, shard, flags := sender.Names, sender.Shard, sender.Flags
	sender.set(wire.NoFailover, m.Flags&wire.NoFailover != 0)
	if sender.antique = !m.NamesWithheld && m.Shard == (wire.ID{}); !m.NamesWithheld {
		sender.Names = m.Names
	}
	if m.Shard != (wire.ID{}) && sender.Primary == nil {
		sender.joinShard(m.Shard)
	}
	if names != sender.Names || shard != sender.Shard || flags != sender.Flags {
		n.changed(SaveSoon)
	}
}
