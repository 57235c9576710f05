package sentinel

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// The refusals of Failover.
var (
	ErrInProgress    = errors.New("Failover already in progress")
	ErrNoGoodReplica = errors.New("No suitable replica to promote")
)

const (
	// pollTimeMax is how long a leader waits for the replicas' latest offsets.
	pollTimeMax Millis = 1000
	// A replica is not promoted if it has been silent for this many periods of PING,
	// or had lost the primary for this many times down-after-milliseconds before that failed.
	silentPeriodsMax   = 5
	detachedPeriodsMax = 10
)

type phase int

const (
	electing phase = iota
	choosing
	promoting
	repointing
)

// String is the failover-state that clients are shown.
func (p phase) String() string {
	return [...]string{"wait_start", "select_slave", "wait_promotion", "reconf_slaves"}[p]
}

// progress is how far a replica is in following the new primary.
type progress int

const (
	untold progress = iota
	told
	syncing
	following
)

// failover is this Sentinel's own attempt.
type failover struct {
	epoch    int64
	forced   bool // by a user, so it needs no votes
	phase    phase
	since    Millis // in that phase
	chosen   *node
	progress map[*node]progress
}

// Failover replaces a primary without asking anyone.
func (s *Sentinel) Failover(name string) error {
	switch g := s.byName[name]; {
	case g == nil:
		return ErrNoSuchGroup
	case g.failover != nil:
		return ErrInProgress
	case s.bestReplica(g) == nil:
		return ErrNoGoodReplica
	case s.epoch == math.MaxInt64:
		return errors.New("The epoch cannot grow any further")
	default:
		s.logf(Notice, "Executing user requested FAILOVER of '%s'", name)
		s.stand(g, true)
		return nil
	}
}

func (s *Sentinel) advanceFailover(g *group) {
	f := g.failover
	switch {
	case f == nil:
		s.considerStanding(g)
	case f.phase == electing:
		s.awaitVotes(g)
	case f.phase == repointing:
		s.repointReplicas(g)
	case s.since(f.since) > g.failoverTimeout && (f.phase == promoting || s.since(f.since) > s.Timings.ElectionTimeout):
		// The voters are about to feel free to elect another.
		s.abort(g, "-failover-abort-slave-timeout")
	case f.phase == choosing:
		s.choose(g)
	}
}

func (s *Sentinel) enter(f *failover, next phase) { f.phase, f.since = next, s.now }

func (s *Sentinel) abort(g *group, event string) {
	s.emitNode(g.primary, Warning, event)
	g.failover = nil
}

func (s *Sentinel) crashIf(fault Faults) {
	if s.Faults&fault != 0 {
		s.do(Crash{})
	}
}

func (s *Sentinel) awaitVotes(g *group) {
	f := g.failover
	late := s.since(f.since) > min(s.Timings.ElectionTimeout, g.failoverTimeout)
	switch {
	case !f.forced && (late || g.vote.candidate != s.id):
		s.abort(g, "-failover-abort-not-elected")
	case f.forced || s.elected(g):
		s.emitNode(g.primary, Warning, "+elected-leader")
		s.crashIf(CrashAfterElection)
		s.enter(f, choosing)
		s.emitNode(g.primary, Warning, "+failover-state-select-slave")
		for _, n := range g.replicas {
			n.info.hasten()
		}
	case s.split(g):
		s.abort(g, "-failover-abort-not-elected")
		g.attemptedAt = 0 // There is no leader to wait for.
	}
}

// choose compares offsets that were all read after the election.
func (s *Sentinel) choose(g *group) {
	f := g.failover
	awaited := func(n *node) bool { return n.open && n.downSince == 0 && n.infoAt < f.since }
	if s.since(f.since) < pollTimeMax && slices.ContainsFunc(g.replicas, awaited) {
		return
	}
	if f.chosen = s.bestReplica(g); f.chosen == nil {
		s.abort(g, "-failover-abort-no-good-slave")
		return
	}
	s.emitNode(f.chosen, Warning, "+selected-slave")
	s.emitNode(f.chosen, Notice, "+failover-state-send-slaveof-noone")
	s.assignRole(f.chosen, "NO", "ONE")
	s.enter(f, promoting)
	s.emitNode(f.chosen, Notice, "+failover-state-wait-promotion")
}

func (s *Sentinel) promotable(n *node) bool {
	g, silenceMax := n.group, silentPeriodsMax*max(s.Timings.PingPeriod, urgentInfoPeriod)
	infoAgeMax, detachedMax := max(3*s.Timings.InfoPeriod, silenceMax), detachedPeriodsMax*g.downAfter
	if g.primary.downSince != 0 {
		// During TILT a primary is silent without being marked, and that time must not count against its replicas.
		downFor := max(s.since(g.primary.downSince), s.age(g.primary.waitingSince)-g.downAfter)
		infoAgeMax, detachedMax = silenceMax, detachedMax+downFor
	}
	return n.open && n.downSince == 0 && s.since(n.lastValid) <= silenceMax &&
		n.infoAt != 0 && s.since(n.infoAt) <= infoAgeMax && n.report.priority != 0 && n.report.linkDownFor <= detachedMax
}

func (s *Sentinel) bestReplica(g *group) (best *node) {
	for _, n := range g.replicas {
		if s.promotable(n) && (best == nil || rank(n.report, best.report) < 0) {
			best = n
		}
	}
	return best
}

// rank puts the better replica first. One that has never reached its primary may
// be empty, so no priority lets it go before one that has.
func rank(a, b report) int {
	return cmp.Or(
		cmp.Compare(min(b.linkDownFor, 0), min(a.linkDownFor, 0)),
		cmp.Compare(a.priority, b.priority),
		cmp.Compare(b.offset, a.offset),
		cmp.Compare(a.runID, b.runID),
	)
}

// observeFailover follows a replica's INFO.
func (s *Sentinel) observeFailover(n *node) {
	f := n.group.failover
	switch {
	case f.phase == promoting && n == f.chosen && n.report.role == rolePrimary:
		s.onPromoted(n.group)
	case f.phase == promoting && n == f.chosen && s.since(n.assignedAt) > urgentInfoPeriod:
		s.assignRole(n, "NO", "ONE") // The first was refused, or lost with its connection.
	case f.phase == repointing && s.follows(n, f.chosen):
		if f.progress[n] == told {
			f.progress[n] = syncing
			s.emitNode(n, Notice, "+slave-reconf-inprog")
		}
		if f.progress[n] == syncing && n.report.linkUp {
			f.progress[n] = following
			s.emitNode(n, Notice, "+slave-reconf-done")
		}
	}
}

// onPromoted is the point of no return: from here on the new address is announced.
func (s *Sentinel) onPromoted(g *group) {
	f := g.failover
	g.configEpoch, s.unsaved, f.progress = max(g.configEpoch, f.epoch), true, map[*node]progress{}
	s.enter(f, repointing)
	s.emitNode(f.chosen, Warning, "+promoted-slave")
	s.crashIf(CrashAfterPromotion)
	s.emitNode(g.primary, Warning, "+failover-state-reconf-slaves")
	s.reconfigureClients(g, "leader", g.primary, f.chosen)
	for n := range g.nodes {
		n.hello.hasten()
	}
	for _, m := range g.members {
		if m.hello.hasten(); m.peer.open {
			s.greet(&m.peer.link, g, &m.hello)
		}
	}
}

func (s *Sentinel) reconfigureClients(g *group, role string, from, to *node) {
	if g.reconfigScript != "" {
		s.do(RunScript{slices.Concat(
			[]string{g.reconfigScript, g.name, role, "start"}, s.announced(from.address).words(), s.announced(to.address).words())})
	}
}

// repointReplicas keeps parallel-syncs of them at work, since one that syncs may not serve.
func (s *Sentinel) repointReplicas(g *group) {
	f := g.failover
	var working int64
	var waiting []*node
	for _, n := range g.replicas {
		if f.progress[n] == told && s.since(n.assignedAt) > s.Timings.ReplicaReconfTimeout {
			f.progress[n] = following // It is left to correctStray.
			s.emitNode(n, Notice, "-slave-reconf-sent-timeout")
		}
		switch {
		case n == f.chosen || n.downSince != 0 || f.progress[n] == following:
		case f.progress[n] == untold:
			waiting = append(waiting, n)
		default:
			working++
		}
	}
	late := s.since(f.since) > g.failoverTimeout
	if late {
		s.emitNode(g.primary, Warning, "+failover-end-for-timeout")
	}
	// If the new primary has failed too, the next failover must not have to wait for this one.
	if failed := f.chosen.downSince != 0; failed || working == 0 && len(waiting) == 0 {
		s.finish(g)
		return
	}
	for _, n := range waiting {
		switch {
		case !n.open:
		case late:
			s.repoint(n, f.chosen)
			s.emitNode(n, Notice, "+slave-reconf-sent-be")
		case working < g.parallelSyncs:
			s.repoint(n, f.chosen)
			f.progress[n] = told
			working++
			s.emitNode(n, Notice, "+slave-reconf-sent")
		}
	}
	if late {
		s.finish(g)
	}
}

func (s *Sentinel) finish(g *group) {
	old := g.primary
	alive := old.open && old.downSince == 0 && old.report.role == rolePrimary
	s.emitNode(old, Warning, "+failover-end")
	s.switchTo(g, g.failover.chosen)
	// Every write that it still takes is lost, and a leader need not wait to be sure.
	if alive && old.open && s.sound(g.primary) {
		s.repoint(old, g.primary)
		s.emitNode(old, Notice, "+convert-to-slave")
	}
}
