// Package sentinel is the protocol by which Sentinels watch primaries and replace
// those that fail. It has no socket, disk or clock: its host sets the time, reports
// what arrives, and carries out the Actions that result.
//
// A group is a primary and its replicas, which are its nodes. A peer is another
// Sentinel. It has one connection however many groups it shares with this one, and
// is a member of each. Nodes and peers are learned from INFO and from hello
// messages, and are not forgotten when they fail, so a minority cannot become a majority.
//
// An epoch numbers an attempt at a failover. Three rules make the protocol safe:
//
//   - A Sentinel gives one vote for each group and epoch, and neither shows nor counts
//     it before the host has called Saved. The host therefore has no order of writing
//     and sending to obey, and a disk that fails costs only this Sentinel's vote.
//   - Only whoever has the votes of a majority promotes a replica.
//   - The address of a primary is stamped with that epoch, and the highest one wins.
//
// Replies only record what was learned, and Tick decides. The exceptions are a
// promotion and a newer address, which clients are waiting for.
package sentinel

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// Millis is a duration, or a time on a clock that is above zero and never goes back.
// As a time, zero means "not so far".
type Millis int64

// Host is what a Sentinel knows of the server that it runs in.
type Host struct {
	Port     int    // where peers reach it
	Password string // its requirepass, which peers are taken to share unless sentinel-pass is set
	Random   *rand.Rand
	// Runnable reports whether a script may be accepted into the settings.
	Runnable func(path string) bool
}

// Sentinel is one Sentinel's state. It belongs to one goroutine.
type Sentinel struct {
	Timings Timings
	// Faults are where it is to crash, for testing a deployment.
	Faults Faults

	host        Host
	id          string
	settings    Settings
	denyScripts bool  // whether only the file may name scripts
	epoch       int64 // the highest that it has seen
	groups      []*group
	byName      map[string]*group
	peers       []*peer
	names       map[string]*name
	links       map[LinkID]*link
	lastLink    LinkID

	now                Millis
	lastTick, lastWall Millis
	tiltSince          Millis
	tilts              int

	unsaved bool
	actions []Action
}

// Faults is a set of points at which a Sentinel crashes on request.
type Faults int

// The faults, with the values that INFO shows.
const (
	CrashAfterElection Faults = 1 << iota
	CrashAfterPromotion
)

// SetTime comes before each other call, unless no time has passed.
func (s *Sentinel) SetTime(now Millis) { s.now = now }

func (s *Sentinel) since(then Millis) Millis { return s.now - then }

// Tick is called about ten times a second. The wall clock only serves to notice a
// machine that was suspended, which stops the other clock.
func (s *Sentinel) Tick(wall Millis) {
	s.watchClocks(wall)
	for _, p := range s.peers {
		s.tendPeer(p)
	}
	for _, g := range s.groups {
		if s.tiltSince == 0 {
			s.judge(g)
			s.advanceFailover(g)
		}
		for n := range g.nodes {
			s.tendNode(n)
		}
		for _, m := range g.members {
			s.tendMember(m)
		}
	}
	s.forgetUnusedNames()
}

// watchClocks enters TILT after a stall, when every timeout would seem to have passed.
func (s *Sentinel) watchClocks(wall Millis) {
	trigger := s.Timings.TiltTrigger
	stalled := s.lastTick != 0 && (s.since(s.lastTick) > trigger || wall-s.lastWall > trigger || s.lastWall-wall > trigger)
	s.lastTick, s.lastWall = s.now, wall
	switch {
	case stalled:
		s.tiltSince = s.now
		s.tilts++
		s.do(Event{Warning, "+tilt", "#tilt mode entered"})
	case s.tiltSince != 0 && s.since(s.tiltSince) >= s.Timings.TiltPeriod:
		s.tiltSince = 0
		s.do(Event{Warning, "-tilt", "#tilt mode exited"})
	}
}

// Unsaved reports whether Directives has changed since Saved.
func (s *Sentinel) Unsaved() bool { return s.unsaved }

// Saved says that what Directives returns now is on disk.
func (s *Sentinel) Saved() {
	s.unsaved = false
	for _, g := range s.groups {
		g.savedVote = g.vote
	}
}

// TakeActions returns what the host has to do, in order.
func (s *Sentinel) TakeActions() []Action {
	actions := s.actions
	s.actions = nil
	return actions
}

func (s *Sentinel) do(action Action) { s.actions = append(s.actions, action) }

func (s *Sentinel) logf(level Level, format string, args ...any) {
	s.do(Log{level, fmt.Sprintf(format, args...)})
}

// emit sends an event about a group, and has its script told of one that matters.
func (s *Sentinel) emit(g *group, level Level, name, text string) {
	s.do(Event{level, name, text})
	if level == Warning && g.notificationScript != "" {
		s.do(RunScript{[]string{g.notificationScript, name, text}})
	}
}

func (s *Sentinel) emitNode(n *node, level Level, name string) {
	s.emit(n.group, level, name, s.describe(n))
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
