package executor

import (
	"math"
	"slices"

	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
)

// pacing makes some clients wait while the others go on: writers who outrun a
// snapshot, eviction or compaction, and those whom CLIENT PAUSE names. A client
// that waits is not read from, so what it sends meanwhile takes no memory. In a
// pause a little is read, to see it hang up: it has then given up on its commands.
type pacing struct {
	on       bool
	asked    bool  // by HoldWriters
	pause    Pause // the strongest of pauses
	pauseEnd int64 // the first of their ends
	pauses   [pauseReasons]timedPause
	held     []*client.Client
}

type timedPause struct {
	pause Pause
	end   int64 // Unix milliseconds
}

// PauseReason is who has asked for a pause. Each ends only its own.
type PauseReason int

// The reasons.
const (
	ForClient PauseReason = iota
	ForShutdown
	ForFailover
	pauseReasons
)

// Pause is whom CLIENT PAUSE holds.
type Pause int

// The pauses, weakest first. Under either no key expires or is evicted.
const (
	NotPaused Pause = iota
	PauseWrites
	PauseAll
)

// HoldWriters says whether writes must wait.
func (e *Executor) HoldWriters(hold bool) {
	e.pacing.asked = hold
	e.reviewPacing()
}

// Pause starts a pause, or makes the present one stronger or longer. In a
// transaction it takes effect when that ends.
func (e *Executor) Pause(reason PauseReason, pause Pause, end int64) {
	own := &e.pacing.pauses[reason]
	own.pause, own.end = max(own.pause, pause), max(own.end, end)
	if e.pacing.combinePauses(); !e.Nested() {
		e.reviewPacing()
	}
}

// Unpause ends a pause.
func (e *Executor) Unpause(reason PauseReason) {
	e.pacing.pauses[reason] = timedPause{}
	e.pacing.combinePauses()
	e.reviewPacing()
	e.releaseHeld()
}

func (p *pacing) combinePauses() {
	p.pause, p.pauseEnd = NotPaused, math.MaxInt64
	for _, one := range p.pauses {
		if one.pause != NotPaused {
			p.pause, p.pauseEnd = max(p.pause, one.pause), min(p.pauseEnd, one.end)
		}
	}
}

// PausedFor reports whether a pause is on for that reason.
func (e *Executor) PausedFor(reason PauseReason) bool {
	return e.pacing.pauses[reason].pause != NotPaused
}

// Paused reports whether a pause is on.
func (e *Executor) Paused() bool { return e.pacing.pause != NotPaused }

// WritersWait reports whether writes are paused or paced, for a job that writes.
func (e *Executor) WritersWait() bool { return e.pacing.on }

// Postponed reports whether a client waits for a pause to end.
func (e *Executor) Postponed(c *client.Client) bool { return e.Paused() && c.Is(client.Paced) }

func (e *Executor) reviewPacing() {
	p, paused := &e.pacing, e.Paused()
	e.Store.HoldExpired, e.Memory.Paused = paused || e.role.Following, paused
	p.on = paused || p.asked || e.Memory.Strained() || e.Compactor.Strained()
}

// resumeIfDue starts each turn.
func (e *Executor) resumeIfDue() {
	if e.Paused() && e.Store.Now() > e.pacing.pauseEnd {
		for reason, one := range e.pacing.pauses {
			if one.pause != NotPaused && e.Store.Now() > one.end {
				e.Unpause(PauseReason(reason))
			}
		}
	} else if e.pacing.releasing() {
		e.releaseHeld()
	}
}

func (p *pacing) releasing() bool { return len(p.held) > 0 && !p.on }

// holds halts a client whose next command must wait. Its caller puts the command back.
func (e *Executor) holds(c *client.Client, spec *command.Spec, args [][]byte) bool {
	if spec == nil || !e.mustWait(c, spec, args) {
		return false
	}
	c.Flags |= client.Paced
	c.Arrived = 0
	e.throttleHeld(c)
	e.pacing.held = append(e.pacing.held, c)
	return true
}

// pausedInputBytesMax is more than a caller with a timeout sends before it waits for replies.
const pausedInputBytesMax = 1 << 20

func (e *Executor) throttleHeld(c *client.Client) {
	if !e.Paused() || c.Is(client.Primary) || c.Conn.InputLen() >= min(pausedInputBytesMax, e.Config.ClientQueryBufferLimit/2) {
		c.Conn.Throttle(true)
	}
}

// forgetHeld keeps clients that retry through a long pause from piling up.
func (p *pacing) forgetHeld(c *client.Client) {
	if at := slices.Index(p.held, c); at >= 0 {
		p.held = slices.Delete(p.held, at, at+1)
	}
}

func (e *Executor) mustWait(c *client.Client, spec *command.Spec, args [][]byte) bool {
	switch {
	case e.busy != nil || c.Is(client.Replica):
		return false
	case e.pacing.pause == PauseAll:
		return true
	case e.Paused() && c.Is(client.Primary):
		return true // Its offset is to stand still.
	case e.Paused():
		return e.mayChange(c, spec, args, command.Write|command.MayReplicate)
	}
	return e.mayChange(c, spec, args, command.Write)
}

// mayChange reports whether a command has one of the flags, or may run one that has.
func (e *Executor) mayChange(c *client.Client, spec *command.Spec, args [][]byte, flags command.Flags) bool {
	if RunsScript(spec) {
		return spec.Flags&command.ReadOnly == 0 && e.Hooks.ScriptFlags(spec, args)&scripting.NoWrites == 0
	}
	if c.Is(client.InMulti) && spec.FullName == "exec" {
		for spec, args := range c.Queue.All {
			if e.mayChange(c, spec, args, flags) {
				return true
			}
		}
	}
	return spec.Flags&flags != 0
}

func (e *Executor) releaseHeld() {
	for _, c := range e.pacing.held {
		c.Flags &^= client.Paced
		if !c.Conn.Failed() {
			c.Conn.Throttle(false)
			e.enqueue(c)
		}
	}
	clear(e.pacing.held)
	e.pacing.held = e.pacing.held[:0]
}
