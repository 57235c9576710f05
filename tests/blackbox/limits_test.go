package blackbox

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// dialAsStranger connects over loopback, but from another of this machine's addresses.
func dialAsStranger(t *testing.T, server *harness.Server) net.Conn {
	t.Helper()
	addresses, err := net.InterfaceAddrs()
	require.NoError(t, err)
	for _, address := range addresses {
		if own, ok := address.(*net.IPNet); ok && own.IP.To4() != nil && !own.IP.IsLoopback() {
			dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: own.IP}, Timeout: harness.Patience}
			conn, err := dialer.Dial("tcp", server.Addr())
			require.NoError(t, err)
			require.NoError(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
			t.Cleanup(func() { _ = conn.Close() })
			return conn
		}
	}
	t.Skip("this machine has only loopback addresses")
	return nil
}

func TestProtectedModeAndLocalOnlySettings(t *testing.T) {
	onEachServer(t, "--enable-debug-command local --enable-protected-configs local", func(t *testing.T, server *harness.Server) {
		firstLine := func(request string) string {
			stranger := dialAsStranger(t, server)
			_, err := io.WriteString(stranger, request)
			require.NoError(t, err)
			line, err := bufio.NewReader(stranger).ReadString('\n')
			require.NoError(t, err)
			return line
		}
		local := server.Connect(t)
		assert.Contains(t, firstLine(""), "-DENIED")

		local.Call("CONFIG", "SET", "requirepass", "secret")
		assert.Contains(t, firstLine("PING\r\n"), "-NOAUTH")

		local.Call("CONFIG", "SET", "requirepass", "", "protected-mode", "no", "dir", server.Dir)
		local.Call("DEBUG", "SLEEP", "0")
		assert.Equal(t, "+PONG\r\n", firstLine("PING\r\n"))
		assert.Contains(t, firstLine("DEBUG SLEEP 0\r\n"), "DEBUG command not allowed")
		assert.Contains(t, firstLine("CONFIG SET dir .\r\n"), "can't set protected config")
	})
}

func TestStrangersMaySendOnlySmallCommands(t *testing.T) {
	onEachServer(t, "--requirepass secret", func(t *testing.T, server *harness.Server) {
		for input, want := range map[string]string{
			"*11\r\n":          "unauthenticated multibulk length",
			"*1\r\n$16385\r\n": "unauthenticated bulk length",
		} {
			conn := server.Connect(t)
			conn.Write(input)
			assert.Equal(t, "ERR Protocol error: "+want, conn.Read().Text)
			requireClosed(t, conn)
		}

		conn := server.Connect(t)
		conn.Write(command("AUTH", "guess") + command("AUTH", "secret") + command("SET", "k", filler(20_000)))
		assert.Contains(t, conn.Read().Text, "WRONGPASS")
		assert.Equal(t, "OK", conn.Read().Text)
		assert.Equal(t, "OK", conn.Read().Text)
		assert.Equal(t, 1, infoInt(t, conn, "acl_access_denied_auth"))
		assert.NotContains(t, server.Log(), "secret")
	})
}

func TestMaxClients(t *testing.T) {
	onEachServer(t, "--maxclients 1", func(t *testing.T, server *harness.Server) {
		first := server.Connect(t)
		first.Call("PING")
		refused := server.Connect(t)
		assert.Equal(t, "ERR max number of clients reached", refused.Read().Text)
		requireClosed(t, refused)
		assert.Equal(t, 1, infoInt(t, first, "rejected_connections"))

		first.Call("CONFIG", "SET", "maxclients", "2")
		server.Connect(t).Call("PING")
	})
}

func TestTimeoutSparesThoseWhoWait(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		blocked, subscriber, idle := server.Connect(t), server.Connect(t), server.Connect(t)
		blocked.Send("BLPOP", "q", "0")
		subscriber.Call("SUBSCRIBE", "c")
		awaitInfo(t, idle, "blocked_clients", 1)
		idle.Call("CONFIG", "SET", "timeout", "1")
		requireClosed(t, idle)

		conn := server.Connect(t)
		conn.Write("CONFIG SET timeout 0\r\nPUBLISH c m\r\nRPUSH q job\r\n")
		assert.Equal(t, []string{"message", "c", "m"}, subscriber.Read().Strings())
		assert.Equal(t, []string{"q", "job"}, blocked.Read().Strings())
	})
}

func TestKeepAliveAppliesToNewConnections(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		// The server is in this process, so its descriptors can be asked.
		keptAlive := func(conn harness.Conn) bool {
			fd, err := strconv.Atoi(fieldsOf(conn, conn)["fd"])
			require.NoError(t, err)
			on, err := syscall.GetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_KEEPALIVE)
			require.NoError(t, err)
			return on != 0
		}
		conn := server.Connect(t)
		assert.True(t, keptAlive(conn))
		conn.Call("CONFIG", "SET", "tcp-keepalive", "0")
		assert.False(t, keptAlive(server.Connect(t)))
	})
}

func TestInputLimits(t *testing.T) {
	onEachServer(t, "--client-query-buffer-limit 1mb --proto-max-bulk-len 4mb", func(t *testing.T, server *harness.Server) {
		observer, conn := server.Connect(t), server.Connect(t)
		conn.Write("*1\r\n$4194305\r\n")
		assert.Equal(t, "ERR Protocol error: invalid bulk length", conn.Read().Text)

		for i, input := range []string{
			command("SET", "k", filler(3<<20)),
			command("MULTI") + strings.Repeat(command("SET", "k", filler(100_000)), 30) + command("EXEC"),
		} {
			// The server may hang up before it has all been written.
			_, _ = io.WriteString(server.Connect(t).Client.Conn, input)
			awaitInfo(t, observer, "client_query_buffer_limit_disconnections", i+1)
		}
		assert.Zero(t, observer.Call("DBSIZE").Int)
	})
}

func TestOutputLimits(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		observer := server.Connect(t)
		observer.Call("SET", "k", filler(1<<20))
		for i, limit := range []string{"normal 4mb 0 0", "normal 10 0 0", "normal 0 4mb 1"} {
			observer.Call("CONFIG", "SET", "client-output-buffer-limit", limit)
			server.Connect(t).Write(strings.Repeat("GET k\r\n", 40))
			awaitInfo(t, observer, "client_output_buffer_limit_disconnections", i+1)
			awaitInfo(t, observer, "connected_clients", 1)
		}
		assert.Contains(t, server.Log(), "output buffer limits")
	})
}
