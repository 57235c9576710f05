package cluster

import (
	"errors"

	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// handoverTime is how long a manual failover may take. The primary holds writes for twice
// as long: the replica's time started first, but its victory has yet to travel.
const handoverTime = 5 * second

// handover is a manual failover. The replica asks its primary to hold writes, waits until
// it has all those before, and then stands for an election in which voters do not ask
// whether the primary has failed.
type handover struct {
	end Millis // 0 if there is none

	successor *Member // set on the primary

	hasOffset   bool
	finalOffset int64
	caughtUp    bool
}

// FailoverMode is the option of CLUSTER FAILOVER.
type FailoverMode uint8

// The modes.
const (
	// Orderly loses no write.
	Orderly FailoverMode = iota
	// Force does without the primary.
	Force
	// Takeover does without an election too.
	Takeover
)

// Failover is CLUSTER FAILOVER.
func (n *Node) Failover(mode FailoverMode) error {
	primary := n.me.Primary
	switch {
	case n.me.Is(wire.Primary):
		return errors.New("You should send CLUSTER FAILOVER to a replica")
	case primary == nil:
		return errors.New("I'm a replica but my master is unknown to me")
	case mode == Orderly && (primary.Is(wire.Failed) || !primary.connected()):
		return errors.New("Master is down or failed, please use CLUSTER FAILOVER FORCE")
	}
	n.handover = handover{end: n.now + handoverTime, caughtUp: mode == Force}
	// Votes that are on their way still count, but a rest between elections is cut short.
	if e := &n.election; e.epoch == 0 || n.now-e.start() > electionTimeMin {
		*e = election{}
	}
	switch mode {
	case Takeover:
		n.log.Noticef("Taking over the master (user request).")
		n.succeed(n.currentEpoch + 1)
	case Force:
		n.log.Noticef("Forced failover user request accepted.")
	case Orderly:
		n.log.Noticef("Manual failover user request accepted.")
		n.send(primary.Out, n.message(wire.PauseRequest))
	}
	return nil
}

func (n *Node) pauseFor(successor *Member, link *Link) {
	if successor.Primary == n.me && n.me.Is(wire.Primary) && !n.data.Busy {
		n.log.Noticef("Manual failover requested by replica %s.", successor)
		n.handover = handover{end: n.now + 2*handoverTime, successor: successor}
		n.send(link, n.heartbeat(wire.Ping, successor))
	}
}

// PausedUntil is the time until which this primary must hold writes, or 0. The pause
// must begin before the data changes again.
func (n *Node) PausedUntil() Millis {
	if n.handover.successor == nil {
		return 0
	}
	return n.handover.end
}

// CatchingUp reports whether Work has something to do as soon as the offset has grown.
func (n *Node) CatchingUp() bool { return n.handover.hasOffset && !n.handover.caughtUp }

func (n *Node) hearFinalOffset(offset int64) {
	if h := &n.handover; h.end != 0 && !h.hasOffset {
		h.hasOffset, h.finalOffset = true, offset
		n.log.Noticef("Received replication offset for paused master manual failover: %d", offset)
	}
}

func (n *Node) handoverReady() bool {
	h := &n.handover
	if n.now > h.end {
		return false
	}
	if n.CatchingUp() && n.data.Streaming && n.data.Offset >= h.finalOffset {
		h.caughtUp = true
		n.log.Noticef("All master replication stream processed, manual failover can start.")
	}
	return h.caughtUp
}

func (n *Node) tickHandover() {
	switch h := &n.handover; {
	case h.end == 0:
	case n.now > h.end:
		n.log.Warningf("Manual failover timed out.")
		*h = handover{}
	case h.successor != nil:
		n.send(h.successor.Out, n.heartbeat(wire.Ping, h.successor)) // In case the first was lost.
	}
}
