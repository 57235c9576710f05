package harness

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// SentinelArgs writes a configuration file and returns the arguments that start a
// Sentinel on it, the file first. They can be used again for a restart.
func SentinelArgs(t testing.TB, lines ...string) []string {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "sentinel.conf")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	return []string{path, "--dir", dir, "--sentinel"}
}

// PrimaryOf is the address that a Sentinel gives for a name, in the form of Server.Addr.
func (c Conn) PrimaryOf(name string) string {
	c.t.Helper()
	address := c.Call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name).Strings()
	require.Len(c.t, address, 2)
	return net.JoinHostPort(address[0], address[1])
}
