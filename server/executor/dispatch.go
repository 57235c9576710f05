package executor

import (
	"errors"
	"strings"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/routing"
)

// errorCodesMax bounds INFO's error counts, since scripts can make up codes.
const errorCodesMax = 128

// dispatch takes a command from a connection. A nil spec means that it is unknown or has the wrong arity.
func (e *Executor) dispatch(c *client.Client, spec *command.Spec, args [][]byte) {
	c.LastCommand = spec
	if c.Flags&^client.Restricted == 0 && spec != nil && spec.Flags&e.guarded == 0 && e.busy == nil && !e.Memory.Over() &&
		(c.Flags == 0 || c.User.Allows(spec, args)) && (e.router == nil || e.router.Plainly(c, spec, args)) {
		c.Running = true
		if wait, _ := e.invoke(c, spec, spec.Run, args, &c.Conn.Out); wait != nil {
			e.block(c, spec, args, wait)
		}
		c.EndCommand()
		e.settle()
		return
	}
	e.dispatchSlowly(c, spec, args)
}

func (e *Executor) dispatchSlowly(c *client.Client, spec *command.Spec, args [][]byte) {
	if c.Is(client.Primary) {
		e.obey(c, spec, args)
		return
	}
	e.timing.interrupt()
	if c.Is(client.ReplySkipNext) {
		c.Flags = c.Flags&^client.ReplySkipNext | client.ReplySkip
	}
	out, muted, replica := &c.Conn.Out, c.Is(client.Muted), c.Is(client.Replica)
	// First, so that the client hears of keys evicted for this command before its reply.
	err := e.check(c, spec, args)
	mark := out.Mark()
	c.Running = true
	switch {
	case err != nil:
		e.reject(c, args, err)
	case c.Is(client.InMulti) && spec.Flags&command.Unqueued == 0:
		e.queue(c, spec, args)
	default:
		noTouch := e.Store.SetNoTouch(c.Is(client.NoTouch))
		if wait, _ := e.invoke(c, spec, spec.Run, args, &c.Conn.Out); wait != nil {
			e.block(c, spec, args, wait)
		}
		e.Store.SetNoTouch(noTouch)
	}
	if muted && c.Is(client.Muted) && (spec == nil || spec.Flags&command.RepliesByPush == 0) {
		out.Truncate(mark)
	}
	if replica && out.Mark() != mark {
		e.refuseReplicaReply(c, args, err)
	}
	if !c.Is(client.Blocked) {
		c.Flags &^= client.ReplySkip
		// ASKING lasts for one command or transaction.
		if c.Is(client.Asking) && !c.Is(client.InMulti) && (spec == nil || spec.FullName != "asking") {
			c.Flags &^= client.Asking
		}
	}
	c.EndCommand()
	if c.Is(client.Bulky) {
		e.measureAndEvict(c)
	}
	e.settle()
}

// refuseReplicaReply closes a replica that would take a reply for part of the stream.
func (e *Executor) refuseReplicaReply(c *client.Client, args [][]byte, err error) {
	name := command.Excerpt(args[0], len(args[0]))
	if c.LastCommand != nil {
		name = c.LastCommand.FullName
	}
	if err != nil {
		e.Log.Warningf("== CRITICAL == This master is sending an error to its replica: '%s' after processing the command '%s'",
			strings.TrimPrefix(command.ErrorText(err), "ERR "), name)
	}
	e.Log.Warningf("Replica generated a reply to command '%s', disconnecting it: %s", name, e.Hooks.DescribeClient(c))
	c.Close()
}

// settle follows each command and job: its effects become one unit, and then
// the clients that it unblocks are served.
func (e *Executor) settle() {
	if e.Store.Effects.Pending() || e.Waiting.Pending() {
		e.settleSlowly()
	}
}

func (e *Executor) settleSlowly() {
	e.timing.interrupt()
	if e.abandoned {
		e.Store.Effects.Discard()
	} else if e.busy == nil {
		e.Store.Effects.Commit()
		e.Waiting.Serve(e.retry)
	}
}

// check returns why a command may not run now, if it may not.
func (e *Executor) check(c *client.Client, spec *command.Spec, args [][]byte) error {
	if spec == nil {
		if spec = e.Commands.Resolve(args); spec == nil {
			return e.Commands.Unknown(args)
		}
		return spec.ArityError()
	}
	switch {
	case spec.Flags&command.Protected != 0 && !e.Config.EnableDebugCommand.Allows(c.Local()):
		return command.Error(`ERR DEBUG command not allowed. If the enable-debug-command option is set to "local", ` +
			`you can run it from a local connection, otherwise you need to set this option in the configuration file, ` +
			`and then restart the server.`)
	case e.MustAuthenticate(c) && spec.Flags&command.NoAuth == 0:
		return command.Error("NOAUTH Authentication required.")
	case c.Is(client.InMulti) && spec.Flags&command.NoMulti != 0:
		return command.Error("ERR Command not allowed inside a transaction")
	}
	if err := e.checkAccess(c, spec, args); err != nil {
		return err
	}
	if err := e.checkRoute(c, spec, args); err != nil {
		return err
	}
	switch {
	case e.outOfMemoryFor(c, spec, args):
		return ErrOutOfMemory
	case c.Is(client.Subscribed) && c.Conn.Out.Protocol() == 2 && spec.Flags&command.WhileSubscribed == 0:
		return command.Error("ERR Can't execute '" + spec.FullName +
			"': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context")
	case c.Is(client.Monitor|client.Replica) && spec.Flags&(command.ReadOnly|command.Write|command.MayReplicate) != 0:
		return command.Error("ERR Replica can't interact with the keyspace")
	case e.busy != nil && !e.loading && spec.Flags&command.AllowBusy == 0:
		return e.busy
	}
	return e.checkData(c, spec, args)
}

func (e *Executor) reject(c *client.Client, args [][]byte, err error) {
	// A web page can make a browser send these lines, with commands in the body.
	if command.Is(args[0], "post") || command.Is(args[0], "host:") {
		e.Log.Warningf("Possible SECURITY ATTACK detected: %s sent an HTTP request. Connection aborted.", c.Conn.RemoteAddr())
		c.CloseAfterReply()
		return
	}
	spec := e.Commands.Resolve(args)
	if c.LastCommand = spec; spec != nil {
		spec.Stats.Rejected++
	}
	if spec != nil && spec.FullName == "exec" {
		e.EndTransaction(c)
		if _, routed := errors.AsType[routing.Refusal](err); !routed {
			err = command.Error("EXECABORT Transaction discarded because of: " + strings.TrimPrefix(command.ErrorText(err), "ERR "))
		}
	} else if c.Is(client.InMulti) {
		c.Queue.Refused = true
	}
	if c.Is(client.Tracking) {
		e.Tracker.AfterRequest(c, spec)
	}
	e.ReplyError(&c.Conn.Out, err)
}

func (e *Executor) queue(c *client.Client, spec *command.Spec, args [][]byte) {
	if !c.Queue.Refused {
		c.Queue.Add(spec, args, &e.queueChunks)
	}
	if c.Queue.Size() > e.Config.ClientQueryBufferLimit {
		c.Flags |= client.Closing
		c.Conn.CloseOverQueryLimit()
		return
	}
	c.Conn.Out.Status("QUEUED")
}

// ReplyError sends an error and counts it.
func (e *Executor) ReplyError(out *resp.Writer, err error) {
	text := command.ErrorText(err)
	out.Error(text)
	e.CountError(text)
}

// CountError counts an error reply under its code.
func (e *Executor) CountError(text string) {
	e.Stats.ErrorReplies++
	e.lastError = text
	const codeLenMax = 32
	code, _, found := strings.Cut(text[:min(len(text), codeLenMax)], " ")
	if !found {
		code = "ERR"
	}
	if e.Stats.ErrorsByCode == nil {
		e.Stats.ErrorsByCode = map[string]int64{}
	}
	if _, known := e.Stats.ErrorsByCode[code]; known || len(e.Stats.ErrorsByCode) < errorCodesMax {
		e.Stats.ErrorsByCode[strings.Clone(code)]++
	}
}
