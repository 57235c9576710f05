package transport

// The poller serves sockets from the executor's own goroutine. Without a
// pipeline nearly all the time of a request is the kernel's, so the aim is the
// fewest system calls: one read, one write, and a share of one epoll_wait.
// Events are level-triggered, which spares the second read that would find a
// socket empty, and takes ready sockets in rotation. A socket's interest changes
// only when a write stalls or its input ends.

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// eventsMax bounds the connections in one turn, and so the wait of the
	// first for the last.
	eventsMax = 256
	// acceptsMax bounds the new connections of one listener in one turn.
	acceptsMax = 128
	// One write takes at most writeSlicesMax slices, and no further slice after
	// writeBytesEnough, so that a long reply cannot hold up the others.
	writeSlicesMax   = 256
	writeBytesEnough = 2 << 20
	// yieldPeriod is just under the 10 ms after which the runtime preempts a
	// goroutine. Each preemption sets the runtime's monitor thread polling every
	// 20 µs, which was measured at 8% of the CPU for a lone client.
	yieldPeriod = 8 * time.Millisecond
	// waitMax keeps a timeout in range for epoll_wait.
	waitMax = 24 * time.Hour
)

type poller struct {
	hub      *Hub
	epoll    int
	wakeup   int       // an eventfd
	sockets  []*socket // by descriptor
	paused   []*socket // listeners that failed to accept
	resumeAt time.Time // when they try again
	yielded  time.Time
	events   [eventsMax]unix.EpollEvent
	slices   [writeSlicesMax][]byte
	iovecs   [writeSlicesMax]unix.Iovec
}

// A socket is a connection's link, or a listener.
type socket struct {
	poller   *poller
	fd       int
	interest uint32
	listener *Listener
	conn     Conn
}

func newPoller(h *Hub) (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	p := &poller{hub: h, epoll: epoll}
	if p.wakeup, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		closeFD(epoll)
		return nil, os.NewSyscallError("eventfd", err)
	}
	// Edge-triggered, so that it never needs reading.
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(p.wakeup)}
	if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, p.wakeup, &event); err != nil {
		p.close()
		return nil, os.NewSyscallError("epoll_ctl", err)
	}
	return p, nil
}

func (p *poller) close() {
	closeFD(p.wakeup)
	closeFD(p.epoll)
}

// closeFD has no error to report: Linux frees the descriptor whatever happens.
func closeFD(fd int) { _ = unix.Close(fd) }

func (p *poller) interrupt() {
	_, _ = unix.Write(p.wakeup, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // The counter has 64 bits.
}

// duplicate takes a socket away from the runtime's own poller, which keeps the original.
func (h *Hub) duplicate(original syscall.Conn) (_ *socket, err error) {
	if h.poller == nil {
		if h.poller, err = newPoller(h); err != nil {
			return nil, err
		}
	}
	var fd int
	err = control(original, func(original int) (err error) {
		fd, err = unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("fcntl", err)
	})
	if err != nil {
		return nil, err
	}
	return h.poller.add(fd)
}

func (h *Hub) adopt(conn net.Conn) (*Conn, error) {
	plain, ok := conn.(*net.TCPConn)
	if !ok {
		return h.adoptWithGoroutines(conn), nil
	}
	s, err := h.duplicate(plain)
	if err != nil {
		return nil, err
	}
	ends := endpointsOf(plain, "")
	ends.fd = s.fd
	h.attach(&s.conn, s, ends)
	s.conn.listen = func() {
		_ = plain.Close() // The duplicate lives on.
		s.updateInterest()
	}
	s.updateInterest()
	return &s.conn, nil
}

func (l *Listener) serveWithPoller(bound socketListener) error {
	s, err := l.hub.duplicate(bound)
	if err != nil {
		return err
	}
	if s.listener, l.stop = l, s.close; l.path == "" {
		l.retune = s.tune
		s.tune()
	}
	_ = bound.Close() // The duplicate lives on.
	return nil
}

// add watches fd for input, or closes it.
func (p *poller) add(fd int) (*socket, error) {
	s := &socket{poller: p, fd: fd}
	if err := s.watch(unix.EPOLLIN); err != nil {
		closeFD(fd)
		return nil, err
	}
	if fd >= len(p.sockets) {
		p.sockets = append(p.sockets, make([]*socket, fd+1-len(p.sockets))...)
	}
	p.sockets[fd] = s
	return s, nil
}

// watch sets the events of interest. With none the socket leaves the epoll set,
// which would otherwise go on reporting a hang-up.
func (s *socket) watch(interest uint32) error {
	operation := unix.EPOLL_CTL_MOD
	switch {
	case interest == s.interest:
		return nil
	case interest == 0:
		operation = unix.EPOLL_CTL_DEL
	case s.interest == 0:
		operation = unix.EPOLL_CTL_ADD
	}
	event := unix.EpollEvent{Events: interest, Fd: int32(s.fd)}
	if err := unix.EpollCtl(s.poller.epoll, operation, s.fd, &event); err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	s.interest = interest
	return nil
}

func (s *socket) close() {
	_ = s.watch(0) // Closing does it too, unless a child process shares the socket.
	closeFD(s.fd)
	p := s.poller
	p.sockets[s.fd] = nil
	p.paused = slices.DeleteFunc(p.paused, func(other *socket) bool { return other == s })
}

func (p *poller) poll(timeout time.Duration) {
	if len(p.paused) > 0 {
		timeout = min(timeout, acceptPause)
		if time.Now().After(p.resumeAt) {
			p.paused = slices.DeleteFunc(p.paused, func(s *socket) bool { return s.watch(unix.EPOLLIN) == nil })
		}
	}
	for _, event := range p.wait(timeout) {
		if int(event.Fd) >= len(p.sockets) || p.sockets[event.Fd] == nil {
			continue // The wake-up.
		}
		s := p.sockets[event.Fd]
		if s.listener != nil {
			s.accept()
			continue
		}
		// An error or hang-up is for the read or write to discover.
		if event.Events&^unix.EPOLLOUT != 0 && s.interest&unix.EPOLLIN != 0 {
			s.read()
		}
		if event.Events&^unix.EPOLLIN != 0 && s.interest&unix.EPOLLOUT != 0 {
			s.resumeWriting()
		}
	}
}

func (p *poller) wait(timeout time.Duration) []unix.EpollEvent {
	if time.Since(p.yielded) > yieldPeriod {
		p.yielded = time.Now()
		runtime.Gosched()
	}
	milliseconds := (min(max(timeout, 0), waitMax) + time.Millisecond - 1) / time.Millisecond
	n, _ := unix.EpollWait(p.epoll, p.events[:], int(milliseconds)) // It can only be interrupted.
	return p.events[:max(n, 0)]
}

func (s *socket) accept() {
	p := s.poller
	for range acceptsMax {
		fd, remote, err := unix.Accept4(s.fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if err == nil {
			err = s.open(fd, remote)
		}
		switch {
		case err == nil, errors.Is(err, unix.ECONNABORTED), errors.Is(err, unix.EINTR):
			continue
		case !errors.Is(err, unix.EAGAIN):
			p.hub.stats.AcceptFailures++
			if s.watch(0) == nil {
				p.paused, p.resumeAt = append(p.paused, s), time.Now().Add(acceptPause)
			}
		}
		return
	}
}

func (s *socket) open(fd int, remote unix.Sockaddr) error {
	h := s.poller.hub
	accepted, err := s.poller.add(fd)
	if err != nil {
		return err
	}
	if s.listener.path != "" {
		h.open(&accepted.conn, accepted, unixEndpoints(fd, s.listener.path))
		return nil
	}
	local, _ := unix.Getsockname(fd) // A socket that refuses is broken, and fails its first read.
	h.open(&accepted.conn, accepted, tcpEndpoints(fd, addrPort(remote), addrPort(local)))
	return nil
}

// tune sets the options of TCP connections on their listener. They inherit them,
// which spares each five system calls.
func (s *socket) tune() {
	// The values are all in range, so none is refused.
	keepAlive, enabled := s.poller.hub.settings.keepAlive(), 0
	if keepAlive.Enable {
		enabled = 1
	}
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, int(keepAlive.Idle/time.Second))
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, int(keepAlive.Interval/time.Second))
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, keepAlive.Count)
	_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, enabled)
}

func addrPort(address unix.Sockaddr) netip.AddrPort {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr), uint16(a.Port))
	}
	return netip.AddrPort{}
}

func (s *socket) read() {
	c := &s.conn
	if c.throttled {
		s.updateInterest()
		return
	}
	switch n, errno := receive(s.fd, c.space()); {
	case errno == unix.EAGAIN || errno == unix.EINTR:
	case errno != 0:
		c.readFailed(os.NewSyscallError("read", errno))
	case n == 0:
		c.readFailed(io.EOF)
	default:
		c.filled(n)
		c.received()
	}
}

func (s *socket) send() {
	if s.interest&unix.EPOLLOUT == 0 { // A stalled socket says when it has room.
		s.write()
	}
	s.updateInterest()
}

func (s *socket) resumeWriting() {
	s.write()
	s.updateInterest()
	if c := &s.conn; c.state == stateDraining && c.Out.Len() == 0 {
		c.WantFlush()
	}
}

func (s *socket) write() {
	c, p := &s.conn, s.poller
	allowed := c.sendable()
	if allowed == 0 {
		return
	}
	pending := c.Out.Pending(p.slices[:0])
	count, size := 0, 0
	for ; count < len(pending) && size < min(allowed, writeBytesEnough); count++ {
		pending[count] = pending[count][:min(len(pending[count]), allowed-size)]
		size += len(pending[count])
	}
	n, errno := transmit(s.fd, pending[:count], p.iovecs[:])
	clear(pending)
	switch errno {
	case 0:
		c.Out.Discard(n)
		c.cleared, c.bytesOut = allowed-n, c.bytesOut+int64(n)
		p.hub.stats.Writes++
		p.hub.stats.BytesOut += int64(n)
	case unix.EAGAIN, unix.EINTR:
	default:
		c.fail(os.NewSyscallError("write", errno))
	}
}

func (s *socket) updateInterest() {
	c := &s.conn
	var interest uint32
	if !c.eof && !c.throttled && c.listen == nil && c.state < stateFailed {
		interest |= unix.EPOLLIN
	}
	if c.sendable() > 0 {
		interest |= unix.EPOLLOUT
	}
	if err := s.watch(interest); err != nil {
		c.fail(err)
	}
}

func (s *socket) queued() int { return 0 }
