package executor

import (
	"errors"
	"fmt"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/transport"
)

// PrimaryLink is the connection on which a replica gets its primary's stream.
// It goes through the window like any client's, so its keys are prefetched too.
type PrimaryLink struct {
	Client *client.Client
	// Applied is how many bytes of its input have taken effect. It never ends inside a transaction.
	Applied int64
	// Failed is told of a command that could not be applied, before Applied passes it.
	Failed func(error)

	replies resp.Writer
}

// AdoptPrimary makes a connection the link to the primary, until it closes.
func (e *Executor) AdoptPrimary(conn *transport.Conn, db int) *PrimaryLink {
	c := &client.Client{Conn: conn, DB: e.Store.DBs()[db]}
	e.admit(c)
	c.SetUser(e.Users.Superuser, true)
	c.Flags |= client.Primary | client.ReplyOff
	conn.SetOutputLimit(0, 0, 0)
	e.primary = &PrimaryLink{Client: c}
	return e.primary
}

// obey runs a command from the primary, which has made all the checks. No key
// expires under it: the primary says when one has.
func (e *Executor) obey(c *client.Client, spec *command.Spec, args [][]byte) {
	link, s := e.primary, e.Store
	var err error
	if spec == nil || spec.Flags&command.Write == 0 {
		spec, err = e.resolveEffect(args)
	}
	switch {
	case err != nil:
	case c.Is(client.InMulti) && spec.Flags&command.Unqueued == 0:
		c.Queue.Add(spec, args, &e.queueChunks)
		return
	default:
		call, errorsBefore := &e.frames.stack[0].call, e.Stats.ErrorReplies
		s.KeepExpired, call.MayBlock = true, false
		e.invoke(c, spec, spec.Run, args, &link.replies)
		s.KeepExpired, call.MayBlock = false, true
		if e.Stats.ErrorReplies > errorsBefore && !RunsScript(spec) {
			err = fmt.Errorf("%w (%s: %s)", ErrReplayFailed, spec.FullName, e.lastError)
		}
		link.replies.Reset()
	}
	if err != nil {
		link.Failed(err)
	}
	if !c.Is(client.InMulti) {
		link.Applied = e.readUpTo(c)
	}
	if e.settle(); e.Memory.Over() && !e.Paused() {
		e.makeRoom(c)
	}
}

// resolveEffect finds a command that a log or a primary may send.
func (e *Executor) resolveEffect(args [][]byte) (*command.Spec, error) {
	spec := e.Commands.ResolveLogged(args)
	err := checkEffect(spec, args)
	if errors.Is(err, errMisplaced) {
		switch spec.FullName {
		case "multi", "exec", "replconf", "cluster|setslot", "cluster|syncslots":
			err = nil
		}
	}
	return spec, err
}

// readUpTo is where the running command ends in its client's input.
func (e *Executor) readUpTo(c *client.Client) int64 {
	if w := e.window; w.next < w.count && w.requests[w.next].client == c {
		return w.requests[w.next].at.Offset()
	}
	return c.Conn.BytesIn() - int64(c.Conn.InputLen())
}

// holdPrimary keeps the primary's commands for later, since they cannot be refused.
func (e *Executor) holdPrimary() (release func()) {
	if e.primary == nil || e.primary.Client.Is(client.Halted) {
		return func() {}
	}
	c := e.primary.Client
	c.Flags |= client.Parked
	c.Conn.Throttle(true)
	return func() {
		c.Flags &^= client.Parked
		if !c.Conn.Failed() {
			c.Conn.Throttle(false)
			e.enqueue(c)
		}
	}
}
