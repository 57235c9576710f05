package blackbox

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	kermes "github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/tests/harness"
)

func TestUnixSocketAlone(t *testing.T) {
	harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
		path := socketPath(t)
		server, err := kermes.Start(kermes.Options{
			Args: append(transport.Args(), "--port", "0", "--dir", filepath.Dir(path), "--unixsocket", "s", "--unixsocketperm", "760"),
		})
		require.NoError(t, err)
		defer server.Close()

		file, err := os.Stat(path)
		require.NoError(t, err)
		assert.EqualValues(t, 0o760, file.Mode().Perm())
		client, err := harness.Dial("unix", path)
		require.NoError(t, err)
		defer client.Close()
		line, err := client.Call("CLIENT", "INFO")
		require.NoError(t, err)
		assert.Contains(t, line.Text, " addr="+path+":0 ")
		assert.Contains(t, line.Text, " flags=U ")

		server.Close()
		assert.NoFileExists(t, path)
	})
}

func TestListenersMoveAtRunTime(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Call("PING")
		var port string
		// Another process may take a port between its choice and its use.
		eventually(t, "a port is free", func() bool {
			port = freePort(t)
			return conn.Do("CONFIG", "SET", "port", port).Err() == nil
		})
		address := "127.0.0.1:" + port
		assert.Equal(t, "PONG", ping(t, "tcp", address))
		assert.Equal(t, "name=tcp,bind=127.0.0.1,port="+port, conn.Call("INFO").InfoField("listener0"))

		taken := strconv.Itoa(harness.StartKermes(t, harness.Poller).Port)
		assert.Contains(t, conn.Do("CONFIG", "SET", "timeout", "99", "port", taken).Text, "Unable to listen on this port")
		assert.Equal(t, []string{"timeout", "0", "port", port}, conn.Call("CONFIG", "GET", "timeout", "port").Strings())

		const notOurs = "192.0.2.1" // reserved for documentation
		assert.Contains(t, conn.Do("CONFIG", "SET", "bind", "127.0.0.1 "+notOurs).Text, "Failed to bind")
		assert.Equal(t, "PONG", ping(t, "tcp", address))
		conn.Call("CONFIG", "SET", "bind", "127.0.0.1 -"+notOurs+" -::1")
		assert.Equal(t, "PONG", ping(t, "tcp", address))
		conn.Call("CONFIG", "SET", "bind", "")
		assert.Equal(t, "unreachable", ping(t, "tcp", address))
	})
}

func TestWildcardAddresses(t *testing.T) {
	onEachServer(t, "--bind * -::*", func(t *testing.T, server *harness.Server) {
		assert.Equal(t, "PONG", ping(t, "tcp", server.Addr()))
	})
}

func TestIOThreadsChoosesTheTransport(t *testing.T) {
	for transport, want := range map[harness.Transport]int{harness.Poller: 0, harness.Goroutines: 1} {
		assert.Equal(t, want, infoInt(t, harness.StartKermes(t, transport).Connect(t), "io_threads_active"))
	}
}

func TestRenameCommand(t *testing.T) {
	onEachServer(t, `--rename-command CONFIG Secret --rename-command flushall ""`, func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		assert.Contains(t, conn.Do("FLUSHALL").Text, "unknown command")
		assert.Contains(t, conn.Do("CONFIG", "GET", "hz").Text, "unknown command")
		assert.Equal(t, []string{"hz", "10"}, conn.Call("secret", "GET", "hz").Strings())
		assert.NotContains(t, strings.ToLower(conn.Call("COMMAND").String()+conn.Call("INFO", "all").Text), "secret")
	})
}

func TestDebugIsOffUnlessEnabled(t *testing.T) {
	server := harness.StartKermes(t, harness.Poller, "--enable-debug-command", "no")
	assert.Contains(t, server.Connect(t).Do("DEBUG", "SLEEP", "0").Text, "DEBUG command not allowed")
}

func TestLogFileLevelAndNotices(t *testing.T) {
	server := harness.StartKermes(t, harness.Poller, "--logfile", "log", "--jemalloc-bg-thread", "no")
	conn := server.Connect(t)
	conn.Call("CONFIG", "SET", "array-sparse-kmin", "1")
	conn.Call("DEBUG", "LOG", "one\nline")
	conn.Call("CONFIG", "SET", "loglevel", "nothing")
	conn.Call("DEBUG", "LOG", "dropped")

	log, err := os.ReadFile(filepath.Join(server.Dir, "log"))
	require.NoError(t, err)
	assert.Regexp(t, `(?s)'jemalloc-bg-thread' has no effect.*'array-sparse-kmin' is stored.* # DEBUG LOG: one\\nline\n$`, string(log))
	assert.Empty(t, server.Log())
}

func TestAFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	taken, dir := strconv.Itoa(harness.StartKermes(t, harness.Poller).Port), filepath.Dir(socketPath(t))
	for configuration, want := range map[string]string{
		"\nrename-command nothing x": `standard input, line 2: 'rename-command': there is no command "nothing"`,
		"rename-command get set":     `the name "set" is taken`,
		"port 0":                     "Configured to not listen anywhere",
		"port " + taken:              "address already in use",
		"logfile none/log":           "Can't open the log file",
		"port 0\nunixsocket none/s":  "no such file or directory",
	} {
		_, err := kermes.Start(kermes.Options{
			Args: []string{"-", "--bind", "127.0.0.1", "--dir", dir, "--pidfile", "pid"}, Stdin: strings.NewReader(configuration),
		})
		require.ErrorContains(t, err, want)
		assert.NoFileExists(t, filepath.Join(dir, "pid"))
	}
}
