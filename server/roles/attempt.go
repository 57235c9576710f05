package roles

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/dialing"
)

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

	load *load // set by the executor; nil unless the snapshot is being loaded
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

// do is call for what cannot fail.
func (a *attempt) do(f func()) error {
	return a.call(func() error {
		f()
		return nil
	})
}

func (a *attempt) run() {
	err := a.sync()
	if err == nil {
		return
	}
	a.cancel(err)
	a.n.e.Post(func() {
		if a.n.attempt == a {
			a.n.attemptFailed(context.Cause(a.ctx))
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
	if a.socket, err = a.dialer.Hold(a.ctx, a.address); err != nil {
		return err
	}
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
