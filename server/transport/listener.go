package transport

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	// acceptPause is how long a listener rests after a failure such as running
	// out of descriptors, which would otherwise repeat at once.
	acceptPause = 50 * time.Millisecond
	// keepAliveMax is the longest idle time that Linux accepts.
	keepAliveMax = 32767 * time.Second
	// keepAliveProbes unanswered probes, spread over one more period, end a
	// connection.
	keepAliveProbes = 3
)

// ListenOptions are fixed for a listener's life.
type ListenOptions struct {
	// Goroutines serves connections through redcon's server instead of the
	// executor's poller. Systems other than Linux always do.
	Goroutines bool
	// TLS, if set, implies Goroutines.
	TLS *TLSOptions
	// Backlog is the length of the accept queue; zero is the system's maximum.
	Backlog int
	// UnixPerm is the mode of a Unix socket's file; zero leaves it to the umask.
	UnixPerm fs.FileMode
}

// A Listener accepts connections for a hub.
type Listener struct {
	hub    *Hub
	addr   net.Addr
	path   string // of a Unix socket
	tls    *TLSOptions
	stop   func()
	retune func() // if the listener holds its connections' settings
}

type socketListener interface {
	net.Listener
	syscall.Conn
}

// Listen accepts connections on a "tcp4", "tcp6" or "unix" address. A socket
// file left at the path is replaced. Errors wrap their syscall.Errno.
func (h *Hub) Listen(network, address string, o ListenOptions) (*Listener, error) {
	socket, err := listen(network, address)
	if err != nil {
		return nil, err
	}
	l := &Listener{hub: h, addr: socket.Addr(), tls: o.TLS}
	if unix, ok := socket.(*net.UnixListener); ok {
		unix.SetUnlinkOnClose(false)
		l.path = address
	}
	if err := l.start(socket, o); err != nil {
		_ = socket.Close() // The first error is the one to report.
		l.unlink()
		return nil, err
	}
	h.listeners = append(h.listeners, l)
	return l, nil
}

func listen(network, address string) (socketListener, error) {
	if network == "unix" {
		if info, err := os.Lstat(address); err == nil && info.Mode().Type() == fs.ModeSocket {
			if err := os.Remove(address); err != nil {
				return nil, err
			}
		}
	}
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	socket, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	return socket.(socketListener), nil
}

func (l *Listener) start(socket socketListener, o ListenOptions) error {
	if l.path != "" && o.UnixPerm != 0 {
		if err := os.Chmod(l.path, o.UnixPerm); err != nil {
			return err
		}
	}
	if o.Backlog > 0 {
		// The net package has no option for it, but listening again sets it.
		if err := control(socket, func(fd int) error { return syscall.Listen(fd, o.Backlog) }); err != nil {
			return err
		}
	}
	if o.Goroutines || o.TLS != nil {
		return l.serveWithGoroutines(socket)
	}
	return l.serveWithPoller(socket)
}

// control calls f with the descriptor of a socket.
func control(socket syscall.Conn, f func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	err = raw.Control(func(fd uintptr) { result = f(int(fd)) })
	return errors.Join(err, result)
}

// Addr returns the address listened on, with the port that was chosen for 0.
func (l *Listener) Addr() net.Addr { return l.addr }

// Close stops accepting and removes a Unix socket's file. Connections stay.
func (l *Listener) Close() {
	if i := slices.Index(l.hub.listeners, l); i >= 0 {
		l.hub.listeners = slices.Delete(l.hub.listeners, i, i+1)
		l.stop()
		l.unlink()
	}
}

func (l *Listener) unlink() {
	if l.path != "" {
		_ = os.Remove(l.path) // If it stays, the next Listen replaces it.
	}
}

func (s Settings) keepAlive() net.KeepAliveConfig {
	idle := min(max(s.KeepAlive, time.Second), keepAliveMax)
	return net.KeepAliveConfig{
		Enable:   s.KeepAlive > 0,
		Idle:     idle,
		Interval: max(idle/keepAliveProbes, time.Second).Truncate(time.Second),
		Count:    keepAliveProbes,
	}
}
