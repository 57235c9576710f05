package limits

import (
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/replication/cluster/wire"
	"github.com/kermes-db/kermes/tests/harness"
)

// at stands for another of a server's ports.
func at(port int) *harness.Server { return &harness.Server{Port: port} }

func testBus(t *testing.T, program capped) {
	s := program.start(t, harness.ClusterNode)
	for _, kind := range []wire.Type{wire.Ping, wire.Meet, wire.Publish, wire.Module} {
		prefix := binary.BigEndian.AppendUint32([]byte("RCmb"), 1<<31)
		prefix = binary.BigEndian.AppendUint16(append(prefix, 0, 1, 0, 0), uint16(kind))
		s.refuses("a stranger's message of 2 GB and type "+strconv.Itoa(int(kind)), closed, func(harness.Conn) string {
			return flood(at(s.BusPort).Connect(t).Client.Conn, string(prefix), "\x00")
		})
	}
}

func testHTTP(t *testing.T, program capped) {
	s := program.start(t)
	address := s.bystander.OpenHTTP()
	dial := func() harness.Conn {
		_, port, _ := net.SplitHostPort(address)
		number, _ := strconv.Atoi(port)
		return at(number).Connect(t)
	}
	for _, start := range []string{"GET /", "GET / HTTP/1.1\r\nCookie: ", "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000000000\r\n\r\n"} {
		s.refuses(start, closed, func(harness.Conn) string { return flood(dial().Client.Conn, start, "x") })
	}
	assert.Contains(t, harness.Fetch(t, "http://"+address+"/metrics").Body, "redis_")
	s.refuses("too many connections", closed, func(harness.Conn) string {
		for range 64 {
			dial()
		}
		return dial().Read().String()
	})
}

func testSentinel(t *testing.T, program capped) {
	node, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer node.Close()
	port := strconv.Itoa(node.Addr().(*net.TCPAddr).Port)
	s := program.start(t, harness.SentinelArgs(t, "")...)
	s.refusesCommand("longer than 1024 bytes", "SENTINEL", "MONITOR", filler(1025), "127.0.0.1", port, "1")
	s.bystander.Call("SENTINEL", "MONITOR", "primary", "127.0.0.1", port, "1")
	defer s.bystander.Call("SENTINEL", "REMOVE", "primary")
	for _, reply := range [][2]string{{"$2000000000\r\n", "x"}, {"*2000000000\r\n", ":1\r\n"}, {"", "*1\r\n"}, {"+", "x"}} {
		s.refuses("a node's reply "+reply[0]+reply[1], closed, func(conn harness.Conn) string {
			link, err := node.Accept()
			require.NoError(t, err)
			defer link.Close()
			_, _ = io.ReadFull(link, make([]byte, 1)) // The Sentinel may have given up on this one already.
			return flood(link, reply[0], reply[1])
		})
	}
}
