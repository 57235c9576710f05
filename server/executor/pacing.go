package executor

import (
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
)

// pacing makes clients that want to write wait, while the others go on. It
// looks at whole windows, so it costs a command nothing while it is off.
type pacing struct {
	on    bool
	asked bool // by HoldWriters
	held  []*client.Client
}

// HoldWriters says whether writes must wait, from the next turn on. A client
// that waits is not read from, so what it sends meanwhile takes no memory.
func (e *Executor) HoldWriters(hold bool) {
	e.pacing.asked = hold
	e.reviewPacing()
}

// reviewPacing also holds writers who outrun eviction or compaction.
func (e *Executor) reviewPacing() {
	e.pacing.on = e.pacing.asked || e.Memory.Strained() || e.Compactor.Strained()
}

func (p *pacing) releasing() bool { return len(p.held) > 0 && !p.on }

func mayWrite(c *client.Client, spec *command.Spec) bool {
	return spec.Flags&command.Write != 0 || runsScript(spec) && spec.Flags&command.ReadOnly == 0 || c.Is(client.InMulti) && spec.FullName == "exec"
}

// holdWriters halts the window's writers, whose commands drain then puts back.
func (e *Executor) holdWriters(w *window) {
	for _, r := range w.requests[:w.count] {
		if c := r.client; r.spec != nil && !c.Is(client.Paced) && mayWrite(c, r.spec) {
			c.Flags |= client.Paced
			c.Conn.Throttle(true)
			e.pacing.held = append(e.pacing.held, c)
		}
	}
}

func (e *Executor) releaseWriters() {
	for _, c := range e.pacing.held {
		c.Flags &^= client.Paced
		c.Conn.Throttle(false)
		e.enqueue(c)
	}
	clear(e.pacing.held)
	e.pacing.held = e.pacing.held[:0]
}
