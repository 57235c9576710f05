//go:build interop

package apps

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func testSidekiq(t *testing.T, program string) {
	usr := installed(t, "debian", "usr")
	// Ruby was unpacked outside the system's folders, so it must be told where its parts are.
	find := func(pattern string) string {
		paths, err := filepath.Glob(filepath.Join(usr, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		return strings.Join(paths, ":")
	}
	ruby := find("bin/ruby3.1")
	app := command(t, ruby, "debian/sidekiq_app.rb", ruby, find("bin/sidekiq"))
	app.Env = append(app.Env,
		"LD_LIBRARY_PATH="+find("lib/*-linux-gnu"),
		"RUBYLIB="+find("lib/ruby/vendor_ruby")+":"+find("lib/ruby/3.1.0")+":"+find("lib/*-linux-gnu/ruby/3.1.0"),
		"GEM_PATH="+find("share/rubygems-integration/all"))
	runOn(t, harness.StartProgram(t, program), app)
}

// testDebianUnit plays systemd's part for Debian's redis-server package, whose files are moved into a folder.
func testDebianUnit(t *testing.T, program string) {
	if *onRedis {
		t.Skip("the peer is built without libsystemd, so it never reports that it is ready")
	}
	root := t.TempDir()
	port, err := harness.FreePort()
	require.NoError(t, err)
	moves := []string{"/usr/bin/redis-server", program, "\nport 6379\n", "\nport " + strconv.Itoa(port) + "\n"}
	for _, folder := range []string{"/etc/redis", "/run/redis", "/var/lib/redis", "/var/log/redis"} {
		require.NoError(t, os.MkdirAll(root+folder, 0o700))
		moves = append(moves, folder, root+folder)
	}
	moved := func(path string) string {
		return strings.NewReplacer(moves...).Replace(readFile(t, installed(t, "debian", path)))
	}
	settings, unit := moved("etc/redis/redis.conf"), moved("lib/systemd/system/redis-server.service")
	require.Contains(t, settings, "\nport "+strconv.Itoa(port)+"\n")
	require.NoError(t, os.WriteFile(root+"/etc/redis/redis.conf", []byte(settings), 0o600))
	unitValue := func(name string) string {
		return regexp.MustCompile(`(?m)^` + name + `=(.*)$`).FindStringSubmatch(unit)[1]
	}
	execStart, pidFile := strings.Fields(unitValue("ExecStart")), unitValue("PIDFile")
	require.Equal(t, program, execStart[0])

	notifications := "@kermes-test-" + strconv.Itoa(port)
	systemd, err := net.ListenPacket("unixgram", notifications)
	require.NoError(t, err)
	defer systemd.Close()

	for boot := range int64(2) {
		service := command(t, execStart[0], execStart[1:]...)
		service.Env, service.Stderr = []string{"NOTIFY_SOCKET=" + notifications}, t.Output()
		start(t, service)
		require.NoError(t, systemd.SetDeadline(time.Now().Add(harness.Patience)))
		for message := make([]byte, 256); !strings.Contains(string(message), "READY=1"); {
			_, _, err := systemd.ReadFrom(message)
			require.NoError(t, err)
		}
		require.Equal(t, strconv.Itoa(service.Process.Pid), strings.TrimSpace(readFile(t, pidFile)))
		conn := (&harness.Server{Port: port}).Connect(t)
		assert.Equal(t, boot+1, conn.Call("INCR", "boots").Int, "stopping the service saves the data")
		conn.Call("CONFIG", "REWRITE") // The next boot reads the result.

		require.NoError(t, service.Process.Signal(syscall.SIGTERM))
		require.NoError(t, service.Wait())
		assert.NoFileExists(t, pidFile)
	}
	assert.FileExists(t, root+"/var/lib/redis/dump.rdb")
	assert.Contains(t, readFile(t, root+"/var/log/redis/redis-server.log"), "Ready to accept connections")
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
