package harness

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// StartProgram launches a server's binary until the test ends.
func StartProgram(t testing.TB, program string, args ...string) *Server {
	t.Helper()
	s, err := Launch(program, args...)
	return adopt(t, s, err)
}

// StartPeer runs a reference server until the test ends.
func StartPeer(t testing.TB, peer Peer, args ...string) *Server {
	t.Helper()
	s, err := peer.Launch(args...)
	return adopt(t, s, err)
}

func adopt(t testing.TB, s *Server, err error) *Server {
	t.Helper()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// Conn is a Client that fails its test when the connection fails.
type Conn struct {
	Client *Client
	t      testing.TB
}

// Connect opens a connection until the test ends.
func (s *Server) Connect(t testing.TB) Conn {
	t.Helper()
	client, err := s.Dial()
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return Conn{Client: client, t: t}
}

// Do sends a command and returns its reply, which may be an Error.
func (c Conn) Do(args ...string) Reply {
	c.t.Helper()
	c.Client.Queue(args...)
	return c.Read()
}

// Call is Do for a command that must succeed.
func (c Conn) Call(args ...string) Reply {
	c.t.Helper()
	reply, err := c.Client.Call(args...)
	require.NoError(c.t, err)
	return reply
}

// Send sends a command without reading its reply.
func (c Conn) Send(args ...string) {
	c.t.Helper()
	require.NoError(c.t, c.Client.Send(args...))
}

// Write sends raw bytes.
func (c Conn) Write(raw string) {
	c.t.Helper()
	c.Client.out = append(c.Client.out, raw...)
	require.NoError(c.t, c.Client.Flush())
}

// Read returns the next reply, whose Kind is Closed if the server ended the connection instead.
func (c Conn) Read() Reply {
	c.t.Helper()
	reply, err := c.Client.Read()
	if IsClosed(err) {
		return Reply{Kind: Closed}
	}
	require.NoError(c.t, err)
	return reply
}
