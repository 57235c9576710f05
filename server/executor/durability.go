package executor

import (
	"slices"
	"time"

	"github.com/kermes-db/kermes/server/client"
)

// receipt is the reply to a command that changed data, as a span of all that its
// connection is ever sent.
type receipt struct {
	client     *client.Client
	start, end int64
}

// noteEffects is given the length that the client's output had before the command.
func (e *Executor) noteEffects(c *client.Client, before int, changed bool) {
	if e.NoteWriter(c); changed && !c.Is(client.Muted) {
		sent := c.Conn.BytesOut()
		e.receipts = append(e.receipts, receipt{c, sent + int64(min(before, c.Conn.Out.Len())), sent + int64(c.Conn.Out.Len())})
	}
}

// NoteWriter makes a client's next WAIT cover the effects so far, such as those of a job that worked for it.
func (e *Executor) NoteWriter(c *client.Client) {
	if !c.Wrote {
		c.Wrote, e.writers = true, append(e.writers, c)
	}
}

// TakeWriters yields the clients whose commands have had effects since the last call.
func (e *Executor) TakeWriters(each func(*client.Client)) {
	for _, c := range e.writers {
		c.Wrote = false
		each(c)
	}
	e.writers = slices.Delete(e.writers, 0, len(e.writers))
}

func (e *Executor) gather(turnBegan time.Duration) {
	for len(e.receipts) > 0 && e.clock.sync()-turnBegan < e.GatherFor && !e.Stopping() {
		if e.Hub.Poll(0); len(e.ready) == 0 {
			return
		}
		e.serveReady()
	}
}

// Disavow is for a BeforeReplies hook that could not keep this turn's changes:
// it puts an error in place of the reply of each command that made one.
func (e *Executor) Disavow(err error) {
	byClient := map[*client.Client][]receipt{}
	for _, r := range e.receipts {
		byClient[r.client] = append(byClient[r.client], r)
	}
	for c, receipts := range byClient {
		out := &c.Conn.Out
		// Neither output ends with a whole reply.
		if c.Is(client.Parked) || out.Overflowed() {
			c.Close()
			continue
		}
		replies, sent := slices.Clone(out.Bytes()), c.Conn.BytesOut()
		out.Reset()
		kept := sent
		for _, r := range receipts {
			out.Raw(replies[kept-sent : r.start-sent])
			e.ReplyError(out, err)
			kept = r.end
		}
		out.Raw(replies[kept-sent:])
	}
	e.dropReceipts()
}

// CloseWitnesses comes before Disavow if nobody may learn of the changes. It closes the clients that
// made none and have replies from this turn, since those may show one.
func (e *Executor) CloseWitnesses() {
	writers := map[*client.Client]bool{}
	for _, r := range e.receipts {
		writers[r.client] = true
	}
	for c := range e.Clients {
		if !writers[c] && !c.Is(client.Replica|client.Primary) && c.Conn.HasNewOutput() {
			c.Close()
		}
	}
}

func (e *Executor) dropReceipts() { e.receipts = slices.Delete(e.receipts, 0, len(e.receipts)) }

// Abandon is for a command that is cut short because the server is Stopping.
// Nothing of it, or of the transaction around it, is logged or answered.
func (e *Executor) Abandon() {
	running := e.Connection()
	e.abandoned = true
	if e.park(running); running.Conn != nil {
		e.unpark(running)
		running.Close()
	}
}
