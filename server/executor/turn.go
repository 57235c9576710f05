package executor

import (
	"time"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/diagnostics"
)

// backlogTurnMin is the length of a turn after which the next poll does not wait,
// and so shows which requests came in meanwhile.
const backlogTurnMin = 200 * time.Microsecond

// turn is the time of the loop's present turn, without its wait for something to do.
type turn struct {
	awake           bool
	began, previous time.Duration
	backlog         bool  // the previous one was long
	commandsBefore  int64 // Stats.Commands
}

// wake starts a turn's time, at the first input or else when the poll returns.
func (e *Executor) wake() {
	if t := &e.turn; !t.awake {
		t.awake, t.previous, t.began, t.commandsBefore = true, t.began, e.clock.sync(), e.Stats.Commands
	}
}

func (e *Executor) endTurn() {
	t, took := &e.turn, e.clock.sync()-e.turn.began
	t.awake, t.backlog = false, took >= backlogTurnMin
	e.Stats.Turns.Add(took)
	e.Stats.CommandsInATurnMax = max(e.Stats.CommandsInATurnMax, e.Stats.Commands-t.commandsBefore)
}

// noteArrival says since when a client's input may have been waiting. The system
// does not tell, so input that was there after a long turn counts from that turn's
// start, unless it may be an answer to that turn's replies.
func (e *Executor) noteArrival(c *client.Client) {
	e.wake()
	if c.Arrived = e.turn.began; e.turn.backlog && c.Served < e.turn.previous {
		c.Arrived = e.turn.previous
	}
}

// noteService comes before the first of a client's commands in a window.
func (e *Executor) noteService(c *client.Client) {
	if c.Served = e.clock.now; c.Arrived != 0 {
		waited := e.clock.now - c.Arrived
		c.Arrived = 0
		e.Stats.Waits.Add(waited)
		e.NoteLatency(diagnostics.ExecutorWait, waited)
	}
}
