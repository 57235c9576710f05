package executor

import (
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/transport"
	"github.com/kermes-db/kermes/store"
)

const (
	windowSize = store.PrefetchMax
	// retainedArgsMax bounds the argument list that is kept after a huge command.
	retainedArgsMax = 1 << 14
)

// window is commands that have been read ahead, so that their keys can be
// prefetched together. Reading ahead is a guess: when a client turns out unable
// to go on, its further commands are un-read.
type window struct {
	requests [windowSize]request
	count    int
	bytes    int // of input
	next     int // the first that has not been started
	args     [][]byte
}

type request struct {
	client     *client.Client
	spec       *command.Spec // nil unless the command exists and the arity is right
	at         transport.Mark
	start, end int // in the window's args
	firstKey   int // in the prefetcher
}

func (e *Executor) enqueue(c *client.Client) {
	if !c.Ready {
		c.Ready = true
		e.ready = append(e.ready, c)
	}
}

func (e *Executor) serveReady() {
	for w := e.window; e.readyAt < len(e.ready) && !e.Stopping(); {
		if e.fill(w); w.count == 0 {
			break
		}
		e.Store.Prefetcher.Run()
		e.drain(w)
		e.Store.Prefetcher.Reset()
	}
	if e.readyAt == len(e.ready) {
		clear(e.ready)
		e.ready, e.readyAt = e.ready[:0], 0
	}
}

func (e *Executor) fill(w *window) {
	if cap(w.args) > retainedArgsMax {
		w.args = nil
	}
	w.count, w.bytes, w.next, w.args = 0, 0, 0, w.args[:0]
	for e.readyAt < len(e.ready) {
		c := e.ready[e.readyAt]
		if !c.Is(client.Halted) {
			unread := c.Conn.InputLen()
			exhausted := e.readAhead(w, c)
			if w.bytes += unread - c.Conn.InputLen(); !exhausted {
				return
			}
		}
		c.Ready = false
		e.readyAt++
	}
}

// readAhead adds a client's commands to the window, and reports whether that was all of them.
func (e *Executor) readAhead(w *window, c *client.Client) (exhausted bool) {
	prefetcher, first := &e.Store.Prefetcher, w.count
	c.LastActive = e.Store.Now()
	// Pipelines repeat themselves, so a command whose keys would not all be prefetched waits for the next window.
	for keys := 1; w.count < windowSize && prefetcher.Len()+max(keys, 1) <= store.PrefetchMax; {
		start := len(w.args)
		extended, at, err := c.Conn.Next(w.args)
		if err != nil {
			// The commands before it run first, and may change what is allowed.
			if w.count == first {
				e.refuseInput(c, err)
			}
			return w.count == first
		}
		if len(extended) == start {
			return true
		}
		w.args = extended
		args := extended[start:]
		spec, firstKey := e.Commands.Resolve(args), prefetcher.Len()
		if spec != nil && spec.Accepts(len(args)) {
			spec.Prefetch(prefetcher, c.DB, args)
		} else {
			spec = nil
		}
		// Field by field: a struct that is built and then copied stalls on its own stores.
		r := &w.requests[w.count]
		r.client, r.spec, r.at, r.start, r.end, r.firstKey = c, spec, at, start, len(extended), firstKey
		w.count, keys = w.count+1, prefetcher.Len()-firstKey
	}
	return false
}

func (e *Executor) refuseInput(c *client.Client, err error) {
	e.Log.Verbosef("%v from client id=%d addr=%s", err, c.ID, c.Conn.RemoteAddr())
	e.ReplyError(&c.Conn.Out, err)
	c.CloseAfterReply()
}

func (e *Executor) drain(w *window) {
	var previous *client.Client
	began := e.readClock()
	e.timing.beginWindow(w, e.Stats.Commands)
	e.Stats.Requests += int64(w.count)
	for w.next < w.count {
		r := &w.requests[w.next]
		c := r.client
		if c.Is(client.Halted) || c.Conn.Out.Overflowed() || e.pacing.on && e.holds(c, r.spec, w.args[r.start:r.end]) {
			e.unread(w)
			continue
		}
		if c != previous {
			previous = c
			c.Conn.WantFlush()
			e.noteService(c)
		}
		w.next++
		e.Store.Prefetcher.Expect(r.firstKey)
		e.dispatch(c, r.spec, w.args[r.start:r.end:r.end])
	}
	if e.timing.readAt != e.Stats.Commands {
		e.readClock()
	}
	if e.timing.interrupt(); e.busy == nil {
		e.Stats.CommandTime += e.clock.now - began
	}
}

// unread gives the next client's commands back to its connection.
func (e *Executor) unread(w *window) {
	r := &w.requests[w.next]
	r.client.Conn.Rewind(r.at)
	if r.client.Conn.Out.Overflowed() {
		r.client.Flags |= client.Closing // The transport closes it when the turn ends.
	}
	for w.next < w.count && w.requests[w.next].client == r.client {
		w.next++
		e.Stats.Requests--
	}
}

// ServeOthers is for a command that has been running for too long: it takes one
// turn for the other clients, who are told refusal unless their command is
// AllowBusy. The store's time stands still meanwhile.
func (e *Executor) ServeOthers(refusal error) { e.takeInnerTurn(refusal, e.serveReady) }

func (e *Executor) takeInnerTurn(refusal error, serve func()) {
	e.stopIfRequested()
	outer, running := e.window, e.Connection()
	e.park(running)
	defer e.holdPrimary()()
	muted, callers := e.Store.Effects.Muted, e.frames
	e.busy, e.window, e.frames = refusal, &window{}, e.newFrames()
	e.Hub.Nested(func() {
		e.Hub.Poll(0)
		serve()
		e.sendReplies()
	})
	e.busy, e.window, e.frames, e.Store.Effects.Muted = nil, outer, callers, muted
	e.unpark(running)
}

// TakeCommand is for a command that converses with its client, and keeps the others waiting
// for the reason busy. It sends what was written, and returns the client's next request if that has arrived.
func (e *Executor) TakeCommand(busy error) (words []string, err error) {
	conn := e.Connection().Conn
	e.takeInnerTurn(busy, func() {})
	e.Hub.Nested(func() {
		conn.Send()
		var args [][]byte
		args, _, err = conn.Next(nil)
		for _, arg := range args {
			words = append(words, string(arg))
		}
	})
	return words, err
}

// park sets the running command's client aside, if there is one, and gives the
// commands that were read ahead back.
func (e *Executor) park(running *client.Client) {
	for w := e.window; w.next < w.count; e.unread(w) {
		e.enqueue(w.requests[w.next].client)
	}
	e.Store.Prefetcher.Reset()
	if running != nil && running.Conn != nil {
		running.Flags |= client.Parked
		running.Conn.Hold(true)
	}
}

func (e *Executor) unpark(running *client.Client) {
	if running != nil && running.Conn != nil {
		running.Flags &^= client.Parked
		running.Conn.Hold(false)
		running.Conn.WantFlush()
		e.enqueue(running)
	}
}
