// Package transport connects clients to the executor.
//
// A Conn is one state machine (input, output, limits, closing) fed by either of
// two links: the executor's own epoll loop, or redcon's server with goroutines
// for each connection. The executor works in turns:
//
//	Poll   accept, read once from each readable connection
//	Next   take commands, execute them, write replies to Out
//	Flush  send replies, put away unread input, finish closes
//
// Everything but Wake belongs to the executor's goroutine. It gains nothing from
// being locked to a thread, and GOMAXPROCS should be at least 2.
package transport

import (
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
)

// Reasons for a close, besides io.EOF and the system's errors.
var (
	ErrQueryLimit  = errors.New("query buffer limit reached")
	ErrOutputLimit = errors.New("output buffer limit reached")
)

// A Handler is told what happens to connections.
type Handler interface {
	// Opened may write a refusal and call CloseAfterReply.
	Opened(*Conn)
	// Certified comes before any input from a client whose TLS certificate was verified.
	Certified(c *Conn, commonName string)
	// Readable says that new input is buffered.
	Readable(*Conn)
	// Closed is called exactly once, from Flush or Hub.Close. The error is nil
	// if the executor asked for the close, and net.ErrClosed from Hub.Close.
	Closed(*Conn, error)
}

// Settings apply to all connections. A limit of zero takes Redis's default.
type Settings struct {
	BulkLenMax     int64         // bytes in one argument
	QueryBufferMax int64         // unread bytes of one connection
	KeepAlive      time.Duration // for TCP connections accepted later; zero is off
}

const (
	defaultBulkLenMax     = 512 << 20
	defaultQueryBufferMax = 1 << 30
)

// Stats are totals since the hub was made.
type Stats struct {
	BytesIn, BytesOut         int64
	Reads, Writes             int64
	QueryLimitDisconnections  int64
	OutputLimitDisconnections int64
	AcceptFailures            int64 // such as running out of descriptors
}

// A Hub owns a server's listeners and connections.
type Hub struct {
	handler   Handler
	settings  Settings
	stats     Stats
	pool      resp.Pool
	poller    *poller // nil until a listener needs it
	listeners []*Listener
	conns     map[*Conn]struct{}

	turn    turn
	depth   int     // of Nested calls
	marked  []*Conn // for the next Flush
	waiting []*Conn // whose close was put off; every Flush looks again
	ended   []*Conn // within Flush: Closed is due

	// The rest is shared with other goroutines.
	mailbox    mailbox
	goroutines sync.WaitGroup
	shared     struct{ bytesOut, writes, acceptFailures atomic.Int64 }
}

// NewHub returns a hub with default settings and no listeners.
func NewHub(handler Handler) (*Hub, error) {
	if handler == nil {
		return nil, errors.New("transport: no handler")
	}
	h := &Hub{handler: handler, conns: map[*Conn]struct{}{}}
	h.mailbox.init()
	h.Configure(Settings{})
	return h, nil
}

// Configure replaces the settings.
func (h *Hub) Configure(s Settings) {
	if s.BulkLenMax == 0 {
		s.BulkLenMax = defaultBulkLenMax
	}
	if s.QueryBufferMax == 0 {
		s.QueryBufferMax = defaultQueryBufferMax
	}
	if s.BulkLenMax != h.settings.BulkLenMax {
		for c := range h.conns {
			if !c.trusted {
				c.framer.BulkLenMax = s.BulkLenMax
			}
		}
	}
	h.settings = s
	for _, l := range h.listeners {
		if l.retune != nil {
			l.retune()
		}
	}
}

// Poll accepts connections, reads once from each readable one and continues
// stalled writes. If there is nothing to do, and nothing for Flush, it waits up
// to timeout; it may return sooner.
func (h *Hub) Poll(timeout time.Duration) {
	if len(h.marked) > 0 || timeout > 0 && !h.mailbox.sleep(h.poller) {
		timeout = 0
	}
	if h.poller != nil {
		h.poller.poll(timeout)
	} else if timeout > 0 {
		h.mailbox.wait(timeout)
	}
	h.mailbox.deliver()
}

// Wake makes the present or next Poll return. Any goroutine may call it, even
// after Close.
func (h *Hub) Wake() { h.mailbox.post() }

// Flush ends the turn: it sends the output of connections marked by WantFlush,
// enforces output limits and finishes closes. Arguments and marks from Next are
// invalid afterwards.
func (h *Hub) Flush() {
	for _, c := range h.waiting {
		c.waiting = false
		c.WantFlush()
	}
	h.waiting = emptied(h.waiting)

	// A connection that marks itself again is left for the next Flush.
	due := len(h.marked)
	for _, c := range h.marked[:due] {
		c.flush()
	}
	h.marked = slices.Delete(h.marked, 0, due)
	h.pool.Settle()
	h.endTurn()

	// Last, so that replies written by Closed wait for the next Flush too.
	for _, c := range h.ended {
		h.handler.Closed(c, c.reason)
	}
	h.ended = emptied(h.ended)
}

// AppendMarked appends the connections that the next Flush will send to.
func (h *Hub) AppendMarked(conns []*Conn) []*Conn { return append(conns, h.marked...) }

// Nested runs f, which may take turns of its own, in the middle of a turn. The
// outer turn's arguments stay valid. So do its marks, and its connections stay
// open, unless f takes later commands from them.
func (h *Hub) Nested(f func()) {
	outer := h.suspendTurn()
	defer h.resumeTurn(outer)
	defer h.Wake() // f may swallow a wake-up that was meant for the outer loop.
	f()
}

// Settle copies whatever replies still borrow. Call it before memory given to
// BulkBorrowed changes; with nothing borrowed it costs one comparison.
func (h *Hub) Settle() { h.pool.Settle() }

// Pool returns the connections' buffer pool, for other writers to share.
func (h *Hub) Pool() *resp.Pool { return &h.pool }

// Stats returns the totals so far.
func (h *Hub) Stats() Stats {
	s := h.stats
	s.BytesOut += h.shared.bytesOut.Load()
	s.Writes += h.shared.writes.Load()
	s.AcceptFailures += h.shared.acceptFailures.Load()
	return s
}

// Close closes every listener and connection, dropping unsent output, and waits
// for the hub's goroutines.
func (h *Hub) Close() {
	for len(h.listeners) > 0 {
		h.listeners[0].Close()
	}
	h.mailbox.abandon()
	h.endTurn()
	for c := range h.conns {
		c.fail(net.ErrClosed)
		c.end()
		h.handler.Closed(c, c.reason)
	}
	h.marked, h.waiting = nil, nil
	h.goroutines.Wait()
	if h.poller != nil {
		h.poller.close()
		h.poller = nil
	}
}

// emptied returns s with no elements and no stale pointers.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
