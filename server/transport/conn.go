package transport

import (
	"errors"
	"io"
	"net/netip"
	"syscall"
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
)

// A link moves one connection's bytes.
type link interface {
	// send passes on as much of the connection's cleared output as it can
	// without waiting, and brings the link in line with the connection's state.
	send()
	// queued returns how many bytes the link has taken and not yet sent. While
	// the connection is draining, the link marks it when that reaches zero.
	queued() int
	close()
}

type state uint8

const (
	stateOpen     state = iota
	stateDraining       // takes no more commands, and closes once its output is sent
	stateFailed         // closes at the next Flush
	stateEnded
)

// A Conn is one client's connection.
type Conn struct {
	input
	state     state
	marked    bool // in the hub's list of that name
	waiting   bool // likewise
	held      bool
	throttled bool
	trusted   bool // adopted
	watched   bool // see WakeWhenSent
	eof       bool // the client has finished sending

	// Out gathers replies. Call WantFlush after writing to it.
	Out resp.Writer
	// Owner is for the handler's use.
	Owner int
	// Tee, if set, is shown all input as it arrives.
	Tee func([]byte)

	listen    func() // of an adopted connection that is not read yet
	hub       *Hub
	link      link
	cleared   int // bytes at the front of Out that a Flush or Send has let go
	bytesOut  int64
	hardLimit int64
	softLimit int64
	softFor   time.Duration
	softSince time.Time
	reason    error
	endpoints
}

type endpoints struct {
	fd             int
	remote, local  string
	unix, loopback bool
	secure         bool
}

func tcpEndpoints(fd int, remote, local netip.AddrPort) endpoints {
	plain := func(a netip.AddrPort) string {
		return netip.AddrPortFrom(a.Addr().WithZone(""), a.Port()).String()
	}
	return endpoints{fd: fd, remote: plain(remote), local: plain(local), loopback: remote.Addr().IsLoopback()}
}

func unixEndpoints(fd int, path string) endpoints {
	return endpoints{fd: fd, remote: path + ":0", local: path + ":0", unix: true}
}

func (h *Hub) open(c *Conn, l link, e endpoints) {
	h.attach(c, l, e)
	h.handler.Opened(c)
}

// attach makes c one of the hub's connections.
func (h *Hub) attach(c *Conn, l link, e endpoints) {
	c.hub, c.link, c.endpoints = h, l, e
	c.framer.BulkLenMax = h.settings.BulkLenMax
	c.pinnedAt = unpinned
	c.Out.SetPool(&h.pool)
	h.conns[c] = struct{}{}
}

// RemoteAddr returns "ip:port", "[ip]:port" or, for a Unix socket, "path:0".
func (c *Conn) RemoteAddr() string { return c.remote }

// LocalAddr returns the server's end, in the forms of RemoteAddr.
func (c *Conn) LocalAddr() string { return c.local }

// IsUnix reports whether the client came through a Unix socket.
func (c *Conn) IsUnix() bool { return c.unix }

// IsTLS reports whether the client came through a TLS port.
func (c *Conn) IsTLS() bool { return c.secure }

// IsLoopback reports whether the client came from a loopback IP address.
func (c *Conn) IsLoopback() bool { return c.loopback }

// FD returns the socket's descriptor, for display.
func (c *Conn) FD() int { return c.fd }

// BytesOut returns how many bytes have left Out for the client.
func (c *Conn) BytesOut() int64 { return c.bytesOut }

// OutputLen returns how many bytes of replies are not yet sent.
func (c *Conn) OutputLen() int { return c.Out.Len() + c.link.queued() }

// HasNewOutput reports whether Out has bytes that no Flush or Send has let go.
func (c *Conn) HasNewOutput() bool { return c.Out.Len() > c.cleared }

// WantFlush makes the next Flush send Out.
func (c *Conn) WantFlush() {
	if !c.marked {
		c.marked = true
		c.hub.marked = append(c.hub.marked, c)
	}
}

// Hold keeps Out unsent and the connection open while a command of its own is
// half answered. Letting go implies WantFlush.
func (c *Conn) Hold(held bool) {
	if c.held && !held {
		c.WantFlush()
	}
	c.held = held
}

// Throttle stops reading, for a connection whose commands must wait: its further
// input stays with the system, and a half-close does not end it.
func (c *Conn) Throttle(throttled bool) {
	if c.throttled = throttled; !throttled {
		c.offsetAtEOF = -1 // The commands that have waited get a turn before a half-close counts.
		c.WantFlush()
	}
}

// WakeWhenSent says whether Poll is to return once the output of the next Flush has left.
func (c *Conn) WakeWhenSent(wake bool) {
	if wake && !c.watched {
		c.WantFlush()
	}
	c.watched = wake
}

// Send starts sending Out now, ahead of Flush. Out must end with a whole reply.
func (c *Conn) Send() {
	if !c.held && c.state < stateFailed {
		if c.overHardLimit() {
			c.fail(ErrOutputLimit)
		}
		c.cleared = c.Out.Len()
	}
	if c.state != stateEnded {
		c.link.send()
		c.Out.Settle()
	}
}

// sendable returns how many bytes at the front of Out may be sent now.
func (c *Conn) sendable() int {
	if c.held || c.state >= stateFailed {
		return 0
	}
	return min(c.cleared, c.Out.Len())
}

// CloseAfterReply takes no more commands, and closes once Out has been sent.
func (c *Conn) CloseAfterReply() {
	c.state = max(c.state, stateDraining)
	c.WantFlush()
}

// Close closes the connection at the next Flush, dropping unsent output.
func (c *Conn) Close() { c.fail(nil) }

// Sever is Close, which the client sees at once, however long the turn goes on.
// TLS has a goodbye to send first, so there it is just Close.
func (c *Conn) Sever() {
	if c.state != stateEnded && !c.secure {
		_ = syscall.Shutdown(c.fd, syscall.SHUT_RDWR) // It fails only if the client is gone.
	}
	c.Close()
}

// Closing reports whether the connection has stopped taking commands.
func (c *Conn) Closing() bool { return c.state != stateOpen }

// Failed reports whether the connection is closed, or will be with its output unsent.
func (c *Conn) Failed() bool { return c.state >= stateFailed }

// Leaving is Closing, or that the client has hung up with commands still to run.
func (c *Conn) Leaving() bool { return c.eof || c.Closing() }

// CloseOverQueryLimit is Close for a client whose queued commands exceed the query limit.
func (c *Conn) CloseOverQueryLimit() { c.fail(ErrQueryLimit) }

// CloseOverOutputLimit is Close for a client whose output has piled up elsewhere.
func (c *Conn) CloseOverOutputLimit() { c.fail(ErrOutputLimit) }

func (c *Conn) fail(reason error) {
	if c.state >= stateFailed {
		return
	}
	c.state, c.reason = stateFailed, reason
	c.WantFlush()
	switch {
	case errors.Is(reason, ErrQueryLimit):
		c.hub.stats.QueryLimitDisconnections++
	case errors.Is(reason, ErrOutputLimit):
		c.hub.stats.OutputLimitDisconnections++
	}
}

// SetOutputLimit closes the connection when its unsent output reaches hard
// bytes, or stays at soft or above for longer than softFor. Zero is no limit.
func (c *Conn) SetOutputLimit(hard, soft int64, softFor time.Duration) {
	c.hardLimit, c.softLimit, c.softFor = hard, soft, softFor
	c.Out.SetLimit(hard)
}

// CheckOutputLimit applies the output limits. Flush does so for the connections
// it sends to; a timer must do it for those that have gone quiet.
func (c *Conn) CheckOutputLimit(now time.Time) {
	switch {
	case c.overHardLimit():
		c.fail(ErrOutputLimit)
	case !c.overSoftLimit():
		c.softSince = time.Time{}
	case c.softSince.IsZero():
		c.softSince = now
	case now.Sub(c.softSince) > c.softFor:
		c.fail(ErrOutputLimit)
	}
}

func (c *Conn) overHardLimit() bool {
	return c.Out.Overflowed() || c.hardLimit > 0 && int64(c.OutputLen()) >= c.hardLimit
}

func (c *Conn) overSoftLimit() bool {
	return c.softLimit > 0 && int64(c.OutputLen()) >= c.softLimit
}

// flush is a marked connection's part of Flush.
func (c *Conn) flush() {
	if c.state == stateEnded {
		return // It stays marked, so that it is never listed again.
	}
	c.Send()
	if c.overSoftLimit() {
		c.CheckOutputLimit(time.Now())
	} else if c.softLimit > 0 {
		c.softSince = time.Time{}
	}
	c.marked = false
	if c.eof || c.state != stateOpen {
		c.windDown()
	}
}

// windDown takes a connection that is on its way out one step further.
func (c *Conn) windDown() {
	h := c.hub
	// A nested turn may leave commands for the outer one to run.
	if c.held || h.depth > 0 && (c.pinned() || c.state == stateOpen && c.InputLen() > 0) {
		if !c.waiting {
			c.waiting = true
			h.waiting = append(h.waiting, c)
		}
		return
	}
	if c.state == stateOpen {
		if c.throttled {
			return
		}
		// After a half-close, commands run for as long as each turn takes some.
		// A turn that takes none means a blocked client or an unfinished frame.
		if c.InputLen() > 0 && c.offset() > c.offsetAtEOF {
			c.offsetAtEOF = c.offset()
			c.WantFlush()
			return
		}
		c.state, c.reason = stateDraining, io.EOF
		c.link.send()
	}
	if c.state == stateFailed || c.OutputLen() == 0 {
		c.end()
		h.ended = append(h.ended, c)
	}
}

func (c *Conn) end() {
	c.state, c.marked = stateEnded, true
	c.link.close()
	c.Out.Reset()
	c.dropInput()
	delete(c.hub.conns, c)
}
