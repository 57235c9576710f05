package roles

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/dialing"
)

// injectBytes is how much of the spooled stream the executor gets in one turn.
const injectBytes = 128 << 10

// phase is named as in ROLE.
type phase int32

const (
	connecting phase = iota
	handshake
	transferring
)

// attempt is one connection to the primary. Its goroutine does all that waits for
// the network or takes long, and has the executor do the rest through call.
type attempt struct {
	n       *Node
	ctx     context.Context
	cancel  context.CancelCauseFunc
	address string
	dialer  dialing.Dialer
	request replication.Request
	config  *config.Config // a copy

	socket  net.Conn
	session *replication.Session
	// stream holds what the primary sends while its snapshot is being loaded.
	stream *replication.Spool

	phase          atomic.Int32
	heard          atomic.Int64 // Unix nanoseconds
	uncounted      atomic.Int64 // bytes that are yet to be added to INFO
	size, received atomic.Int64 // of the snapshot
	whole          atomic.Bool  // all of it has arrived

	load *load // the executor's; nil unless the snapshot is being loaded
}

func (n *Node) newAttempt() *attempt {
	cfg := n.e.Config.Clone()
	a := &attempt{n: n, address: n.primaryAddress(), request: n.request(), config: cfg, dialer: dialing.For(cfg, n.e.TLS, cfg.TLS.Replication)}
	a.ctx, a.cancel = context.WithCancelCause(context.Background())
	limit := int64(cfg.Replication.FullSyncBufferLimit)
	if limit == 0 {
		limit = replication.SpoolLimit(n.e.Memory.Used())
	}
	a.stream = replication.NewSpool(replication.SpoolOptions{Dir: cfg.Dir, FileMax: limit})
	context.AfterFunc(a.ctx, a.stream.Close)
	a.heard.Store(time.Now().UnixNano())
	return a
}

func (a *attempt) lastHeard() time.Time { return time.Unix(0, a.heard.Load()) }

// call has the executor run f and waits for that, unless the attempt is over.
func (a *attempt) call(f func() error) error {
	var claimed atomic.Bool
	result := make(chan error, 1)
	a.n.e.Post(func() {
		if a.ctx.Err() == nil && claimed.CompareAndSwap(false, true) {
			result <- f()
		}
	})
	select {
	case err := <-result:
		return err
	case <-a.ctx.Done():
		if claimed.CompareAndSwap(false, true) {
			return context.Cause(a.ctx)
		}
		return <-result
	}
}

func (a *attempt) run() {
	err := a.sync()
	if err == nil {
		return
	}
	if a.ctx.Err() != nil {
		err = context.Cause(a.ctx)
	}
	a.cancel(err)
	a.n.e.Post(func() {
		if a.n.attempt == a {
			a.n.attemptFailed(err)
		}
	})
}

// Read and Write are the socket's, with a note of when it last brought anything.
func (a *attempt) Read(dst []byte) (int, error) {
	n, err := a.socket.Read(dst)
	a.heard.Store(time.Now().UnixNano())
	return n, err
}

func (a *attempt) Write(data []byte) (int, error) { return a.socket.Write(data) }

func (a *attempt) sync() (err error) {
	if a.socket, err = a.dialer.Dial(a.ctx, a.address); err != nil {
		return err
	}
	raw := a.socket
	if secured, ok := raw.(*tls.Conn); ok {
		raw = secured.NetConn() // TLS's own goodbye would wait for a primary that has stalled.
	}
	context.AfterFunc(a.ctx, func() { _ = raw.Close() }) // Nothing that is unsent matters.
	a.phase.Store(int32(handshake))
	a.session = replication.NewSession(a)
	grant, err := a.session.Handshake(a.request)
	if err != nil {
		return err
	}
	if grant.Full {
		return a.syncFully(grant)
	}
	early := make([]byte, a.session.Buffered())
	if _, err := io.ReadFull(a.session, early); err != nil {
		return err
	}
	a.session = nil
	return a.call(func() error {
		a.n.endFailover()
		l, err := a.n.openLink(a.socket, grant.ID)
		if err == nil {
			a.n.e.Log.Noticef("Successful partial resynchronization with master.")
			a.n.e.Log.Noticef("MASTER <-> REPLICA sync: Master accepted a Partial Resynchronization.")
			l.Client.Conn.Inject(early)
			l.Client.Conn.Listen()
		}
		return err
	})
}

// spoolStream keeps the primary's buffers empty while its snapshot is loaded, until ended is closed.
func (a *attempt) spoolStream(ended <-chan struct{}) (silent <-chan struct{}) {
	a.n.goroutines.Go(func() {
		// A failure of the socket shows again when the link reads it.
		_, _ = io.CopyBuffer(a.stream, a.session, make([]byte, injectBytes))
		a.stream.End(nil)
	})
	done := make(chan struct{})
	a.n.goroutines.Go(func() {
		defer close(done)
		// This makes a primary start the stream and keep its patience, yet vouches for no data.
		nothingYet := replication.AppendCommand(nil, "REPLCONF", "ACK", "-1")
		for pause := 10 * time.Millisecond; ; pause = min(4*pause, ackPeriod) {
			_, _ = a.Write(nothingYet)
			select {
			case <-time.After(pause):
			case <-ended:
				return
			case <-a.ctx.Done():
				return
			}
		}
	})
	return done
}

// catchUp passes the spooled stream to the link, and then the socket itself.
func (a *attempt) catchUp(l *link) error {
	block, conn := make([]byte, injectBytes), l.Client.Conn
	for stopped := false; ; {
		if !stopped && a.stream.Len() <= injectBytes {
			stopped, _ = true, a.socket.SetReadDeadline(time.Unix(1, 0)) // It fails only once closed.
		}
		n, err := a.stream.Read(block)
		if err == io.EOF { //nolint:errorlint // A Reader returns it bare.
			break
		} else if err != nil {
			return err
		}
		for held := true; held; {
			err := a.call(func() error {
				if held = l.Client.Is(client.Halted); !held {
					conn.Inject(block[:n])
				}
				return nil
			})
			if err != nil {
				return err
			} else if held {
				time.Sleep(time.Millisecond)
			}
		}
	}
	a.stream.Close()
	a.session, _ = nil, a.socket.SetReadDeadline(time.Time{})
	return a.call(func() error {
		conn.Listen()
		return nil
	})
}
