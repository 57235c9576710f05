package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// flagWord is a flag's name in CLUSTER NODES and nodes.conf.
type flagWord struct {
	flag wire.Flags
	word string
}

func flagWords() [8]flagWord {
	return [...]flagWord{
		{wire.Myself, "myself"}, {wire.Primary, "master"}, {wire.Replica, "slave"}, {wire.Suspected, "fail?"},
		{wire.Failed, "fail"}, {wire.Handshake, "handshake"}, {wire.NoAddress, "noaddr"}, {wire.NoFailover, "nofailover"},
	}
}

const (
	noFlags        = "noflags"
	migratingArrow = "->-"
	importingArrow = "-<-"
)

// Port is where a member takes clients with TLS, or without.
func (n *Node) Port(m *Member, tls bool) int {
	if tls == n.settings.TLS {
		return int(m.Address.Port)
	}
	return int(m.Address.OtherPort)
}

// Describe appends a member's line of CLUSTER NODES, without its end, for a client that has TLS or not.
func (n *Node) Describe(dst []byte, m *Member, tls bool) []byte {
	if dst = n.appendAddress(dst, m, tls); m.Names.Host != "" {
		dst = append(append(dst, ','), m.Names.Host...)
	}
	return n.appendState(dst, m, &m.Claim.Slots)
}

// File is the content of nodes.conf.
func (n *Node) File() (text []byte) {
	for _, m := range n.members {
		if m.Is(wire.Handshake) {
			continue
		}
		text = fmt.Appendf(n.appendAddress(text, m, false), ",%s,tls-port=%d", m.Names.Host, n.Port(m, true))
		if m.Names.Human != "" {
			text = fmt.Appendf(text, ",nodename=%s", m.Names.Human)
		}
		text = append(n.appendState(fmt.Appendf(text, ",shard-id=%s", m.Shard), m, n.claimed(m)), '\n')
	}
	return fmt.Appendf(text, "vars currentEpoch %d lastVoteEpoch %d\n", n.currentEpoch, n.votedEpoch)
}

func (n *Node) appendAddress(dst []byte, m *Member, tls bool) []byte {
	return fmt.Appendf(dst, "%s %s:%d@%d", m.ID, m.Address.IP, n.Port(m, tls), m.Address.BusPort)
}

func (n *Node) appendState(dst []byte, m *Member, slots *slot.Set) []byte {
	separator := byte(' ')
	for _, f := range flagWords() {
		if m.Is(f.flag) {
			dst, separator = append(append(dst, separator), f.word...), ','
		}
	}
	if separator == ' ' {
		dst = append(dst, " "+noFlags...)
	}
	primary, link := "-", "disconnected"
	if m.Primary != nil {
		primary = m.Primary.ID.String()
	}
	if m == n.me || m.connected() {
		link = "connected"
	}
	dst = fmt.Appendf(dst, " %s %d %d %d %s", primary, m.pingSent, m.pongGot, m.Leader().Claim.Epoch, link)
	for first, last := range slots.Ranges {
		if dst = strconv.AppendInt(append(dst, ' '), int64(first), 10); last > first {
			dst = strconv.AppendInt(append(dst, '-'), int64(last), 10)
		}
	}
	if m == n.me {
		dst = n.appendMarks(dst)
	}
	return dst
}

func (n *Node) appendMarks(dst []byte) []byte {
	marked := slices.AppendSeq(slices.Collect(maps.Keys(n.migrating)), maps.Keys(n.importing))
	slices.Sort(marked)
	for _, number := range slices.Compact(marked) {
		arrow, other := migratingArrow, n.migrating[number]
		if other == nil {
			arrow, other = importingArrow, n.importing[number]
		}
		dst = fmt.Appendf(dst, " [%d%s%s]", number, arrow, other.ID)
	}
	return dst
}
