package sentinel

import (
	"bufio"
	"context"
	"net"
	"sync"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/replication"
	protocol "github.com/kermes-db/kermes/replication/sentinel"
	"github.com/kermes-db/kermes/server/dialing"
)

// replyBytesMax is far above the largest reply: INFO takes 0.1 MB with a thousand replicas.
const replyBytesMax = 4 << 20

// link is a connection to a node or a peer. One goroutine dials and reads, and
// another writes. The protocol has the timeouts, and bounds what waits to be sent.
type link struct {
	close context.CancelFunc
	wake  chan struct{}

	mutex  sync.Mutex
	unsent []byte
}

func (s *Shell) dial(d protocol.Dial) *link {
	ctx, cancel := context.WithCancel(s.ctx)
	l := &link{close: cancel, wake: make(chan struct{}, 1)}
	dialer := dialing.For(s.Config, s.TLS, s.Config.TLS.Replication)
	go func() {
		err := s.converse(ctx, l, d, dialer)
		s.Post(func() { s.machine().Closed(d.Link, err.Error()) })
	}()
	return l
}

// converse returns why the connection has ended.
func (s *Shell) converse(ctx context.Context, l *link, d protocol.Dial, dialer dialing.Dialer) error {
	conn, err := dialer.Hold(ctx, d.To.String())
	if err != nil {
		return err
	}
	go l.write(ctx, conn)
	localIP := conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	s.Post(func() { s.machine().Connected(d.Link, localIP) })

	// Each reply is taken before the next is read, so a flood waits in the sender's buffers.
	in, taken := bufio.NewReader(conn), make(chan struct{}, 1)
	for {
		reply, err := resp.ReadReply(in, replyBytesMax)
		if err != nil {
			return err
		}
		s.Post(func() {
			s.machine().Received(d.Link, reply)
			taken <- struct{}{}
		})
		select {
		case <-taken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *link) send(args []string) {
	l.mutex.Lock()
	l.unsent = replication.AppendCommand(l.unsent, args...)
	l.mutex.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) write(ctx context.Context, conn net.Conn) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		}
		l.mutex.Lock()
		unsent := l.unsent
		l.unsent = nil
		l.mutex.Unlock()
		if _, err := conn.Write(unsent); err != nil {
			l.close() // The reader reports it.
		}
	}
}
