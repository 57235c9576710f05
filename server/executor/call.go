package executor

import (
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
)

// depthMax is how deep calls nest: EXEC, a script in it, and the script's command.
const depthMax = 3

// frames is the calls in progress, outermost first.
type frames struct {
	depth int
	stack *[depthMax]frame
}

type handler = func(*command.Call) error

type frame struct {
	call   command.Call
	client *client.Client
	timed  bool
	began  time.Duration // of a timed call
}

// Client is who the running command is for: a connection, or a script's own Client.
func (e *Executor) Client() *client.Client { return e.frames.stack[e.frames.depth-1].client }

// Connection is the client that the running command, or the transaction or
// script around it, came from. It is nil between commands.
func (e *Executor) Connection() *client.Client {
	if e.frames.depth == 0 {
		return nil
	}
	return e.frames.stack[0].client
}

// Nested reports whether the running command is inside a transaction or script.
func (e *Executor) Nested() bool { return e.frames.depth > 1 }

// InScript reports whether a script made the running call.
func (e *Executor) InScript() bool { return e.Client() != e.Connection() }

// Call runs a command inside the running one, for a transaction or script. The
// caller has checked its arity and that it is allowed. It never blocks; its
// reply, or its error, goes to reply. Call reports whether it succeeded.
func (e *Executor) Call(c *client.Client, spec *command.Spec, args [][]byte, reply *resp.Writer) (ok bool) {
	_, ok = e.invoke(c, spec, spec.Run, args, reply)
	return ok
}

// invoke runs a command that has passed all checks. Its caller makes the client wait, if it asks for that.
func (e *Executor) invoke(c *client.Client, spec *command.Spec, run handler, args [][]byte, reply *resp.Writer) (wait *command.Wait, ok bool) {
	s, depth := e.Store, e.frames.depth
	f := &e.frames.stack[depth]
	call := &f.call
	f.client, call.Args, call.DB, call.Reply, call.Spec = c, args, c.DB, reply, spec
	call.Wait, call.Rewritten = nil, false
	e.Waiting.Ignoring = spec.Flags&command.WakesNobody != 0
	if f.timed = len(args) > briefArgsMax || !e.timing.trusts(spec); f.timed {
		e.startTiming(f)
	}
	if e.Leases.Len() > 0 && spec.Flags&(command.Write|command.KeepsLeases) == command.Write {
		e.Leases.Writing(call)
	}
	changes, replied := s.Changes(), reply.Len()

	e.frames.depth = depth + 1
	err := run(call)
	e.frames.depth = depth

	e.Waiting.Ignoring = false
	changed := s.Changes() != changes
	if changed && !call.Rewritten && spec.Flags&(command.Write|command.MayReplicate) != 0 {
		s.Effects.Repeat(call.DB.ID(), args)
	}
	if replyBytes := reply.Len() - replied; f.timed || replyBytes > briefReplyMax || e.timing.pulse.beaten() || e.memoryMoved() {
		e.endTiming(f, replyBytes)
	}
	if call.Wait != nil {
		return call.Wait, true
	}
	spec.Stats.Calls++
	e.Stats.Commands++
	c.CommandCount++
	if err != nil {
		spec.Stats.Failed++
		e.ReplyError(reply, err)
	}
	if connection := e.frames.stack[0].client; connection.Is(client.Tracking) {
		e.Tracker.AfterCommand(connection, call)
	}
	if s.Effects.Pending() && depth == 0 {
		e.noteEffects(c, replied, changed)
	}
	return nil, err == nil
}

func (e *Executor) newFrames() frames {
	stack := &[depthMax]frame{}
	for i := range stack {
		stack[i].call.Config = e.Config
	}
	stack[0].call.MayBlock = true
	return frames{stack: stack}
}
