package cluster

import (
	"slices"

	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// strangersMax bounds the links of unknown nodes. A node that joins is a stranger to
// all others for a moment, so it is twice the size of the largest clusters in use.
const strangersMax = 2048

// reusedBytesMax is the size from which a publication is worth sharing among links, rather than copying for each.
const reusedBytesMax = 16 << 10

// Link is one connection of the bus.
type Link struct {
	// Member is nil while an inbound link's node is unknown.
	Member    *Member
	Inbound   bool
	Connected bool
	Created   Millis
	// IP is the other end's. BusPort is where an outbound link is dialled.
	IP      string
	BusPort uint16

	localIP string
	closed  bool
	greeted wire.ID // the made-up ID of the handshake that its latest MEET began
}

// Accepted announces a connection from another node.
func (n *Node) Accepted(remoteIP, localIP string) *Link {
	if len(n.strangers) == strangersMax {
		n.Drop(n.strangers[0])
	}
	link := &Link{Inbound: true, Created: n.now, IP: remoteIP, localIP: localIP}
	n.strangers = append(n.strangers, link)
	return link
}

// dial counts as a ping, so that a member which cannot be reached comes under suspicion.
func (n *Node) dial(m *Member) {
	n.expectPong(m)
	if !m.Is(wire.NoAddress) {
		m.Out = &Link{Member: m, Created: n.now, IP: m.Address.IP, BusPort: m.Address.BusPort}
		n.work.Dial = append(n.work.Dial, m.Out)
	}
}

// Connected announces that a link, dialled or accepted, can be used.
func (n *Node) Connected(link *Link) {
	if link.Connected = !link.closed; link.Connected && !link.Inbound {
		n.ping(link.Member)
	}
}

// Drop ends a link, which may be nil, or takes note that it has ended. It then appears in Work.Close, once.
func (n *Node) Drop(link *Link) {
	if link == nil || link.closed {
		return
	}
	link.closed, link.Connected = true, false
	n.work.Close = append(n.work.Close, link)
	switch {
	case link.Member == nil:
		n.strangers = without(n.strangers, link)
	case link.Inbound:
		link.Member.In = nil
	default:
		link.Member.Out = nil
	}
}

// adopt makes a stranger's link a member's, in place of any older one.
func (n *Node) adopt(link *Link, m *Member) {
	n.Drop(m.In)
	n.strangers = without(n.strangers, link)
	link.Member, m.In = m, link
}

// message returns one with this node's header. It is short enough to be inlined, which keeps that off the heap.
func (n *Node) message(kind wire.Type) *wire.Message {
	m := &wire.Message{Type: kind}
	n.sign(m)
	return m
}

func (n *Node) sign(m *wire.Message) {
	me := n.me
	m.Sender, m.Address, m.Flags, m.Claim = me.ID, n.settings.Address, me.Flags, me.Leader().Claim
	m.CurrentEpoch, m.Offset, m.Down, m.Paused = n.currentEpoch, n.data.Offset, !n.up, n.handover.successor != nil
	if me.Primary != nil {
		m.Primary, m.Claim.Slots = me.Primary.ID, *n.claimed(me.Primary)
	}
}

func (n *Node) encode(m *wire.Message) Packet {
	if len(n.encoded)+len(m.Channel)+len(m.Payload) > reusedBytesMax {
		return Packet{Bytes: m.Append(nil), Lasting: true}
	}
	start := len(n.encoded)
	n.encoded = m.Append(n.encoded)
	return Packet{Bytes: n.encoded[start:]}
}

// send drops the message if the link is not up. The protocol repeats all that matters.
func (n *Node) send(link *Link, m *wire.Message) {
	if link != nil && link.Connected {
		n.post(link, m.Type, n.encode(m))
	}
}

func (n *Node) post(link *Link, kind wire.Type, packet Packet) {
	packet.Link = link
	n.work.Send = append(n.work.Send, packet)
	n.Stats.Sent[kind]++
}

// audience is a choice of members, as a set of groups.
type audience uint8

const (
	myShard audience = 1 << iota
	voters
	everyone
)

func (n *Node) addressed(m *Member, to audience) bool {
	return m.connected() && !m.Is(wire.Handshake) &&
		(to&everyone != 0 || to&voters != 0 && m.votes() || to&myShard != 0 && m.Leader() == n.me.Leader())
}

func (n *Node) broadcast(to audience, message *wire.Message) {
	var packet Packet
	for _, m := range n.members {
		switch {
		case !n.addressed(m, to):
		case m.antique && message.Type.IsHeartbeat():
			n.send(m.Out, n.heartbeat(message.Type, m))
		default:
			if packet.Bytes == nil {
				packet = n.encode(message)
			}
			n.post(m.Out, message.Type, packet)
		}
	}
}

// announce has the next Work tell some members of this node's state, rather than their next heartbeat.
func (n *Node) announce(to audience) { n.audience |= to }

func (n *Node) sendAnnouncements() {
	if to := n.audience; to != 0 {
		n.audience = 0
		n.broadcast(to, n.heartbeat(wire.Pong, nil))
	}
}

// Publish passes a message on to all nodes, or with wire.PublishShard to those of this shard.
func (n *Node) Publish(kind wire.Type, channel, payload []byte) {
	to := everyone
	if kind == wire.PublishShard {
		to = myShard
	}
	if slices.ContainsFunc(n.members, func(m *Member) bool { return n.addressed(m, to) }) {
		m := n.message(kind)
		m.Channel, m.Payload = channel, payload
		n.broadcast(to, m)
	}
}
