package blackbox

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func testDaemonize(t *testing.T, program string) {
	folder, socket := t.TempDir(), socketPath(t)
	start := func(settings string) (string, error) {
		cmd := exec.Command(program, "-", "--daemonize", "yes", "--pidfile", "pid", "--logfile", "log", "--dir", folder)
		cmd.Stdin = strings.NewReader(settings)
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	output, err := start("port 0\n")
	require.Error(t, err)
	assert.Contains(t, output, "Configured to not listen anywhere")

	output, err = start("port 0\nunixsocket " + socket + "\n")
	require.NoError(t, err, output)
	pidText, err := os.ReadFile(filepath.Join(folder, "pid"))
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(pidText)))
	require.NoError(t, err)
	group, err := syscall.Getpgid(pid)
	assert.NoError(t, err)
	assert.Equal(t, pid, group, "it has left the terminal's group")
	assert.FileExists(t, socket)

	require.NoError(t, syscall.Kill(pid, syscall.SIGTERM))
	require.Eventually(t, func() bool {
		log, _ := os.ReadFile(filepath.Join(folder, "log")) // An error shows as a missing line.
		return strings.Contains(string(log), "bye bye")
	}, harness.Patience, time.Millisecond)
	assert.NoFileExists(t, filepath.Join(folder, "pid"))
}

func testSystemdHearsReadyAfterLoading(t *testing.T, program string) {
	earlier := harness.StartKermes(t, harness.Poller)
	earlier.Connect(t).Call("DEBUG", "POPULATE", "100")
	earlier.Connect(t).Call("SAVE")

	address := socketPath(t)
	systemd, err := net.ListenPacket("unixgram", address)
	require.NoError(t, err)
	defer systemd.Close()
	require.NoError(t, systemd.SetDeadline(time.Now().Add(harness.Patience)))
	next := func() string {
		message := make([]byte, 256)
		n, _, err := systemd.ReadFrom(message)
		require.NoError(t, err)
		return string(message[:n])
	}

	// A supervised server stays in the foreground whatever daemonize says.
	server, err := harness.LaunchUnder([]string{"env", "NOTIFY_SOCKET=" + address, program},
		"--supervised", "systemd", "--daemonize", "yes", "--key-load-delay", "2000", "--dir", earlier.Dir)
	require.NoError(t, err)
	defer server.Close()
	assert.Equal(t, "STATUS=Loading the data", next())
	assert.Contains(t, next(), "READY=1")
	conn := server.Connect(t)
	assert.EqualValues(t, 100, conn.Call("DBSIZE").Int)
	assert.Equal(t, "systemd", conn.Call("INFO").InfoField("process_supervised"))
	require.NoError(t, server.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, "STOPPING=1", next())
	require.NoError(t, server.Wait())
}

func testOOMScore(t *testing.T, program string) {
	if _, err := os.Stat("/proc/self/oom_score_adj"); err != nil {
		t.Skip("only Linux has the score")
	}
	server := harness.StartProgram(t, program)
	score := func() string {
		text, err := os.ReadFile("/proc/" + strconv.Itoa(server.Process.Pid) + "/oom_score_adj")
		require.NoError(t, err)
		return strings.TrimSpace(string(text))
	}
	original := score()
	server.Connect(t).Call("CONFIG", "SET", "oom-score-adj", "absolute", "oom-score-adj-values", "1500 0 0")
	assert.Equal(t, "1000", score())
	server.Connect(t).Call("CONFIG", "SET", "oom-score-adj", "no")
	assert.Equal(t, original, score())
}

func testSecretsLeaveTheCommandLine(t *testing.T, program string) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets a process change its command line")
	}
	server, err := harness.LaunchUnder([]string{program},
		"--MasterAuth", "--hunter2", "--hz", "20", "--user", "u", "on", ">hunter2", "+info", "--tls-key-file-pass hunter2")
	require.NoError(t, err)
	defer server.Close()
	conn := server.Connect(t)
	conn.Call("AUTH", "u", "hunter2")
	line, err := os.ReadFile("/proc/" + strconv.Itoa(infoInt(t, conn, "process_id")) + "/cmdline")
	require.NoError(t, err)
	assert.Contains(t, strings.ReplaceAll(string(line), "\x00", " "),
		"--MasterAuth ********* --hz 20 --user * ** ******** ***** --tls-key-file-pass *******")
}
