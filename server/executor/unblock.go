package executor

import (
	"github.com/kermes-db/kermes/server/blocking"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/store"
)

func (e *Executor) block(c *client.Client, spec *command.Spec, args [][]byte, wait *command.Wait) {
	e.Waiting.Add(c, spec, args, wait)
	// Such a wait ends by itself, so a half-close must not drop the commands after it.
	if wait.Resume != nil {
		c.Conn.Throttle(true)
	}
}

// retry runs a blocked client's command again.
func (e *Executor) retry(w *blocking.Waiter) {
	c := w.Client
	if c.Conn.Leaving() && w.Command.Resume == nil {
		// What it took would be lost.
		c.CloseAfterReply()
		e.Waiting.Remove(w)
		return
	}
	if w.Command.Resume == nil && e.rejectWaiter(w) {
		return
	}
	mark := c.Conn.Out.Mark()
	c.Running = true
	run := w.Spec.Run
	if w.Command.Resume != nil {
		run = w.Command.Resume
	}
	noTouch := e.Store.SetNoTouch(c.Is(client.NoTouch))
	wait, _ := e.invoke(c, w.Spec, run, w.Command.Args, &c.Conn.Out)
	e.Store.SetNoTouch(noTouch)
	if c.Is(client.Muted) {
		c.Conn.Out.Truncate(mark)
	}
	c.EndCommand()
	e.Store.Effects.Commit()
	if wait != nil {
		e.Waiting.SetRetry(w, wait.RetryAt)
	} else {
		e.release(w)
	}
}

// rejectWaiter ends the wait of a client whose user has lost the right to its command, or whose keys have left.
func (e *Executor) rejectWaiter(w *blocking.Waiter) bool {
	err := e.checkAccess(w.Client, w.Spec, w.Command.Args)
	if err == nil {
		err = e.checkRoute(w.Client, w.Spec, w.Command.Args)
	}
	if err == nil {
		return false
	}
	if w.Spec.Stats.Rejected++; !w.Client.Is(client.Muted) {
		e.ReplyError(&w.Client.Conn.Out, err)
	}
	e.release(w)
	return true
}

func (e *Executor) release(w *blocking.Waiter) {
	c := w.Client
	if w.Command.Resume != nil {
		c.Conn.Throttle(false)
	}
	e.Waiting.Remove(w)
	c.Flags &^= client.ReplySkip | client.Asking
	c.LastActive = e.Store.Now()
	c.Conn.WantFlush()
	e.enqueue(c)
}

// Unblock ends a client's wait with an error or, given nil, as if its time was
// up. It reports whether the client was blocked.
func (e *Executor) Unblock(c *client.Client, err error) bool {
	w := e.Waiting.Of(c)
	if w == nil || w.Command.Resume != nil {
		return false
	}
	w.Spec.Stats.Calls++
	e.Stats.Commands++
	c.CommandCount++
	switch {
	case c.Is(client.Muted):
	case err != nil:
		w.Spec.Stats.Failed++
		e.ReplyError(&c.Conn.Out, err)
	case w.Command.GiveUp != nil:
		w.Command.GiveUp(c.DB, w.Command.Args, &c.Conn.Out)
	default:
		c.Conn.Out.NullArray()
	}
	e.release(w)
	return true
}

func (e *Executor) timeOutWaiters() {
	now := e.Store.Now()
	for w, alarm := e.Waiting.Next(); w != nil && alarm < now; w, alarm = e.Waiting.Next() {
		if deadline := w.Command.Deadline; deadline != store.NoDeadline && deadline < now {
			e.Unblock(w.Client, nil)
		} else if e.Paused() && w.Spec.Flags&command.Write != 0 {
			e.Waiting.SetRetry(w, now+e.TickPeriod().Milliseconds())
		} else {
			e.retry(w)
			e.settle()
		}
	}
}
