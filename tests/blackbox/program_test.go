package blackbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func TestProgram(t *testing.T) {
	t.Parallel()
	program := harness.BuildKermes(t)
	run := func(args ...string) (output string, exitCode int) {
		cmd := exec.Command(program, args...)
		text, _ := cmd.CombinedOutput() // The exit code says it all.
		return string(text), cmd.ProcessState.ExitCode()
	}

	t.Run("local cluster", func(t *testing.T) { testLocalCluster(t, program) })
	t.Run("version and help", func(t *testing.T) {
		for flag, want := range map[string]string{"-v": " v=8.8.0 ", "--version": " v=8.8.0 ", "-h": "Usage:", "--help": "Usage:"} {
			output, exitCode := run(flag)
			assert.Contains(t, output, want)
			assert.Zero(t, exitCode)
		}
	})

	t.Run("failed starts", func(t *testing.T) {
		output, exitCode := run("--port", "x")
		assert.Contains(t, output, `'port "x"': argument couldn't be parsed into an integer`)
		assert.Equal(t, 1, exitCode)

		taken := strconv.Itoa(harness.StartKermes(t, harness.Poller).Port)
		output, exitCode = run("--bind", "127.0.0.1", "--port", taken)
		assert.Contains(t, output, "Failed listening on port "+taken)
		assert.Equal(t, 1, exitCode)
	})

	t.Run("signals", func(t *testing.T) {
		harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
			for name, signal := range map[string]syscall.Signal{"SIGTERM": syscall.SIGTERM, "SIGINT": syscall.SIGINT} {
				socket := socketPath(t)
				server := harness.StartProgram(t, program, append(transport.Args(), "--pidfile", "pid", "--unixsocket", socket)...)
				pid, pidFile := server.Process.Pid, filepath.Join(server.Dir, "pid")
				assert.Regexp(t, fmt.Sprintf(`(?s)^%d:M .* PID: %[1]d\n.*Server initialized.*Ready to accept connections tcp`, pid), server.Log())
				written, err := os.ReadFile(pidFile)
				require.NoError(t, err)
				assert.Equal(t, fmt.Sprintln(pid), string(written))

				require.NoError(t, server.Process.Signal(syscall.SIGHUP))
				conn := server.Connect(t)
				conn.Call("PING")
				conn.Send("DEBUG", "SLEEP", "1000")
				require.NoError(t, server.Process.Signal(signal))
				require.NoError(t, server.Wait())
				assert.Contains(t, server.Log(), "Received "+name)
				assert.NoFileExists(t, pidFile)
				assert.NoFileExists(t, socket)
			}
		})
	})

	t.Run("SHUTDOWN", func(t *testing.T) {
		harness.OnEachTransport(t, func(t *testing.T, transport harness.Transport) {
			server := harness.StartProgram(t, program, transport.Args()...)
			conn := server.Connect(t)
			conn.Write("SHUTDOWN NOSAVE NOW\r\nDEBUG LOG afterwards\r\n")
			requireClosed(t, conn)
			require.NoError(t, server.Wait())
			assert.NotContains(t, server.Log(), "afterwards")
		})
	})

	t.Run("daemonize", func(t *testing.T) { testDaemonize(t, program) })
	t.Run("systemd", func(t *testing.T) { testSystemdHearsReadyAfterLoading(t, program) })
	t.Run("oom-score-adj", func(t *testing.T) { testOOMScore(t, program) })
	t.Run("secrets in ps", func(t *testing.T) { testSecretsLeaveTheCommandLine(t, program) })
	t.Run("redis-sentinel", func(t *testing.T) { testSentinelProgram(t, program) })

	t.Run("open-file limit", func(t *testing.T) {
		server, err := harness.LaunchUnder([]string{"sh", "-c", `ulimit -n 100 && exec "$@"`, "sh", program})
		require.NoError(t, err)
		defer server.Close()
		conn := server.Connect(t)
		assert.Contains(t, server.Log(), "maxclients has been reduced to 68")
		assert.Equal(t, 68, infoInt(t, conn, "maxclients"))
		assert.Contains(t, conn.Do("CONFIG", "SET", "maxclients", "69").Text, "try with 68")
	})
}
