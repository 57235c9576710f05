package cluster

import (
	"fmt"
	"slices"

	"github.com/kermes-db/kermes/replication/cluster/wire"
)

const (
	// A replica waits electionDelay for the news of the failure to reach the voters,
	// up to as long again at random, and rankDelay for each replica that has more data.
	electionDelay = second / 2
	rankDelay     = second
	// An election lasts two Timeouts or electionTimeMin, and as long a rest follows it.
	electionTimeMin = 2 * second
	// complaintPeriod is the least time between two lines on why a replica does not stand.
	complaintPeriod = 10 * second
)

// election is this replica's attempt to succeed its primary.
type election struct {
	plannedAt    Millis // when it starts, before the delay for its rank
	rank         int
	epoch        uint64 // 0 until votes are asked for
	votes        []*Member
	complainedAt Millis
}

// campaign takes the next step of an election, if there is cause for one.
func (n *Node) campaign() {
	primary, e, manual := n.me.Primary, &n.election, n.handoverReady()
	if primary == nil || !primary.votes() || n.data.Busy || !manual && (!primary.Is(wire.Failed) || n.settings.NoFailover) {
		return
	}
	if limit := n.settings.DataAgeMax; !manual && limit > 0 && (n.data.HeardAt == 0 || n.now-n.data.HeardAt > limit+n.settings.Timeout) {
		n.complain("my data is older than cluster-replica-validity-factor allows")
		return
	}
	duration := max(2*n.settings.Timeout, electionTimeMin)
	if e.plannedAt == 0 || n.now-e.start() > 2*duration {
		n.planElection(manual)
	}
	if e.epoch == 0 && !manual {
		e.rank = max(e.rank, n.rank())
	}
	switch {
	case n.now < e.start():
	case n.now-e.start() > duration:
		n.complain(fmt.Sprintf("the election has ended with %d of the %d votes needed", len(e.votes), n.quorum()))
	case e.epoch == 0:
		n.askForVotes(manual)
	case len(e.votes) >= n.quorum():
		n.log.Noticef("Failover election won: I'm the new master, in epoch %d.", e.epoch)
		n.succeed(e.epoch)
	}
}

func (e *election) start() Millis { return e.plannedAt + Millis(e.rank)*rankDelay }

func (n *Node) complain(reason string) {
	if e := &n.election; n.now-e.complainedAt >= complaintPeriod {
		e.complainedAt = n.now
		n.log.Noticef("Currently unable to failover: %s.", reason)
	}
}

func (n *Node) planElection(manual bool) {
	e := &n.election
	if *e = (election{plannedAt: n.now}); !manual {
		e.plannedAt, e.rank = n.now+electionDelay+n.random.Int64N(electionDelay), n.rank()
		n.log.Noticef("Start of election delayed for %d milliseconds (rank #%d, offset %d).", e.start()-n.now, e.rank, n.data.Offset)
		n.announce(myShard) // The other replicas rank themselves by this one's offset.
	}
}

// rank counts the rival replicas that have more data.
func (n *Node) rank() (rank int) {
	for _, other := range n.me.Primary.Replicas {
		if other.Offset > n.data.Offset && !other.Is(wire.NoFailover) {
			rank++
		}
	}
	return rank
}

func (n *Node) askForVotes(manual bool) {
	n.currentEpoch++
	n.election.epoch, n.work.Save = n.currentEpoch, SaveFirst
	n.log.Noticef("Starting a failover election for epoch %d.", n.currentEpoch)
	request := n.message(wire.VoteRequest)
	request.Manual = manual
	n.broadcast(everyone, request)
}

func (n *Node) considerVote(candidate *Member, request *wire.Message) {
	if !n.me.votes() {
		return
	}
	if objection := n.objection(candidate, request); objection != "" {
		n.log.Warningf("Failover auth denied to %s: %s", candidate, objection)
		return
	}
	n.votedEpoch, candidate.Primary.votedAt, n.work.Save = n.currentEpoch, n.now, SaveFirst
	n.log.Noticef("Failover auth granted to %s for epoch %d", candidate, n.votedEpoch)
	n.send(candidate.Out, n.message(wire.Vote))
}

// objection says why a candidate gets no vote, or is empty.
func (n *Node) objection(candidate *Member, request *wire.Message) string {
	primary := candidate.Primary
	switch {
	case request.CurrentEpoch < n.currentEpoch:
		return fmt.Sprintf("its epoch %d is before the current one, %d", request.CurrentEpoch, n.currentEpoch)
	case n.votedEpoch >= n.currentEpoch:
		return fmt.Sprintf("already voted for epoch %d", n.votedEpoch)
	case primary == nil:
		return "it is not known as a replica"
	case !primary.Is(wire.Failed) && !request.Manual:
		return "its master is up"
	case primary.votedAt != 0 && n.now-primary.votedAt < 2*n.settings.Timeout:
		return "a replica of the same master has just had my vote"
	case primary.votes() && primary.Claim.Epoch > request.Claim.Epoch || n.rival(primary, &request.Claim) != nil:
		return "the slots that it asks for are held in a later epoch"
	}
	return ""
}

func (n *Node) countVote(voter *Member, epoch uint64) {
	if e := &n.election; e.epoch != 0 && epoch >= e.epoch && voter.votes() && !slices.Contains(e.votes, voter) {
		e.votes = append(e.votes, voter)
	}
}

// succeed makes this replica the owner of its primary's slots.
func (n *Node) succeed(epoch uint64) {
	predecessor := n.me.Primary
	n.promote(n.me)
	n.assignAll(n.claimed(predecessor), n.me)
	n.retire(predecessor)
	n.claimIn(max(epoch, n.me.Claim.Epoch))
	n.election, n.handover = election{}, handover{}
}
