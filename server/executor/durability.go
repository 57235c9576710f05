package executor

import (
	"slices"
	"time"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
)

// receipt is the reply to a command that changed data, as a span of all that its
// connection is ever sent.
type receipt struct {
	client     *client.Client
	start, end int64
}

// noteReceipt is given the length that the client's output had before the command.
func (e *Executor) noteReceipt(c *client.Client, before int) {
	if !c.Is(client.Muted) {
		sent := c.Conn.BytesOut()
		e.receipts = append(e.receipts, receipt{c, sent + int64(before), sent + int64(c.Conn.Out.Len())})
	}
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

// RefuseWrites makes commands take the long path, on which why is asked about
// each write. With nil they take the short one again.
func (e *Executor) RefuseWrites(why func() error) {
	if e.writeRefusal, e.guarded = why, command.Protected; why != nil {
		e.guarded = ^command.Flags(0)
	}
}

// WriteRefusal is why data cannot be changed now, or nil. A script must ask before it writes.
func (e *Executor) WriteRefusal() error {
	if e.writeRefusal == nil || e.loading {
		return nil
	}
	return e.writeRefusal()
}

// checkData refuses a command that the data is not fit for.
func (e *Executor) checkData(c *client.Client, spec *command.Spec) error {
	flags, executing := spec.Flags, c.Is(client.InMulti) && spec.FullName == "exec"
	if executing {
		flags |= c.Queue.Flags()
	}
	switch {
	// A transaction from before the load can do anything.
	case e.loading && (flags&command.Loading == 0 || executing && !loadable(&c.Queue)):
		return ErrLoading
	// Health checks use PING.
	case e.writeRefusal != nil && (flags&command.Write != 0 || spec.FullName == "ping"):
		return e.WriteRefusal()
	}
	return nil
}

func loadable(queue *client.Queue) bool {
	for spec := range queue.All {
		if spec.Flags&command.Loading == 0 {
			return false
		}
	}
	return true
}
