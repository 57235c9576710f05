package transport

import (
	"net"
	"syscall"
)

// Adopt makes a connection of one that the server has opened itself. The handler
// is not told that it opened, only bulkLenMax limits its input, and it is not read
// until Listen. Until then the caller may read the socket, and Inject what it gets.
func (h *Hub) Adopt(socket net.Conn, bulkLenMax int64) (*Conn, error) {
	c, err := h.adopt(socket)
	if err != nil {
		return nil, err
	}
	c.trusted, c.framer.BulkLenMax = true, bulkLenMax
	return c, nil
}

func (h *Hub) adoptWithGoroutines(socket net.Conn) *Conn {
	l := h.newGoroutineLink(socket, "")
	h.attach(&l.conn, l, l.endpoints)
	l.conn.listen = func() {
		h.goroutines.Go(func() {
			for l.readSocket(); l.handOver(); {
				l.readSocket()
			}
		})
	}
	return &l.conn
}

// Inject adds input to an adopted connection, before Listen.
func (c *Conn) Inject(data []byte) {
	if c.state == stateOpen && len(data) > 0 {
		c.take(data)
	}
}

// Listen starts to read an adopted connection.
func (c *Conn) Listen() {
	if listen := c.listen; c.state != stateEnded {
		c.listen = nil
		listen()
	}
}

// AllowDelay lets the system gather small writes into fewer packets.
func (c *Conn) AllowDelay() {
	_ = syscall.SetsockoptInt(c.fd, syscall.IPPROTO_TCP, syscall.TCP_NODELAY, 0) // A Unix socket has no such thing.
}
