package clustering

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/replication/cluster"
	"github.com/kermes-db/kermes/replication/cluster/wire"
)

// A link's buffer starts with room for one heartbeat, and doubles while reads fill
// it. It grows beyond readBytesMax only as a larger message really arrives.
const readBytesMin, readBytesMax = 4 << 10, 256 << 10

// readBufferLife is how long a grown buffer stays after it was last filled.
const readBufferLife = time.Second

// chunkBytes is how much of a burst of small messages goes out in one write.
const chunkBytes = 256 << 10

// chunk is messages to send. It has no buffer if it is one large message that links share.
type chunk struct {
	data   []byte
	buffer *resp.Buffer
}

// conn is a link's socket.
type conn struct {
	bus   *Bus
	link  *cluster.Link // the executor's
	alive context.Context
	stop  func()

	// trusted is set once the other end is known as a member, and may send large publications.
	trusted atomic.Bool
	taken   chan struct{} // tells the reader that its buffer is free
	reading atomic.Int64  // the size of that buffer

	mu      sync.Mutex
	queue   []chunk
	queued  atomic.Int64 // bytes, with those being written
	bell    chan struct{}
	pending bool // whether it is in Bus.unsent

	flowed     atomic.Bool // whether anything was written since the last tick
	stuckSince time.Time   // the first of the ticks in a row that found a queue and no flow
}

func (b *Bus) newConn() *conn {
	c := &conn{bus: b, taken: make(chan struct{}, 1), bell: make(chan struct{}, 1)}
	c.alive, c.stop = context.WithCancel(b.closing)
	return c
}

func (c *conn) enqueue(packet cluster.Packet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alive.Err() != nil {
		return
	}
	size := len(packet.Bytes)
	if c.count(size); packet.Lasting {
		c.queue = append(c.queue, chunk{data: packet.Bytes[:size:size]})
		return
	}
	last := len(c.queue) - 1
	if last < 0 || cap(c.queue[last].data)-len(c.queue[last].data) < size {
		// Chunks grow with the queue, so that one heartbeat to each of many nodes takes little.
		buffer := c.bus.pool.Get(max(size, min(4*(int(c.queued.Load())-size), chunkBytes)))
		c.queue, last = append(c.queue, chunk{buffer.Bytes[:0], buffer}), last+1
	}
	c.queue[last].data = append(c.queue[last].data, packet.Bytes...)
}

func (c *conn) count(bytes int) {
	c.queued.Add(int64(bytes))
	c.bus.linkBytes.Add(int64(bytes))
}

func (c *conn) flush() {
	c.pending = false
	select {
	case c.bell <- struct{}{}:
	default:
	}
}

// own has the socket closed when the link ends. Unlike closing its TLS, that never waits for the peer.
func (c *conn) own(socket net.Conn) {
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	context.AfterFunc(c.alive, func() { _ = socket.Close() })
}

// serve returns why the link has ended.
func (c *conn) serve(stream net.Conn) error {
	c.bus.running.Go(func() { c.write(stream) })
	c.bus.deliver(func() { c.bus.node.Connected(c.link) })
	return c.read(stream)
}

func (c *conn) write(stream net.Conn) {
	var batch []chunk
	for c.await(c.bell) {
		c.mu.Lock()
		batch, c.queue = c.queue, batch[:0]
		c.mu.Unlock()
		for i, part := range batch {
			if c.writeChunk(stream, part.data) != nil {
				c.stop()
				break
			}
			c.count(-len(part.data))
			part.buffer.Release()
			batch[i] = chunk{}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = nil
	c.count(-int(c.queued.Load()))
}

// writeChunk goes piece by piece, so that a slow link can be told from a stuck one.
func (c *conn) writeChunk(stream net.Conn, data []byte) error {
	for piece := range slices.Chunk(data, chunkBytes) {
		if _, err := stream.Write(piece); err != nil {
			return err
		}
		c.flowed.Store(true)
	}
	return nil
}

// await reports whether the signal came while the link was alive.
func (c *conn) await(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	case <-c.alive.Done():
		return false
	}
}

// read hands whole messages to the executor, and waits until it is done with them.
func (c *conn) read(stream net.Conn) error {
	var buffer []byte
	var filledAt time.Time
	resize := func(size int) {
		if size != cap(buffer) {
			c.bus.linkBytes.Add(int64(size) - c.reading.Swap(int64(size)))
			buffer = append(make([]byte, 0, size), buffer...)
		}
	}
	defer func() { c.bus.linkBytes.Add(-int64(cap(buffer))) }()
	for resize(readBytesMin); ; {
		n, err := stream.Read(buffer[len(buffer):cap(buffer)])
		if n == 0 && err != nil {
			return err
		}
		buffer = buffer[:len(buffer)+n]
		filled := len(buffer)
		whole, next, fault := wholeMessages(buffer)
		if whole > 0 {
			messages := buffer[:whole]
			if c.bus.deliver(func() { c.bus.receive(c, messages) }); !c.await(c.taken) {
				return nil
			}
			buffer = buffer[:copy(buffer, buffer[whole:])]
		}
		switch {
		case fault != nil:
			return malformed(fault)
		case next > wire.ControlBytesMax && !c.trusted.Load():
			return malformed(errors.New("it is too large for one from an unknown node"))
		case filled == cap(buffer):
			resize(min(2*filled, max(next, readBytesMax)))
			filledAt = time.Now()
		case len(buffer) == 0 && time.Since(filledAt) > readBufferLife:
			resize(readBytesMin)
		}
	}
}

// wholeMessages returns the size of those that data starts with, and that of the next if it is known.
func wholeMessages(data []byte) (whole, next int, err error) {
	for len(data)-whole >= wire.PrefixBytes {
		if next, err = wire.Length(data[whole:]); err != nil || next > len(data)-whole {
			return whole, next, err
		}
		whole += next
	}
	return whole, 0, nil
}

// refused marks the end of a link that the operator should know of.
type refused struct{ error }

func malformed(cause error) error { return refused{fmt.Errorf("a message is malformed: %w", cause)} }
