package transport

// This link serves a connection with two goroutines, which spreads the kernel's
// work over cores and suits anything that is a net.Conn, such as TLS.
//
// The reader is redcon's, and the link is the net.Conn that redcon reads from.
// Of each short read from the socket, redcon is shown only the plain frames at
// the front; it has no limits and mishandles the others. The bytes then go to the
// executor together with the commands that redcon made of them. A long read, and
// whatever is inline, unfinished or wrong, is just bytes, for the connection's own
// Framer: that alone knows whether an AUTH earlier in the pipeline succeeded.
//
// The writer empties a queue, so neither the executor nor the reader ever waits
// for a client to read. redcon's own writer is unused, as it would block reads.

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/redcon"

	"github.com/kermes-db/kermes/encoding/resp"
)

const (
	// An idle reader holds its buffer, so buffers start small and grow only
	// while reads fill them.
	readerBytesMin     = 2 << 10
	readerBytesMax     = 256 << 10
	readerIdleBytesMax = 20 << 10
	readerGrowth       = 16
	// redconBytesMax is the largest read that redcon parses. It allocates three
	// times for each command, which vanishes beside the system calls of a short
	// read but is a quarter of all the work for a deep pipeline.
	redconBytesMax = 512
	// writerSlicesMax is the most slices in one vectored write.
	writerSlicesMax = 16
)

type eventKind uint8

const (
	eventOpened eventKind = iota
	eventCertified
	eventRead
	eventWritten // the queue has drained or, with an error, never will
)

// An event is news from a link's goroutines.
type event struct {
	kind     eventKind
	link     *goroutineLink
	buffer   *resp.Buffer
	size     int
	commands []redcon.Command
	err      error
}

type goroutineLink struct {
	net.Conn
	socket     net.Conn // under TLS, if there is that
	commonName string   // of the client's certificate, once eventCertified is posted
	hub        *Hub
	conn       Conn // the executor's
	endpoints  endpoints
	closed     chan struct{}

	readerWaits bool // the executor's: it has picked up a read and not yet said so

	// The reader's.
	pendingTLS *TLSOptions // until the handshake
	read       event
	unparsed   []byte        // plain frames that redcon has yet to see
	readSize   int           // of the next buffer
	burst      int           // bytes since a read last had room to spare
	scratch    [][]byte      // for finding plain frames
	inFlight   chan struct{} // full while the executor has a read to pick up

	// Between the executor and the writer.
	mu       sync.Mutex
	queue    resp.Writer
	unsent   atomic.Int64
	draining atomic.Bool
	bell     chan struct{}
}

// guardedListener gives redcon links in place of sockets.
type guardedListener struct {
	net.Listener
	owner   *Listener
	closing chan struct{}
}

func (l *Listener) serveWithGoroutines(socket net.Listener) error {
	guarded := &guardedListener{socket, l, make(chan struct{})}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = redcon.Serve(guarded, collectPipeline, nil, // It ends only when the listener closes.
			func(redcon.Conn, error) { l.hub.goroutines.Done() })
	}()
	l.stop = func() {
		close(guarded.closing)
		_ = socket.Close() // A listener has no output to lose.
		<-done
	}
	return nil
}

func collectPipeline(c redcon.Conn, first redcon.Command) {
	read := &c.NetConn().(*goroutineLink).read
	known := len(read.commands)
	read.commands = append(append(read.commands, first), c.ReadPipeline()...)
	for _, command := range read.commands[known:] {
		for i, arg := range command.Args {
			command.Args[i] = arg[:len(arg):len(arg)] // An append to one must not reach the next.
		}
	}
}

// Accept retries by itself, as redcon would do so without a pause.
func (g *guardedListener) Accept() (net.Conn, error) {
	for {
		socket, err := g.Listener.Accept()
		if err == nil {
			return g.startLink(socket), nil
		}
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		g.owner.hub.shared.acceptFailures.Add(1)
		select {
		case <-g.closing:
		case <-time.After(acceptPause):
		}
	}
}

func (g *guardedListener) startLink(socket net.Conn) *goroutineLink {
	h, secure := g.owner.hub, g.owner.tls
	if secure != nil {
		socket = tls.Server(socket, secure.Config())
	}
	l := h.newGoroutineLink(socket, g.owner.path)
	l.pendingTLS = secure
	h.goroutines.Add(1) // redcon's
	h.mailbox.post(event{kind: eventOpened, link: l})
	return l
}

// newGoroutineLink starts the writer. path is that of a Unix socket.
func (h *Hub) newGoroutineLink(conn net.Conn, path string) *goroutineLink {
	l := &goroutineLink{
		Conn: conn, socket: conn, hub: h, readSize: readerBytesMin,
		closed: make(chan struct{}), inFlight: make(chan struct{}, 1), bell: make(chan struct{}, 1),
	}
	if secured, ok := conn.(*tls.Conn); ok {
		l.socket = secured.NetConn()
	}
	l.queue.SetPool(&h.pool)
	l.endpoints = endpointsOf(l.socket, path)
	l.endpoints.secure = l.socket != conn
	h.goroutines.Go(l.writeLoop)
	return l
}

func endpointsOf(socket net.Conn, path string) endpoints {
	var fd int
	_ = control(socket.(syscall.Conn), func(n int) error { fd = n; return nil }) // It fails only once closed.
	if remote, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		local, _ := socket.LocalAddr().(*net.TCPAddr)
		return tcpEndpoints(fd, remote.AddrPort(), local.AddrPort())
	}
	return unixEndpoints(fd, path)
}

// Close does nothing. redcon calls it when input ends or the listener closes,
// and the connection outlives both.
func (l *goroutineLink) Close() error { return nil }

// Write keeps redcon off the socket. It flushes its empty writer after every
// pipeline, and even an empty write would wait behind a stalled one.
func (l *goroutineLink) Write(p []byte) (int, error) { return len(p), nil }

// Read gives redcon plain frames. redcon asks for more only when it has handled
// all that it was given, so that is when a read is ready for the executor.
func (l *goroutineLink) Read(p []byte) (int, error) {
	for len(l.unparsed) == 0 {
		if l.read.link != nil && !l.handOver() {
			return 0, io.EOF
		}
		l.readSocket()
	}
	n := copy(p, l.unparsed)
	l.unparsed = l.unparsed[n:]
	return n, nil
}

func (l *goroutineLink) readSocket() {
	l.unparsed = nil
	if l.pendingTLS != nil {
		if err := l.handshake(); err != nil {
			l.read = event{kind: eventRead, link: l, err: err}
			return
		}
	}
	buffer := l.hub.pool.Get(l.readSize)
	size, err := l.Conn.Read(buffer.Bytes)
	l.read = event{kind: eventRead, link: l, buffer: buffer, size: size, err: err}
	if l.burst += size; size == len(buffer.Bytes) {
		l.readSize = min(l.readSize*readerGrowth, readerBytesMax)
	} else {
		// Going by the last read alone would split every pipeline of this size again.
		l.readSize, l.burst = min(max(2*l.burst, readerBytesMin), readerIdleBytesMax), 0
	}

	if size > redconBytesMax {
		return
	}
	front, plain := buffer.Bytes[:size], 0
	for frame := -1; frame != 0; plain += frame {
		l.scratch, frame = resp.SlicePlain(l.scratch[:0], front[plain:])
	}
	clear(l.scratch[:cap(l.scratch)])
	l.unparsed = front[:plain]
}

// handOver posts the last read once the executor has picked up the one before,
// which is the back-pressure on a client. It reports whether to read on.
func (l *goroutineLink) handOver() bool {
	read := l.read
	l.read = event{}
	select {
	case l.inFlight <- struct{}{}:
		l.hub.mailbox.post(read)
		return read.err == nil
	case <-l.closed:
		return false
	}
}

// apply runs on the executor.
func (e *event) apply() {
	l, c := e.link, &e.link.conn
	switch {
	case e.kind == eventOpened:
		if tcp, ok := l.socket.(*net.TCPConn); ok && l.hub.settings.KeepAlive > 0 {
			_ = tcp.SetKeepAliveConfig(l.hub.settings.keepAlive()) // A broken socket fails its first read.
		}
		l.hub.open(c, l, l.endpoints)
	case c.state == stateEnded:
	case e.kind == eventCertified:
		l.hub.handler.Certified(c, l.commonName)
	case e.kind == eventRead:
		e.applyRead(c)
		l.readerWaits = true
		l.resumeReader()
	case e.err != nil:
		c.fail(e.err)
	case c.state == stateDraining:
		c.WantFlush()
	}
	e.buffer.Release()
}

func (e *event) applyRead(c *Conn) {
	if e.size > 0 {
		c.parsed, c.parsedAt = e.commands, c.BytesIn()
		c.take(e.buffer.Bytes[:e.size])
	}
	if e.err != nil {
		c.readFailed(e.err)
	}
}

func (l *goroutineLink) resumeReader() {
	if l.readerWaits && !l.conn.throttled {
		l.readerWaits = false
		<-l.inFlight
	}
}

func (l *goroutineLink) send() {
	c := &l.conn
	l.resumeReader()
	if wake := c.state == stateDraining || c.watched; wake != l.draining.Load() {
		l.draining.Store(wake)
	}
	// Only Flush and Send lead here, and they clear the whole of Out.
	size := c.sendable()
	if size == 0 {
		return
	}
	c.Out.Settle()
	c.cleared, c.bytesOut = 0, c.bytesOut+int64(size)
	l.unsent.Add(int64(size))
	l.mu.Lock()
	c.Out.MoveTo(&l.queue)
	l.mu.Unlock()
	ring(l.bell)
}

func (l *goroutineLink) queued() int { return int(l.unsent.Load()) }

// close leaves closing the socket to the writer, because that waits for reads
// and writes in progress.
func (l *goroutineLink) close() {
	_ = l.SetDeadline(time.Unix(1, 0)) // It fails only once closed.
	close(l.closed)
}

func (l *goroutineLink) writeLoop() {
	defer l.closeSocket()
	var sending resp.Writer
	var vector net.Buffers
	slices := make([][]byte, 0, writerSlicesMax)
	sending.SetPool(&l.hub.pool)
	for {
		select {
		case <-l.closed:
			return
		case <-l.bell:
		}
		l.mu.Lock()
		l.queue.MoveTo(&sending)
		l.mu.Unlock()
		for sending.Len() > 0 {
			vector = sending.Pending(slices)
			n, err := vector.WriteTo(l.Conn)
			l.hub.shared.writes.Add(1)
			l.hub.shared.bytesOut.Add(n)
			sending.Discard(int(n))
			if l.unsent.Add(-n) == 0 && l.draining.Load() || err != nil {
				l.hub.mailbox.post(event{kind: eventWritten, link: l, err: err})
			}
			if err != nil {
				<-l.closed
				return
			}
		}
	}
}
