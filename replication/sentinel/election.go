package sentinel

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/kermes-db/kermes/encoding/resp"
)

const (
	// noCandidate stands for a Sentinel's id in a question that wants no vote, and in an answer that has none.
	noCandidate = "*"
	// opinionPeriodsMax is for how many periods of asking a peer's last answer counts.
	opinionPeriodsMax = 5
	// standDelayMax spreads the Sentinels that find a primary down at the same moment.
	// If they all stood at once, the split vote could cost twice the failover's timeout.
	standDelayMax = 400
)

// vote has no candidate after a restart: the file keeps only the epoch.
type vote struct {
	candidate string
	epoch     int64
}

// Opinion answers SENTINEL IS-MASTER-DOWN-BY-ADDR.
type Opinion struct {
	Down      bool
	Candidate string
	Epoch     int64
}

// groupsAt yields several groups only if one primary is watched under several names.
func (s *Sentinel) groupsAt(primary Address) (groups []*group) {
	for _, g := range s.groups {
		if s.same(g.primary.address, primary) {
			groups = append(groups, g)
		}
	}
	return groups
}

// Canvass takes a peer's question about a primary, and reports whether it has won
// the candidate a vote. That is in the Opinion once it is Saved.
func (s *Sentinel) Canvass(primary Address, epoch int64, candidate string) (voted bool) {
	return validHost(primary.Host) && s.usable(primary.Host) && validID(candidate) && s.castVote(primary, vote{candidate, epoch})
}

// Opinion says whether a primary is down and, if a candidate asks, who has this Sentinel's latest vote.
func (s *Sentinel) Opinion(primary Address, candidate string) Opinion {
	opinion := Opinion{Candidate: noCandidate}
	for _, g := range s.groupsAt(primary) {
		opinion.Down = opinion.Down || s.tiltSince == 0 && g.primary.downSince != 0
		if v := g.savedVote; candidate != noCandidate && v.epoch > opinion.Epoch {
			if opinion.Candidate, opinion.Epoch = v.candidate, v.epoch; v.candidate == "" {
				opinion.Candidate = noCandidate
			}
		}
	}
	return opinion
}

// castVote gives the vote to the first who asks in an epoch. A question names an
// address and not a group, so all groups at that address vote as one.
func (s *Sentinel) castVote(primary Address, v vote) (voted bool) {
	groups := s.groupsAt(primary)
	for _, g := range groups {
		if s.raiseEpoch(g, v.epoch); v.epoch <= max(g.vote.epoch, g.configEpoch) {
			return false
		}
	}
	for _, g := range groups {
		g.vote, s.unsaved = v, true
		s.emit(g, Warning, "+vote-for-leader", fmt.Sprintf("%s %d", v.candidate, v.epoch))
		if v.candidate != s.id {
			g.attemptedAt, g.delayWasTold = s.now, false
		}
	}
	return len(groups) > 0
}

func (s *Sentinel) raiseEpoch(g *group, epoch int64) {
	if epoch > s.epoch {
		s.epoch, s.unsaved = epoch, true
		s.emit(g, Warning, "+new-epoch", strconv.FormatInt(epoch, 10))
	}
}

// ask has a peer say whether the primary is down and, during an election, vote.
func (s *Sentinel) ask(m *member) {
	g, primary, wanted := m.group, m.group.primary, vote{noCandidate, s.epoch}
	if f := g.failover; f != nil && f.phase == electing && !f.forced {
		wanted = vote{s.id, f.epoch}
	}
	args := append([]string{"is-master-down-by-addr"}, s.announced(primary.address).words()...)
	s.send(&m.peer.link, g, request{chore: &m.ask, handle: func(r resp.Reply) {
		e := r.Elements
		if g.primary != primary || len(e) != 3 || e[0].Kind != resp.KindInt || e[2].Kind != resp.KindInt {
			return
		}
		if m.agreedAt = 0; e[0].Int == 1 {
			m.agreedAt = s.now
		}
		if v := (vote{e[1].Text, e[2].Int}); validID(v.candidate) && v != m.vote {
			m.vote = v
			s.logf(Notice, "%s voted for %s %d", m.peer.id, v.candidate, v.epoch)
		}
	}}, "SENTINEL", append(args, strconv.FormatInt(wanted.epoch, 10), wanted.candidate)...)
}

// considerStanding starts an election for a primary that the quorum has found
// down, unless an earlier attempt, by anyone, may still be going on.
func (s *Sentinel) considerStanding(g *group) {
	wait := 2*g.failoverTimeout - s.since(g.attemptedAt)
	switch {
	case g.odownSince == 0 || s.epoch == math.MaxInt64:
		g.standAt = 0
	case g.attemptedAt != 0 && wait > 0:
		if !g.delayWasTold {
			s.logf(Notice, "Next failover delay: I will not start a failover of %s for another %d ms", g.name, wait)
		}
		g.standAt, g.delayWasTold = 0, true
	case g.standAt == 0:
		g.standAt = s.now + Millis(s.host.Random.IntN(standDelayMax))
	case s.now >= g.standAt:
		s.stand(g, false)
	}
}

func (s *Sentinel) stand(g *group, forced bool) {
	s.raiseEpoch(g, s.epoch+1)
	g.failover = &failover{epoch: s.epoch, forced: forced, since: s.now}
	g.attemptedAt, g.standAt, g.delayWasTold = s.now, 0, false
	s.emitNode(g.primary, Warning, "+try-failover")
	s.castVote(g.primary.address, vote{s.id, s.epoch})
	for _, m := range g.members {
		m.ask.hasten()
	}
}

func (g *group) majority() int64 { return int64(len(g.members)+1)/2 + 1 }

func (s *Sentinel) elected(g *group) bool {
	if g.savedVote.epoch < g.failover.epoch {
		return false
	}
	// Two members may have one address, and a Sentinel that refuses MYID would answer for both.
	var voters []Address
	for _, m := range g.members {
		counted := func(a Address) bool { return s.same(a, m.peer.address) }
		if m.vote == (vote{s.id, g.failover.epoch}) && !slices.ContainsFunc(voters, counted) {
			voters = append(voters, m.peer.address)
		}
	}
	return 1+int64(len(voters)) >= max(g.majority(), g.quorum)
}

// split reports whether nobody can win this Sentinel's election, however the unknown votes were given.
func (s *Sentinel) split(g *group) bool {
	votes, unknown := map[string]int64{s.id: 1}, int64(0)
	for _, m := range g.members {
		if m.vote.epoch == g.failover.epoch {
			votes[m.vote.candidate]++
		} else {
			unknown++
		}
	}
	return slices.Max(slices.Collect(maps.Values(votes)))+unknown < g.majority()
}

// CheckQuorum counts the Sentinels that are up, this one included, and says
// whether they suffice to find a primary down and to elect a leader.
func (s *Sentinel) CheckQuorum(name string) (usable int64, quorum, majority bool, err error) {
	g := s.byName[name]
	if g == nil {
		return 0, false, false, ErrNoSuchGroup
	}
	usable = 1
	for _, m := range g.members {
		if m.downSince == 0 {
			usable++
		}
	}
	return usable, usable >= g.quorum, usable >= g.majority(), nil
}
