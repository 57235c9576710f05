package blackbox

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// onEachServer runs test against a server with the given flags, once for each transport.
func onEachServer(t *testing.T, flags string, test func(t *testing.T, server *harness.Server)) {
	t.Parallel()
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		test(t, harness.StartKermes(t, transport, harness.Split(flags)...))
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting until %s", what)
	}
}

func infoInt(t *testing.T, conn harness.Conn, field string) int {
	t.Helper()
	n, err := strconv.Atoi(conn.Call("INFO").InfoField(field))
	require.NoError(t, err, field)
	return n
}

func awaitInfo(t *testing.T, conn harness.Conn, field string, want int) {
	t.Helper()
	eventually(t, field+" is "+strconv.Itoa(want), func() bool { return infoInt(t, conn, field) == want })
}

func requireClosed(t *testing.T, conn harness.Conn) {
	t.Helper()
	require.Equal(t, harness.Closed, conn.Read().Kind)
}

// fieldsOf returns what CLIENT LIST, sent on observer, says about conn.
func fieldsOf(observer, conn harness.Conn) map[string]string {
	return harness.ClientLine(observer.Call("CLIENT", "LIST").Text, conn.Client)
}

func command(args ...string) string { return string(harness.AppendCommand(nil, args...)) }

func filler(bytes int) string { return strings.Repeat("x", bytes) }

func freePort(t *testing.T) string {
	t.Helper()
	port, err := harness.FreePort()
	require.NoError(t, err)
	return strconv.Itoa(port)
}

// socketPath is shorter than one in t.TempDir, which can exceed what a socket's address holds.
func socketPath(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "kermes-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return filepath.Join(dir, "s")
}

// ping returns the text of the reply on a new connection, or "unreachable".
func ping(t *testing.T, network, address string) string {
	t.Helper()
	client, err := harness.Dial(network, address)
	if err != nil {
		return "unreachable"
	}
	defer client.Close()
	reply, err := client.Do("PING")
	require.NoError(t, err)
	return reply.Text
}
