package executor

import (
	"errors"
	"io"
	"time"

	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/logging"
	"github.com/kermes-db/kermes/server/transport"
)

// clients is the connected clients. A connection's Owner is its place in slots.
type clients struct {
	slots     []*client.Client
	freeSlots []int
	byID      map[int64]*client.Client
	lastID    int64
	checkAt   int
}

// noOwner marks a connection that was refused.
const noOwner = -1

// ProtectedModeRefusal is what a client on another machine is told.
const ProtectedModeRefusal = "DENIED Redis is running in protected mode: it has no password, so it serves only this machine. " +
	"To serve others, set a password with 'requirepass', or, if the network is trusted, set 'protected-mode no'. " +
	"Both work in the configuration file, as flags, and with CONFIG SET from this machine."

// Clients yields the connected clients, in no order.
func (e *Executor) Clients(yield func(*client.Client) bool) {
	for _, c := range e.clients.slots {
		if c != nil && !yield(c) {
			return
		}
	}
}

// ClientCount is the number of connected clients.
func (e *Executor) ClientCount() int { return len(e.clients.byID) }

// ClientByID returns a connected client, or nil.
func (e *Executor) ClientByID(id int64) *client.Client { return e.clients.byID[id] }

// connections is the executor as a transport.Handler.
type connections Executor

func (h *connections) Opened(conn *transport.Conn) {
	e := (*Executor)(h)
	c := &client.Client{Conn: conn, DB: e.Store.DBs()[0]}
	switch {
	case e.ClientCount() >= e.Config.MaxClients:
		e.refuseConnection(conn, "ERR max number of clients reached")
	case e.LocalOnly() && !c.Local():
		e.refuseConnection(conn, ProtectedModeRefusal)
	default:
		e.admit(c)
	}
}

// LocalOnly reports whether protected mode keeps other machines out.
func (e *Executor) LocalOnly() bool { return e.Config.ProtectedMode && e.Users.Default.NoPassword() }

func (e *Executor) refuseConnection(conn *transport.Conn, refusal string) {
	e.Stats.RejectedConnections++
	conn.Owner = noOwner
	conn.Out.Error(refusal)
	conn.CloseAfterReply()
}

func (e *Executor) admit(c *client.Client) {
	all := &e.clients
	if last := len(all.freeSlots) - 1; last >= 0 {
		c.Conn.Owner, all.freeSlots = all.freeSlots[last], all.freeSlots[:last]
	} else {
		c.Conn.Owner, all.slots = len(all.slots), append(all.slots, nil)
	}
	if all.byID == nil {
		all.byID = map[int64]*client.Client{}
	}
	all.lastID++
	c.ID, c.Created = all.lastID, time.Now().UnixMilli()
	c.LastActive = c.Created
	all.slots[c.Conn.Owner], all.byID[c.ID] = c, c
	e.Stats.Connections++
	e.logOut(c)
	e.ApplyOutputLimit(c)
	if e.Log.Enabled(logging.Verbose) {
		e.Log.Verbosef("Accepted %s", c.Conn.RemoteAddr())
	}
}

func (h *connections) Readable(conn *transport.Conn) {
	if conn.Owner == noOwner {
		return
	}
	e, c := (*Executor)(h), h.clients.slots[conn.Owner]
	if e.busy == nil && !c.Is(client.Halted) {
		e.noteArrival(c)
	} else if c.Is(client.Paced) {
		e.throttleHeld(c)
	}
	if e.enqueue(c); e.clientMemory.watched {
		e.measureAndEvict(c)
	}
}

func (h *connections) Closed(conn *transport.Conn, reason error) {
	if conn.Owner == noOwner {
		return
	}
	e := (*Executor)(h)
	all, c := &e.clients, e.clients.slots[conn.Owner]
	c.Flags |= client.Closing
	if w := e.Waiting.Of(c); w != nil {
		e.Waiting.Remove(w)
	}
	if c.Is(client.Paced) {
		e.pacing.forgetHeld(c)
	}
	e.forget(c)
	e.Tracker.Forget(c)
	if e.charge(c, 0); e.primary != nil && e.primary.Client == c {
		e.primary = nil
	}
	all.slots[conn.Owner], all.freeSlots = nil, append(all.freeSlots, conn.Owner)
	delete(all.byID, c.ID)
	e.logClosed(c, reason)
}

func (e *Executor) logClosed(c *client.Client, reason error) {
	switch {
	case errors.Is(reason, transport.ErrQueryLimit):
		e.Log.Warningf("Closing client that reached max query buffer length: id=%d addr=%s", c.ID, c.Conn.RemoteAddr())
	case errors.Is(reason, transport.ErrOutputLimit):
		e.Log.Warningf("Client id=%d addr=%s closed for overcoming of output buffer limits.", c.ID, c.Conn.RemoteAddr())
	case errors.Is(reason, transport.ErrHandshake):
		e.Log.Verbosef("Error accepting a client connection: %v (addr=%s laddr=%s)", reason, c.Conn.RemoteAddr(), c.Conn.LocalAddr())
	case errors.Is(reason, io.EOF) && e.Log.Enabled(logging.Verbose):
		e.Log.Verbosef("Client closed connection id=%d addr=%s", c.ID, c.Conn.RemoteAddr())
	}
}

func (e *Executor) forget(c *client.Client) {
	e.EndTransaction(c)
	e.Tracker.Disable(c)
	for _, hook := range e.Hooks.Reset {
		hook(c)
	}
}

// Reset makes a client as it was when it connected.
func (e *Executor) Reset(c *client.Client) {
	e.forget(c)
	c.Flags &^= client.ReplyOff | client.ReplySkipNext | client.NoTouch
	c.NoEvict, c.ReadsReplica = false, false
	c.DB, c.Name, c.Debugging = e.Store.DBs()[0], "", false
	c.Conn.Out.SetProtocol(2)
	e.logOut(c)
}

// EndTransaction drops a client's queued commands and watched keys.
func (e *Executor) EndTransaction(c *client.Client) {
	c.Flags &^= client.InMulti
	c.Queue.Reset()
	e.Watches.Unwatch(c)
	if e.Paused() {
		e.reviewPacing()
	}
}

// ApplyOutputLimit is called when a client's class may have changed.
func (e *Executor) ApplyOutputLimit(c *client.Client) {
	limit := e.Config.ClientOutputBufferLimit.Normal
	switch {
	// What a replica lacks waits in the backlog, where its limit is applied.
	case c.Is(client.Replica | client.Primary):
		limit = config.OutputLimit{}
	// A monitor's output grows whether or not it reads, so it never goes without a limit.
	case c.Is(client.Monitor) && limit.Hard == 0:
		limit = e.Config.ClientOutputBufferLimit.Replica
	case c.Is(client.Subscribed):
		limit = e.Config.ClientOutputBufferLimit.PubSub
	}
	if !c.Known && e.MustAuthenticate(c) {
		limit = config.OutputLimit{Hard: strangerOutputBytesMax}
	}
	c.Conn.SetOutputLimit(outputBytes(limit.Hard), outputBytes(limit.Soft), time.Duration(limit.SoftSeconds)*time.Second)
}

// outputBytes raises a tiny limit, because Redis does not count what fits in its fixed reply buffer.
func outputBytes(limit int) int64 {
	const uncountedBytes = 16 << 10
	if limit == 0 {
		return 0
	}
	return int64(max(limit, uncountedBytes))
}

// checkSomeClients gets round all clients once a second, and few of them faster.
func (e *Executor) checkSomeClients() {
	const perTickMin = 32
	all, now := &e.clients, time.Now()
	for range min(len(all.slots), len(all.slots)/e.Config.Hz+perTickMin) {
		all.checkAt = (all.checkAt + 1) % len(all.slots)
		c := all.slots[all.checkAt]
		if c == nil {
			continue
		}
		c.Conn.CheckOutputLimit(now)
		e.measure(c)
		unsent := c.Conn.OutputLen()
		if unsent < c.Unsent {
			c.LastActive = e.Store.Now() // It is reading a long reply.
		}
		c.Unsent = unsent
		idle := e.Store.Now() - c.LastActive
		if e.Config.Timeout > 0 && idle > int64(e.Config.Timeout)*1000 && !c.Is(client.Blocked|client.Paced|client.Replica|client.Primary|client.Monitor|client.Subscribed) {
			e.Log.Verbosef("Closing idle client")
			c.Close()
		}
	}
}
