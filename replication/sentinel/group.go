package sentinel

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kermes-db/kermes/encoding/glob"
)

// The refusals of the calls that name a group. Their texts are Redis's.
var (
	ErrNoSuchGroup = errors.New("No such master with that name")
	ErrBadHost     = errors.New("Invalid IP address or hostname specified")
	// ErrResolving means that the same call will have an answer after Resolved.
	ErrResolving = errors.New("the name is being resolved")

	errQuorum = errors.New("Quorum must be 1 or greater.")
	errPort   = errors.New("Invalid port number.")
)

// nameBytesMax keeps a group's hello messages within what peers accept.
const nameBytesMax = 1024

// group is a primary, its replicas and the peers that watch it too.
type group struct {
	name string
	options
	primary     *node
	configEpoch int64 // of the failover that chose the primary
	replicas    []*node
	members     []*member

	odownSince      Millis // since when a quorum agrees that the primary is down
	vote, savedVote vote
	attemptedAt     Millis // the last failover that this Sentinel began or voted for
	delayWasTold    bool
	standAt         Millis // when it will stand for election
	failover        *failover
}

func (g *group) nodes(yield func(*node) bool) {
	if yield(g.primary) {
		slices.Values(g.replicas)(yield)
	}
}

// serving is the node that clients are sent to, which during the last phase of a
// failover is not yet the primary.
func (g *group) serving() *node {
	if g.failover != nil && g.failover.phase == repointing {
		return g.failover.chosen
	}
	return g.primary
}

func (s *Sentinel) nodeAt(g *group, a Address) *node {
	for n := range g.nodes {
		if s.same(n.address, a) {
			return n
		}
	}
	return nil
}

func hasControls(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f })
}

// Monitor starts to watch a primary.
func (s *Sentinel) Monitor(name string, primary Address, quorum int64) error {
	if err := s.checkGroup(name, primary, quorum); err != nil {
		return err
	}
	if !s.usable(primary.Host) {
		if n := s.names[primary.Host]; n != nil && n.lookup.busy {
			return ErrResolving
		}
		return ErrBadHost
	}
	g := s.addGroup(name, primary, quorum)
	// It may have voted for a group of this name that was removed since.
	g.vote.epoch = s.epoch
	s.emitMonitor(g)
	return nil
}

func (s *Sentinel) checkGroup(name string, primary Address, quorum int64) error {
	switch {
	case quorum < 1:
		return errQuorum
	case hasControls(name):
		return errors.New("Master name must not contain control characters")
	case len(name) > nameBytesMax:
		return fmt.Errorf("Master name must not be longer than %d bytes", nameBytesMax)
	case !validHost(primary.Host):
		return ErrBadHost
	case primary.Port < 0 || primary.Port > portMax:
		return errPort
	case s.byName[name] != nil:
		return errors.New("Duplicate master name.")
	}
	return nil
}

func (s *Sentinel) addGroup(name string, primary Address, quorum int64) *group {
	g := &group{name: name, options: options{
		quorum: quorum, parallelSyncs: 1, downAfter: s.Timings.DefaultDownAfter, failoverTimeout: s.Timings.DefaultFailoverTimeout,
	}}
	g.primary = s.newNode(g, primary, rolePrimary)
	s.groups, s.byName[name], s.unsaved = append(s.groups, g), g, true
	return g
}

func (s *Sentinel) emitMonitor(g *group) {
	s.emit(g, Warning, "+monitor", fmt.Sprintf("%s quorum %d", s.describe(g.primary), g.quorum))
}

// Remove stops watching a group.
func (s *Sentinel) Remove(name string) error {
	g := s.byName[name]
	if g == nil {
		return ErrNoSuchGroup
	}
	s.emitNode(g.primary, Warning, "-monitor")
	s.disband(g)
	s.groups = without(s.groups, g)
	delete(s.byName, name)
	return nil
}

// Reset makes the groups whose names match forget their replicas, their peers
// and any failover, and returns their number.
func (s *Sentinel) Reset(pattern string) (count int) {
	for _, g := range s.groups {
		if !glob.Match([]byte(pattern), []byte(g.name)) {
			continue
		}
		address := g.serving().address
		s.disband(g)
		g.primary = s.newNode(g, address, rolePrimary)
		s.emitNode(g.primary, Warning, "+reset-master")
		count++
	}
	return count
}

func (s *Sentinel) disband(g *group) {
	for n := range g.nodes {
		s.closeNode(n)
	}
	for len(g.members) > 0 {
		s.dropMember(g.members[0])
	}
	g.replicas, s.unsaved = nil, true
	g.forgetFailure()
}

func (g *group) forgetFailure() {
	g.odownSince, g.attemptedAt, g.standAt, g.failover = 0, 0, 0, nil
	for _, m := range g.members {
		m.agreedAt = 0
	}
}

// switchTo makes a node the primary. All nodes keep their connections, so
// supervision has no gap, but nothing that was held against them counts any more.
func (s *Sentinel) switchTo(g *group, next *node) {
	old := g.primary
	s.emit(g, Warning, "+switch-master", g.name+" "+s.announced(old.address).spaced()+" "+s.announced(next.address).spaced())
	g.primary, g.replicas, s.unsaved = next, without(g.replicas, next), true
	if len(g.replicas) < replicasMax {
		g.replicas = append(g.replicas, old)
	} else {
		s.closeNode(old)
	}
	old.report.offset = 0 // It dates from when the node was last a replica.
	g.forgetFailure()
	for n := range g.nodes {
		n.downSince, n.rebootedAt, n.strayingSince, n.roleSince = 0, 0, 0, s.now
		n.info.hasten()
		if n != next {
			s.emitNode(n, Notice, "+slave")
		}
		if s.tiltSince == 0 {
			s.judgeNode(n)
		}
	}
}

// judge decides who is down: first in this Sentinel's eyes, then in the quorum's.
func (s *Sentinel) judge(g *group) {
	for n := range g.nodes {
		s.judgeNode(n)
	}
	var agreeing int64
	if g.primary.downSince != 0 {
		agreeing++
	}
	for _, m := range g.members {
		if name := s.mark(&m.downSince, s.silent(&m.peer.probe, g.downAfter), "sdown"); name != "" {
			s.emit(g, Warning, name, s.describeMember(m))
		}
		if g.primary.downSince == 0 || s.since(m.agreedAt) > opinionPeriodsMax*s.Timings.AskPeriod {
			m.agreedAt = 0
		}
		if m.agreedAt != 0 {
			agreeing++
		}
	}
	switch name := s.mark(&g.odownSince, agreeing >= g.quorum, "odown"); name {
	case "+odown":
		s.emit(g, Warning, name, fmt.Sprintf("%s #quorum %d/%d", s.describe(g.primary), agreeing, g.quorum))
	case "-odown":
		s.emitNode(g.primary, Warning, name)
	}
}

// mark keeps the time since which a condition holds, and names the event if that changes.
func (s *Sentinel) mark(since *Millis, holds bool, condition string) (event string) {
	switch {
	case holds && *since == 0:
		*since = s.now
		return "+" + condition
	case !holds && *since != 0:
		*since = 0
		return "-" + condition
	}
	return ""
}
