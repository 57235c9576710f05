package limits

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

const (
	// addressSpaceKB leaves about 500 MB beside what the Go runtime and the arena reserve at the start.
	addressSpaceKB = 2 << 20
	residentKBMax  = 400 << 10
	// cpuTimeMax is what counts as quick. Time by the clock would depend on the machine's load.
	cpuTimeMax = 3 * time.Second
)

// capped is the command line that runs the program under the cap.
type capped []string

func TestLimits(t *testing.T) {
	program := capped{"sh", "-c", fmt.Sprintf(`ulimit -v %d && exec "$0" "$@"`, addressSpaceKB), harness.BuildKermes(t)}
	for name, test := range map[string]func(*testing.T, capped){
		"protocol": testProtocol, "commands": testCommands, "replies": testReplies, "scripts": testScripts, "payloads": testPayloads,
		"leases": testLeases, "bus": testBus, "http": testHTTP, "sentinel": testSentinel, "files": testFiles,
	} {
		t.Run(name, func(t *testing.T) { test(t, program) })
	}
}

// server is a capped server, with a client that must not notice what the others do.
type server struct {
	*harness.Server
	t         *testing.T
	bystander harness.Conn
}

func (c capped) start(t *testing.T, args ...string) server {
	s, err := harness.LaunchUnder(c, args...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if assert.NoError(t, s.Close()); t.Failed() {
			t.Logf("%.3000s", s.Log())
		}
	})
	return server{s, t, s.Connect(t)}
}

// refuses checks that attempt is quickly given an answer with those words, and that the server goes on.
func (s server) refuses(what, says string, attempt func(conn harness.Conn) string) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() && !s.serves() {
			s.t.Logf("the server was lost to %.200q", what)
		}
	}()
	conn, before := s.Connect(s.t), s.cpuTime()
	defer conn.Client.Close()
	answer := attempt(conn)
	assert.True(s.t, strings.Contains(answer, says), "%.200q got %.300q, without %q", what, answer, says)
	require.True(s.t, s.serves())
	took := s.cpuTime() - before
	assert.Less(s.t, took, cpuTimeMax, "%.200q", what)
	require.Less(s.t, s.residentPeakKB(), residentKBMax, "%.200q", what)
	if testing.Verbose() {
		s.t.Logf("%4d ms, peak %3d MB: %.60q", took.Milliseconds(), s.residentPeakKB()>>10, what)
	}
}

func (s server) refusesCommand(says string, args ...string) {
	s.t.Helper()
	s.refuses(strings.Join(args[:min(len(args), 5)], " "), says, func(conn harness.Conn) string { return conn.Do(args...).String() })
}

func (s server) serves() bool {
	_, err := s.bystander.Client.Call("PING")
	return err == nil
}

func (s server) figure(field string) float64 {
	value, err := strconv.ParseFloat(s.bystander.Call("INFO").InfoField(field), 64)
	require.NoError(s.t, err, field)
	return value
}

func (s server) cpuTime() time.Duration {
	return time.Duration((s.figure("used_cpu_user") + s.figure("used_cpu_sys")) * float64(time.Second))
}

func (s server) residentPeakKB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Process.Pid))
	require.NoError(s.t, err)
	peak, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(s.t, err)
	return peak
}

// closed is how a reply reads when the server has hung up instead.
const closed = `{"closed": true}`

// flood writes up to a gigabyte, which is beyond the cap, and reports whether the server hung up first.
func flood(socket net.Conn, start, chunk string) string {
	chunk = strings.Repeat(chunk, 1+(256<<10)/len(chunk))
	err := socket.SetWriteDeadline(time.Now().Add(harness.Patience))
	for sent, next := 0, start; sent < 1<<30 && err == nil; sent, next = sent+len(next), chunk {
		_, err = socket.Write([]byte(next))
	}
	if harness.IsClosed(err) {
		return closed
	}
	return fmt.Sprint(err)
}

func filler(bytes int) string { return strings.Repeat("x", bytes) }

func command(args ...string) string { return string(harness.AppendCommand(nil, args...)) }

// numbered returns the words of a template count times, with # standing for the number.
func numbered(count int, template string) (words []string) {
	for i := range count {
		words = append(words, strings.Fields(strings.ReplaceAll(template, "#", fmt.Sprintf("%06d", i)))...)
	}
	return words
}
