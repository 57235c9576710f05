package executor

import (
	"github.com/kermes-db/kermes/encoding/slot"
	"github.com/kermes-db/kermes/scripting"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/routing"
)

// startRouting makes the server a node of a cluster, which is down until Routes says otherwise.
func (e *Executor) startRouting() {
	e.Routes = &routing.Table{}
	e.router = routing.NewRouter(e.Routes, e.Config, e.Store)
	e.dropper = &routing.Dropper{Table: e.Routes, Config: e.Config, Store: e.Store, Held: e.WritersWait}
	e.AddJob(e.dropper)
	e.Hooks.RoleChanged = append(e.Hooks.RoleChanged, e.dropper.Abandon)
	// After a restart, keys that were left would pass for an import that was cut short.
	e.Hooks.BeforeShutdown = append(e.Hooks.BeforeShutdown, func(config.ShutdownOptions) error {
		e.FinishDrops()
		return nil
	})
	// Reads may be allowed while the cluster is down, and block.
	e.Hooks.Tick = append(e.Hooks.Tick, e.router.Release, func() {
		if !e.Routes.Up() {
			e.redirectWaiters()
		}
	})
}

// RoutesChanged follows each batch of changes to Routes.
func (e *Executor) RoutesChanged() {
	moved := e.Routes.TakeMoved()
	if len(moved) > 0 || !e.Routes.Up() {
		e.redirectWaiters()
	}
	if len(moved) > 0 {
		e.dropper.Review()
		for _, hook := range e.Hooks.SlotsMoved {
			hook(moved)
		}
	}
}

// DropSlot deletes, in the background, the keys of a slot that Routes gives to another node.
func (e *Executor) DropSlot(number int) { e.dropper.Add(number) }

// FinishDrops deletes the rest of the lost slots' keys now, unless a load or a script is under way.
// It is called between commands, before the data passes to someone who would not know that they are stale.
func (e *Executor) FinishDrops() {
	if e.busy == nil && !e.loading {
		e.dropper.Run(func() bool { return true })
	}
}

func (e *Executor) redirectWaiters() {
	for _, w := range e.Waiting.All() {
		if key, onKeys := w.FirstKey(); onKeys {
			c := w.Client
			verdict := e.Routes.Waiting(slot.Of(key), c.ReadsReplica && w.Spec.Flags&command.Write == 0)
			if err := verdict.Err(c.Conn.IsTLS()); err != nil {
				e.Unblock(c, err)
			}
		}
	}
}

// routed reports whether a caller's commands are judged by their slots. Those of a primary or a log are not.
func (e *Executor) routed(c *client.Client) bool {
	return e.router != nil && c.Conn != nil && !c.Is(client.Primary)
}

// checkRoute returns the routing.Refusal of a command that the client sent itself, if there is one.
func (e *Executor) checkRoute(c *client.Client, spec *command.Spec, args [][]byte) error {
	if !e.routed(c) {
		return nil
	}
	if !c.Is(client.InMulti) || spec.FullName != "exec" {
		return e.route(c, spec, args).Err(c.Conn.IsTLS())
	}
	e.router.Begin()
	for spec, args := range c.Queue.All {
		e.router.Add(spec, args)
	}
	verdict := e.decide(c, spec, args)
	c.Queue.Slot = verdict.Slot
	return verdict.Err(c.Conn.IsTLS())
}

// Reroute is for a woken command: it returns the routing.Refusal that it would meet if it were sent now.
func (e *Executor) Reroute(call *command.Call) error {
	return e.checkRoute(e.Client(), call.Spec, call.Args)
}

func (e *Executor) route(c *client.Client, spec *command.Spec, args [][]byte) routing.Verdict {
	e.router.Begin()
	e.router.Add(spec, args)
	return e.decide(c, spec, args)
}

func (e *Executor) decide(c *client.Client, spec *command.Spec, args [][]byte) routing.Verdict {
	return e.router.Decide(routing.Caller{
		Asking: c.Is(client.Asking), ReadsReplica: c.ReadsReplica, Migrates: spec.FullName == "migrate",
		Writes: func() bool { return e.declaresWrite(c, spec, args) },
	})
}

// declaresWrite gives a script without a shebang the benefit of the doubt: its commands are routed one by one.
func (e *Executor) declaresWrite(c *client.Client, spec *command.Spec, args [][]byte) bool {
	if RunsScript(spec) {
		return e.Hooks.ScriptFlags(spec, args)&(scripting.NoWrites|scripting.Undeclared) == 0
	}
	if c.Is(client.InMulti) && spec.FullName == "exec" {
		for spec, args := range c.Queue.All {
			if e.declaresWrite(c, spec, args) {
				return true
			}
		}
	}
	return spec.Flags&command.Write != 0
}

// ScriptSlot is the slot to which a starting script is bound by its keys or its transaction, or routing.NoSlot.
func (e *Executor) ScriptSlot(keys [][]byte) int {
	switch c := e.Connection(); {
	case e.router == nil:
	case len(keys) > 0:
		return e.Store.Prefetcher.SlotOf(keys[0], 0)
	case c.Is(client.InMulti):
		return c.Queue.Slot
	}
	return routing.NoSlot
}

// RouteInScript judges a command of the running script. It returns the command's slot, or routing.NoSlot.
func (e *Executor) RouteInScript(spec *command.Spec, args [][]byte) (int, error) {
	c := e.Connection()
	if !e.routed(c) {
		return routing.NoSlot, nil
	}
	verdict := e.route(c, spec, args)
	return verdict.Slot, verdict.ErrInScript(spec)
}
