package cluster

import (
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// A primary stays down for a Timeout within these bounds after it was cut off, and
// for restartQuarantine after a quorum has first answered it since a restart.
const (
	quarantineMin, quarantineMax = second / 2, 5 * second
	restartQuarantine            = 2 * second
)

// Census counts the voters and their slots.
type Census struct {
	Voters, ReachableVoters            int
	Slots, SuspectedSlots, FailedSlots int
}

// Census takes time in proportion to the members.
func (n *Node) Census() (c Census) {
	for _, m := range n.members {
		if !m.votes() {
			continue
		}
		c.Voters++
		c.Slots += m.SlotCount
		switch {
		case m.Is(wire.Failed):
			c.FailedSlots += m.SlotCount
		case m.Is(wire.Suspected):
			c.SuspectedSlots += m.SlotCount
		default:
			c.ReachableVoters++
		}
	}
	return c
}

func (c Census) quorum() int { return c.Voters/2 + 1 }

func (n *Node) quorum() int { return n.Census().quorum() }

// awaitReadmission is stricter than Redis, where a primary that restarts cut off takes writes until it suspects the others.
func (n *Node) awaitReadmission() {
	if !n.restarted {
		return
	}
	answered := 0
	for _, m := range n.members {
		if m.votes() && (m == n.me || m.pongGot != 0) {
			answered++
		}
	}
	if c := n.Census(); answered >= c.quorum() || c.Voters == 0 {
		n.restarted, n.quarantineEnd = false, max(n.quarantineEnd, n.now+restartQuarantine)
	}
}

func (n *Node) judgeState() {
	n.stateStale = false
	c := n.Census()
	up := c.ReachableVoters >= c.quorum()
	if !up && c.Voters > 0 {
		n.quarantineEnd = max(n.quarantineEnd, n.now+min(max(n.settings.Timeout, quarantineMin), quarantineMax))
	}
	quarantined := !n.up && n.me.Is(wire.Primary) && (n.restarted || n.now < n.quarantineEnd)
	if quarantined || n.settings.FullCoverage && c.Slots-c.FailedSlots < slot.Count {
		up = false
	}
	if up == n.up {
		return
	}
	if n.up, n.work.Changed = up, true; up {
		n.log.Noticef("Cluster state changed: ok")
	} else {
		n.log.Warningf("Cluster state changed: fail")
	}
}
