//go:build !linux

package transport

import (
	"net"
	"time"
)

// Only Linux has a poller. Elsewhere a hub's is always nil, so it waits on a
// channel and none of these methods is reached.
type poller struct{}

func (*poller) poll(time.Duration) {}
func (*poller) interrupt()         {}
func (*poller) close()             {}

func (l *Listener) serveWithPoller(socket socketListener) error {
	return l.serveWithGoroutines(socket)
}

func (h *Hub) adopt(conn net.Conn) (*Conn, error) { return h.adoptWithGoroutines(conn), nil }
