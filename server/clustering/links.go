package clustering

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/replication/cluster"
	"github.com/kermes-db/kermes/replication/cluster/wire"
	"github.com/kermes-db/kermes/server/dialing"
)

const (
	// acceptPause is how long a listener rests after a failure such as running out of descriptors.
	acceptPause = 50 * time.Millisecond
	// connectTimeMin keeps a tiny cluster-node-timeout from making it impossible to connect.
	connectTimeMin = time.Second
)

// inbox carries events from the links' goroutines. Unlike Executor.Post it is also
// read during a load or a long script, when silence would get the node failed.
type inbox struct {
	mu     sync.Mutex
	events []func()
	posted atomic.Bool
}

// deliver has the executor call event. Any goroutine may call it.
func (b *Bus) deliver(event func()) {
	b.inbox.mu.Lock()
	b.inbox.events = append(b.inbox.events, event)
	b.inbox.mu.Unlock()
	if !b.inbox.posted.Swap(true) {
		b.Post(func() {
			b.inbox.posted.Store(false)
			b.readInbox()
		})
	}
}

func (b *Bus) readInbox() {
	b.inbox.mu.Lock()
	events := b.inbox.events
	b.inbox.events = nil
	b.inbox.mu.Unlock()
	if len(events) == 0 {
		return
	}
	b.observe()
	for _, event := range events {
		event()
	}
	b.settle()
}

// Listen accepts other nodes at an address, from Start until stop or Close.
func (b *Bus) Listen(network, address string) (stop func(), err error) {
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	closeListener := func() { _ = listener.Close() }
	forget := context.AfterFunc(b.closing, closeListener)
	b.running.Go(func() {
		defer closeListener()
		select {
		case <-b.started:
			b.accept(listener)
		case <-b.closing.Done():
		}
	})
	return func() {
		forget()
		closeListener()
	}, nil
}

// accept waits for the executor to take each connection, so that they cannot pile up.
func (b *Bus) accept(listener net.Listener) {
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		c, admitted := b.newConn(), make(chan struct{})
		c.own(socket)
		b.deliver(func() {
			defer close(admitted)
			b.admit(c, socket)
		})
		c.await(admitted)
	}
}

func ipOf(address net.Addr) netip.Addr {
	return address.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
}

func (b *Bus) admit(c *conn, socket net.Conn) {
	remote := ipOf(socket.RemoteAddr())
	// The bus has no password, and whoever joins can take all the data.
	if b.LocalOnly() && !remote.IsLoopback() {
		b.warnOfPeer("Refusing a cluster bus connection from %s: %v", remote.String(), errProtectedMode)
		c.stop()
		return
	}
	c.link = b.node.Accepted(remote.String(), ipOf(socket.LocalAddr()).String())
	b.conns[c.link] = c
	secure, timeout := b.Config.TLS.Cluster, b.connectTime()
	b.running.Go(func() {
		var err error
		if secure {
			socket, err = b.acceptTLS(c.alive, socket, timeout)
		}
		if err == nil {
			err = c.serve(socket)
		}
		b.ended(c, err)
	})
}

func (b *Bus) connectTime() time.Duration { return max(b.timeout(), connectTimeMin) }

// acceptTLS needs a node's certificate whatever tls-auth-clients says, as Redis does.
func (b *Bus) acceptTLS(ctx context.Context, socket net.Conn, timeout time.Duration) (net.Conn, error) {
	settings := b.TLS.Server().Clone()
	settings.ClientAuth, settings.SessionTicketsDisabled = tls.RequireAndVerifyClientCert, true
	stream := tls.Server(socket, settings)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := stream.HandshakeContext(limited); err != nil {
		return nil, refused{fmt.Errorf("the TLS handshake failed: %w", err)}
	}
	return stream, nil
}

var errProtectedMode = errors.New("protected mode is on and there is no password")

func (b *Bus) dial(link *cluster.Link) {
	c := b.newConn()
	c.link, b.conns[link] = link, c
	c.trusted.Store(true)
	address := net.JoinHostPort(link.IP, strconv.Itoa(int(link.BusPort)))
	dialer, timeout := dialing.For(b.Config, b.TLS, b.Config.TLS.Cluster), b.connectTime()
	b.running.Go(func() {
		limited, cancel := context.WithTimeout(c.alive, timeout)
		socket, err := dialer.Dial(limited, address)
		if cancel(); err == nil {
			c.own(socket)
			err = c.serve(socket)
		} else if _, network := errors.AsType[net.Error](err); !network {
			err = refused{err}
		}
		b.ended(c, err)
	})
}

// ended is called by a link's goroutine.
func (b *Bus) ended(c *conn, cause error) {
	ours := c.alive.Err() != nil
	c.stop()
	b.deliver(func() {
		if _, fault := errors.AsType[refused](cause); fault && !ours {
			b.warnOfPeer("Closing the cluster bus link with %s: %v", c.link.IP, cause)
		} else {
			b.Log.Debugf("The cluster bus link with %s has ended: %v", c.link.IP, cause)
		}
		b.node.Drop(c.link)
	})
}

// warnOfPeer writes a line a second at most, since peers try again ten times as often.
func (b *Bus) warnOfPeer(format, ip string, cause error) {
	if time.Since(b.lastWarning) >= time.Second {
		b.lastWarning = time.Now()
		b.Log.Warningf(format, ip, cause)
	}
}

// receive takes messages whose lengths the reader has checked.
func (b *Bus) receive(c *conn, messages []byte) {
	m := &b.incoming
	for len(messages) > 0 {
		length, _ := wire.Length(messages)
		err := m.Decode(messages[:length])
		switch messages = messages[length:]; {
		case errors.Is(err, wire.ErrForeign):
			b.warnOfPeer("Skipping a cluster bus message from %s: %v", c.link.IP, err)
		case err != nil:
			b.warnOfPeer("Closing the cluster bus link with %s: %v", c.link.IP, malformed(err))
			b.node.Drop(c.link)
		case int64(m.Type) == b.droppedType || !b.tell(c.link, m):
		case m.Type == wire.Publish:
			b.Broker.Publish(m.Channel, m.Payload)
		case m.Type == wire.PublishShard:
			b.Broker.PublishToShard(m.Channel, m.Payload)
		}
	}
	m.Channel, m.Payload = nil, nil
	c.trusted.Store(c.link.Member != nil)
	c.taken <- struct{}{}
}

// tell passes a message to the machine, and reports whether it is from a member.
func (b *Bus) tell(link *cluster.Link, m *wire.Message) bool {
	// The successor would keep what is left of a lost slot, and the pause would stop its deletion.
	if m.Type == wire.PauseRequest && b.node.Member(m.Sender) != nil {
		b.FinishDrops()
		b.observe()
	}
	return b.node.Receive(link, m)
}

func (b *Bus) send(packet cluster.Packet) {
	c := b.conns[packet.Link]
	if packet.Link.Inbound && c.queued.Load() > answerBytesMax {
		b.overflow(c)
		return
	}
	if c.enqueue(packet); !c.pending {
		c.pending, b.unsent = true, append(b.unsent, c)
	}
}
