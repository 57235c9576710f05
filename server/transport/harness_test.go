package transport

import (
	"bytes"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/encoding/resp"
)

const patience = 30 * time.Second

// A rig is a small executor. Its turns run on the test's goroutine, so a test
// sees the state between any two of them.
type rig struct {
	*testing.T
	hub      *Hub
	options  ListenOptions
	listener *Listener

	conns     []*Conn // in order of arrival
	closed    map[*Conn]error
	blocked   map[*Conn]bool
	locked    bool // new connections must AUTH
	perTurn   int  // commands run for one connection in a turn; 0 is all
	onOpened  func(*Conn)
	args      [][]byte
	certified []string
}

func onBothTransports(t *testing.T, test func(*rig)) {
	for name, goroutines := range map[string]bool{"poller": false, "goroutines": true} {
		t.Run(name, func(t *testing.T) { test(newRig(t, goroutines)) })
	}
}

func newRig(t *testing.T, goroutines bool) *rig {
	r := &rig{T: t, closed: map[*Conn]error{}, blocked: map[*Conn]bool{}}
	r.options = ListenOptions{Goroutines: goroutines, Backlog: 511}
	var err error
	r.hub, err = NewHub(r)
	require.NoError(t, err)
	t.Cleanup(r.hub.Close)
	r.listen("tcp4", "127.0.0.1:0")
	return r
}

func (r *rig) listen(network, address string) {
	var err error
	r.listener, err = r.hub.Listen(network, address, r.options)
	require.NoError(r, err)
}

func (r *rig) Opened(c *Conn) {
	r.conns = append(r.conns, c)
	c.SetAuthenticated(!r.locked)
	if r.onOpened != nil {
		r.onOpened(c)
	}
}

func (r *rig) Certified(_ *Conn, commonName string) { r.certified = append(r.certified, commonName) }

func (r *rig) Readable(c *Conn) {
	if c.InputLen() == 0 || c.Closing() {
		r.Error("Readable with nothing to read")
	}
}

func (r *rig) Closed(c *Conn, reason error) {
	_, again := r.closed[c]
	require.False(r, again, "Closed was called twice")
	r.closed[c] = reason
}

func (r *rig) turn() {
	timeout := time.Millisecond
	if r.perTurn > 0 {
		timeout = 0
	}
	r.hub.Poll(timeout)
	for _, c := range r.conns {
		for n := 0; !r.blocked[c] && (r.perTurn == 0 || n < r.perTurn) && r.runNext(c); n++ {
			c.WantFlush()
		}
	}
	r.hub.Flush()
}

func (r *rig) runNext(c *Conn) bool {
	args, _, err := c.Next(r.args[:0])
	if err != nil {
		c.Out.Error("ERR " + err.Error())
		c.CloseAfterReply()
	}
	if r.args = args; len(args) == 0 {
		return false
	}
	switch string(args[0]) {
	case "PING":
		c.Out.Status("PONG")
	case "ECHO":
		for _, arg := range args[1:] {
			c.Out.BulkBorrowed(arg)
		}
	case "FILL":
		size, _ := strconv.Atoi(string(args[1]))
		c.Out.Raw(bytes.Repeat([]byte{'x'}, size))
	case "AUTH":
		c.SetAuthenticated(true)
		c.Out.OK()
	case "BLOCK":
		r.blocked[c] = true
	case "QUIT":
		c.Out.OK()
		c.CloseAfterReply()
	default:
		c.Out.Int(int64(len(args)))
	}
	return true
}

// until takes turns until done holds.
func (r *rig) until(done func() bool) {
	r.Helper()
	r.repeat(r.turn, done)
}

func (r *rig) repeat(step func(), done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !done(); step() {
		require.True(r, time.Now().Before(deadline), "timed out")
	}
}

// during takes turns while f runs on another goroutine.
func (r *rig) during(f func() error) {
	r.Helper()
	result := make(chan error, 1)
	go func() { result <- f() }()
	r.until(func() bool { return len(result) > 0 })
	require.NoError(r, <-result)
}

type client struct {
	net.Conn
	rig    *rig
	server *Conn
}

func (r *rig) dial() *client {
	known := len(r.conns)
	socket, err := net.Dial(r.listener.Addr().Network(), r.listener.Addr().String())
	require.NoError(r, err)
	r.Cleanup(func() { socket.Close() })
	r.until(func() bool { return len(r.conns) > known })
	return &client{socket, r, r.conns[known]}
}

func (c *client) send(request string) {
	c.rig.Helper()
	c.rig.during(func() error { _, err := io.WriteString(c, request); return err })
}

// sendUnread polls, and no more, until a small request has arrived.
func (c *client) sendUnread(request string) {
	c.rig.Helper()
	want := c.server.BytesIn() + int64(len(request))
	_, err := io.WriteString(c, request)
	require.NoError(c.rig, err)
	c.rig.repeat(func() { c.rig.hub.Poll(time.Millisecond) }, func() bool { return c.server.BytesIn() == want })
}

func (c *client) expect(want string) {
	c.rig.Helper()
	got := make([]byte, len(want))
	c.rig.during(func() error { _, err := io.ReadFull(c, got); return err })
	require.True(c.rig, want == string(got), "want %.200q, got %.200q", want, got)
}

// expectClosed checks that nothing more is sent, and the reason for the close.
func (c *client) expectClosed(reason error) {
	c.rig.Helper()
	var rest []byte
	c.rig.during(func() error { rest, _ = io.ReadAll(c); return nil }) // A reset is a close too.
	require.Empty(c.rig, string(rest))
	require.ErrorIs(c.rig, c.closeReason(), reason)
}

func (c *client) closeReason() error {
	c.rig.Helper()
	c.rig.until(func() bool { _, closed := c.rig.closed[c.server]; return closed })
	return c.rig.closed[c.server]
}

func (c *client) ping() {
	c.rig.Helper()
	c.send(command("PING"))
	c.expect("+PONG\r\n")
}

func (c *client) halfClose() { require.NoError(c.rig, c.Conn.(*net.TCPConn).CloseWrite()) }

func command(args ...string) string {
	var words [][]byte
	for _, arg := range args {
		words = append(words, []byte(arg))
	}
	return string(resp.AppendCommand(nil, words))
}

func bulk(value string) string { return strings.TrimPrefix(command(value), "*1\r\n") }

// pattern returns text in which a misplaced piece shows.
func pattern(size int) string {
	var text []byte
	for i := 0; len(text) < size; i++ {
		text = strconv.AppendInt(append(text, ' '), int64(i), 36)
	}
	return string(text[:size])
}
