// Package client is the state that the server keeps for each caller.
package client

import (
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/server/acl"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/transport"
	"github.com/kermes-db/kermes/store"
)

// Flags are the ways in which a client differs from the plain one, whose
// commands take the executor's short path.
type Flags uint32

// The flags.
const (
	Unauthenticated Flags = 1 << iota
	// Restricted is a client whose user may not do everything.
	Restricted
	InMulti
	Subscribed // to any channel or pattern
	Tracking
	NoTouch
	// Asking is a client that may use a slot which is being imported.
	Asking
	ReplyOff
	ReplySkip     // no reply to the running command
	ReplySkipNext // no reply to the next one
	// Replica is a client that is sent the effect stream in place of replies.
	Replica
	// Primary is a replica's link to its primary, whose commands pass no checks.
	Primary
	// Monitor is a client that is sent every command.
	Monitor
	// Bulky is a client with so much memory that it is measured again after each command.
	Bulky
	Blocked
	// Parked is a client whose command is still running while others are served.
	Parked
	// Paced is a client that waits for a pause to end, or for a snapshot, eviction or compaction to catch up.
	Paced
	// Closing is a client none of whose further commands run.
	Closing

	// Muted clients get no reply to the running command.
	Muted = ReplyOff | ReplySkip
	// Halted clients keep their input unread.
	Halted = Blocked | Parked | Paced | Closing
)

// Client is a connection or, without a Conn, a caller inside the server such as a script.
type Client struct {
	Flags Flags
	// Ready is true while the client is in the executor's line.
	Ready bool
	// Running is true while one of its commands is.
	Running bool
	// ReadsReplica is true after READONLY. It is no flag, since such reads take the short path.
	ReadsReplica bool
	// Wrote is true from a command with effects until Executor.TakeWriters.
	Wrote bool

	Conn *transport.Conn
	DB   *store.DB
	User *acl.User // of a connection

	LastCommand  *command.Spec
	LastActive   int64 // Unix milliseconds
	CommandCount int64
	// Arrived is since when its input has waited, or 0, and Served when its commands
	// last began to run. Both are by the executor's clock.
	Arrived, Served time.Duration

	ID                        int64
	Created                   int64 // Unix milliseconds
	Name, LibName, LibVersion string

	Queue Queue

	// Replicated and Logged are how far the replicas' stream and the log went after its last effect.
	Replicated, Logged int64

	// Charged is the client's share of the server's used memory, in bytes.
	Charged int
	// Unsent is the bytes of its output at its last regular check.
	Unsent int
	// Owed is the part of the replication backlog that a replica is yet to be given, in bytes.
	Owed int
	// Known is true once it has been logged in.
	Known bool
	// Debugging has its next EVAL run in the debugger.
	Debugging bool
	// NoEvict spares it from maxmemory-clients.
	NoEvict bool

	pushes *resp.Writer // those that wait for the running command's reply
}

// Is reports whether the client has any of the flags.
func (c *Client) Is(flags Flags) bool { return c.Flags&flags != 0 }

// Set turns flags on or off.
func (c *Client) Set(flags Flags, on bool) {
	if c.Flags &^= flags; on {
		c.Flags |= flags
	}
}

// Context is where its commands are, for the log of denials.
func (c *Client) Context() acl.Context {
	if c.Is(InMulti) {
		return acl.InTransaction
	}
	return acl.TopLevel
}

// SetUser also lifts or imposes the limits on strangers' input.
func (c *Client) SetUser(user *acl.User, authenticated bool) {
	c.User, c.Known = user, c.Known || authenticated
	c.Set(Restricted, !user.Unrestricted())
	c.Set(Unauthenticated, !authenticated)
	c.Conn.SetAuthenticated(authenticated)
}

// Local reports whether the client is on this machine.
func (c *Client) Local() bool { return c.Conn == nil || c.Conn.IsUnix() || c.Conn.IsLoopback() }

// BufferBytes is the memory of a connection's input, queued commands and unsent replies.
func (c *Client) BufferBytes() int { return c.Conn.InputLen() + c.Queue.Size() + c.Conn.OutputLen() }

// Push returns where to write a message that the client did not ask for. One
// caused by its own command is sent after that command's reply.
func (c *Client) Push() *resp.Writer {
	if !c.Running {
		c.Conn.WantFlush()
		return &c.Conn.Out
	}
	if c.pushes == nil {
		c.pushes = &resp.Writer{}
	}
	c.pushes.SetProtocol(c.Conn.Out.Protocol())
	c.pushes.SetLimit(c.Conn.Out.Limit())
	return c.pushes
}

// EndCommand follows the reply of each command.
func (c *Client) EndCommand() {
	if c.Running = false; c.pushes != nil {
		c.sendPushes()
	}
}

func (c *Client) sendPushes() {
	if c.pushes.Len() > 0 || c.pushes.Overflowed() {
		c.pushes.MoveTo(&c.Conn.Out)
	}
}

// CloseAfterReply closes the connection once its replies are sent.
func (c *Client) CloseAfterReply() {
	c.Flags |= Closing
	c.Conn.CloseAfterReply()
}

// Close closes the connection and drops its unsent replies.
func (c *Client) Close() {
	c.Flags |= Closing
	c.Conn.Close()
}
