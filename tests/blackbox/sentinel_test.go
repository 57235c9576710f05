package blackbox

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/server"
	"github.com/kermes-db/kermes/server/certificates/certtest"
	"github.com/kermes-db/kermes/tests/harness"
)

// monitorNothing names port 0, to which a Sentinel does not connect.
const monitorNothing = "sentinel monitor m 127.0.0.1 0 2"

// startSentinel shortens the periods, and rules out that a loaded machine causes TILT.
func startSentinel(t *testing.T, args []string, password ...string) (*harness.Server, harness.Conn) {
	s := harness.StartKermes(t, harness.Poller, args...)
	conn := s.Connect(t)
	if password != nil {
		conn.Call("AUTH", password[0])
	}
	conn.Call(strings.Fields("SENTINEL DEBUG info-period 100 ping-period 100 ask-period 100 publish-period 100 tilt-trigger 60000")...)
	return s, conn
}

func textOf(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func awaitPrimaryField(t *testing.T, conn harness.Conn, field, want string) {
	t.Helper()
	eventually(t, field+" is "+want, func() bool { return conn.Call("SENTINEL", "MASTER", "m").Field(field).Text == want })
}

func TestSentinelNeedsAFileAndOthersRefuseItsDirectives(t *testing.T) {
	_, err := harness.Embed(nil, "--sentinel")
	assert.ErrorContains(t, err, "Sentinel needs config file")
	_, err = harness.Embed(nil, harness.SentinelArgs(t, monitorNothing)[0])
	assert.ErrorContains(t, err, "line 1: 'sentinel': sentinel directive while not in sentinel mode")
	_, err = harness.Embed(nil, harness.SentinelArgs(t, monitorNothing, "sentinel auth-pass other secret")...)
	assert.ErrorContains(t, err, "line 2: 'sentinel auth-pass': No such master")
	assert.NotContains(t, err.Error(), "secret")
}

func TestSentinelKeepsItsStateInItsFile(t *testing.T) {
	args := harness.SentinelArgs(t, "\ufeff# Ours.\r", "SENTINEL Monitor m 127.0.0.1 0 2\r", "# How long.\r", "sentinel DOWN-AFTER-MILLISECONDS m 60000\r")
	first, conn := startSentinel(t, args)
	id := conn.Call("SENTINEL", "MYID").Text
	conn.Call("ACL", "SETUSER", "reader", "on", "nopass", "+sentinel|masters")
	conn.Call("SENTINEL", "MONITOR", `odd "name"`, "::1", "0", "1")
	conn.Call("SENTINEL", "SET", "m", "down-after-milliseconds", "70000", "auth-pass", "a\nb")
	assert.Error(t, conn.Do("SENTINEL", "SET", "m", "down-after-milliseconds", "1", "quorum", "0").Err())
	assert.Equal(t, `[0, "a", 7]`, conn.Call("SENTINEL", "IS-MASTER-DOWN-BY-ADDR", "127.0.0.1", "0", "7", "a").String())

	text := textOf(t, args[0])
	assert.Contains(t, text, "# Ours.\r\nSENTINEL Monitor m 127.0.0.1 0 2\r\n# How long.\r\nsentinel down-after-milliseconds m 70000\r\n")
	assert.Contains(t, text, "sentinel leader-epoch m 7\r\n")
	conn.Call("SENTINEL", "FLUSHCONFIG")
	assert.Equal(t, text, textOf(t, args[0]))
	assert.Contains(t, first.Log(), ":X ")
	assert.Equal(t, "sentinel", conn.Call("INFO").InfoField("redis_mode"))
	conn.Send("SHUTDOWN", "SAVE")
	requireClosed(t, conn)
	assert.Equal(t, args[:1], namesIn(t, filepath.Dir(args[0])))

	_, conn = startSentinel(t, args)
	assert.Equal(t, id, conn.Call("SENTINEL", "MYID").Text)
	assert.Equal(t, []string{"m", `odd "name"`}, conn.Call("ROLE").Items[1].Strings())
	assert.Equal(t, []string{"default", "reader"}, conn.Call("ACL", "USERS").Strings())
	assert.Equal(t, `[0, "*", 7]`, conn.Call("SENTINEL", "IS-MASTER-DOWN-BY-ADDR", "127.0.0.1", "0", "7", "b").String())
}

func TestSentinelsFileOverridesTheCommandLinesPrimary(t *testing.T) {
	args := append(harness.SentinelArgs(t, "sentinel monitor m 127.0.0.2 0 1"), strings.Fields("--sentinel monitor m 127.0.0.1 0 1")...)
	_, conn := startSentinel(t, args)
	assert.Equal(t, "127.0.0.2:0", conn.PrimaryOf("m"))
}

func TestSentinelWithholdsAVoteThatItCannotSave(t *testing.T) {
	args := harness.SentinelArgs(t, monitorNothing)
	_, conn := startSentinel(t, args)
	require.NoError(t, os.Rename(args[0], args[0]+".away"))
	require.NoError(t, os.Mkdir(args[0], 0o700))
	ask := func() string {
		return conn.Call("SENTINEL", "IS-MASTER-DOWN-BY-ADDR", "127.0.0.1", "0", "1", "a").String()
	}
	assert.Equal(t, `[0, "*", 0]`, ask())
	assert.Equal(t, "ERR Failed to save config file. Check server logs.", conn.Do("SENTINEL", "FLUSHCONFIG").Text)
	require.NoError(t, os.Remove(args[0]))
	eventually(t, "the vote is saved", func() bool { return ask() == `[0, "a", 1]` })
	assert.Contains(t, textOf(t, args[0]), "sentinel leader-epoch m 1\n")
}

func TestSentinelsLogInToNodesAndEachOther(t *testing.T) {
	node := harness.StartKermes(t, harness.Poller, strings.Fields(
		"--user default off --user watcher on >door allchannels +@all --rename-command PING KNOCK")...)
	var conns []harness.Conn
	for range 2 {
		s, conn := startSentinel(t, harness.SentinelArgs(t, "requirepass ours", "rename-command PING KNOCK",
			fmt.Sprintf("sentinel monitor m 127.0.0.1 %d 2", node.Port), "sentinel rename-command m ping KNOCK"), "ours")
		eventually(t, "the refusal is logged", func() bool { return strings.Contains(s.Log(), "answers PING with: NOAUTH") })
		conn.Call("SENTINEL", "SET", "m", "auth-user", "watcher", "auth-pass", "door")
		assert.NotContains(t, s.Log(), "door")
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		awaitPrimaryField(t, conn, "flags", "master")
		awaitPrimaryField(t, conn, "num-other-sentinels", "1")
		eventually(t, "the peer answers", func() bool {
			return conn.Call("SENTINEL", "SENTINELS", "m").Items[0].Field("last-ping-sent").Text == "0"
		})
	}
}

func TestSentinelsUseTLS(t *testing.T) {
	authority := certtest.NewAuthority()
	_, flags := tlsFiles(t, authority)
	nodePort, peerPort := freePort(t), freePort(t)
	harness.StartKermes(t, harness.Poller, append(flags, "--tls-port", nodePort)...)
	start := func(flags ...string) (*harness.Server, harness.Conn) {
		return startSentinel(t, append(harness.SentinelArgs(t, "tls-replication yes", "sentinel monitor m 127.0.0.1 "+nodePort+" 2"), flags...))
	}
	start(append(flags, "--tls-port", peerPort)...)
	_, conn := start(append(flags, "--tls-port", freePort(t))...)
	awaitPrimaryField(t, conn, "num-other-sentinels", "1")
	eventually(t, "the peer answers on its TLS port", func() bool {
		peer := conn.Call("SENTINEL", "SENTINELS", "m").Items[0]
		return peer.Field("port").Text == peerPort && peer.Field("last-ping-sent").Text == "0"
	})

	_, strangers := tlsFiles(t, certtest.NewAuthority())
	stranger, _ := start(append(strangers, "--loglevel", "debug")...)
	eventually(t, "the node's certificate is refused", func() bool { return strings.Contains(stranger.Log(), "unknown authority") })
}

func TestSentinelResolvesNames(t *testing.T) {
	node := harness.StartKermes(t, harness.Poller)
	args := harness.SentinelArgs(t, "sentinel resolve-hostnames yes")
	_, conn := startSentinel(t, args)
	conn.Write(command("SENTINEL", "MONITOR", "m", "localhost", strconv.Itoa(node.Port), "1") + command("PING"))
	assert.Equal(t, "OK PONG", conn.Read().Text+" "+conn.Read().Text)
	awaitPrimaryField(t, conn, "flags", "master")
	assert.Equal(t, node.Addr(), conn.PrimaryOf("m"))
	assert.Contains(t, textOf(t, args[0]), "sentinel monitor m localhost ")
	// An empty label makes the lookup fail without a name server being asked.
	assert.Equal(t, "ERR Invalid IP address or hostname specified", conn.Do("SENTINEL", "MONITOR", "n", "no..such", "1", "1").Text)
	conn.Call("SENTINEL", "CONFIG", "SET", "resolve-hostnames", "no")
	assert.Contains(t, textOf(t, args[0]), "sentinel monitor m 127.0.0.1 ")
}

func TestSentinelSurvivesANodeThatTalksNonsense(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	_, conn := startSentinel(t, harness.SentinelArgs(t,
		fmt.Sprintf("sentinel monitor m 127.0.0.1 %d 2", listener.Addr().(*net.TCPAddr).Port), "sentinel down-after-milliseconds m 200"))
	for _, nonsense := range []string{
		"HTTP/1.1 400 Bad Request\r\n", "$9999999999\r\n", strings.Repeat("*1\r\n", 1000), strings.Repeat(":1\r\n", 1000), filler(100_000), "*3\r\n",
	} {
		node, err := listener.Accept()
		require.NoError(t, err)
		defer node.Close()
		_, _ = node.Write([]byte(nonsense)) // The Sentinel may hang up halfway.
	}
	eventually(t, "it is down", func() bool { return strings.Contains(conn.Call("INFO").InfoField("master0"), "status=sdown") })
}

// withScript starts a Sentinel whose notification script is run by each SENTINEL SET.
func withScript(t *testing.T, body string) (s *harness.Server, conn harness.Conn, dir string) {
	args := harness.SentinelArgs(t, monitorNothing, "sentinel down-after-milliseconds m 600000", "sentinel deny-scripts-reconfig no")
	dir = filepath.Dir(args[0])
	s, conn = startSentinel(t, args)
	require.NoError(t, os.WriteFile(dir+"/notify", []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	assert.Contains(t, conn.Do("SENTINEL", "SET", "m", "notification-script", "sentinel.conf").Text, "non executable")
	return s, conn, dir
}

func TestSentinelScripts(t *testing.T) {
	for name, c := range map[string]struct {
		ending, logged string
		runs           int
	}{
		"success":   {"exit 0", "", 1},
		"failure":   {"exit 2", "-script-error notify 0 2", 1},
		"retries":   {"exit 1", "-script-error notify 0 1", 10},
		"a signal":  {"kill -9 $$", "-script-error notify 9 0", 10},
		"a timeout": {`[ "$(wc -l < calls)" -gt 1 ] || sleep 60`, "-script-timeout notify", 2},
	} {
		t.Run(name, func(t *testing.T) {
			// Not in parallel: a file that is being written cannot be run while another test forks.
			s, conn, dir := withScript(t, `echo "$1|$2" >> calls; `+c.ending)
			conn.Call("SENTINEL", "DEBUG", "script-retry-delay", "1")
			if name == "a timeout" {
				conn.Call("SENTINEL", "DEBUG", "script-max-runtime", "2000")
			}
			conn.Call("SENTINEL", "SET", "m", "notification-script", "notify")
			awaitInfo(t, conn, "sentinel_scripts_queue_length", 0)
			assert.Equal(t, strings.Repeat("+set|master m 127.0.0.1 0 notification-script notify\n", c.runs), textOf(t, dir+"/calls"))
			assert.Contains(t, s.Log(), c.logged)
		})
	}
}

func TestSentinelBoundsItsScripts(t *testing.T) {
	s, conn, dir := withScript(t, "while [ -e notify ] && [ ! -e finish ]; do sleep 0.2; done")
	conn.Call(slices.Concat(strings.Fields("SENTINEL SET m notification-script notify"), slices.Repeat([]string{"quorum", "2"}, 300))...)
	awaitInfo(t, conn, "sentinel_running_scripts", 16)
	pending := conn.Call("SENTINEL", "PENDING-SCRIPTS").Items
	require.Len(t, pending, 256)
	assert.Equal(t, []string{"notify", "+set", "master m 127.0.0.1 0 quorum 2"}, pending[0].Field("argv").Strings())
	assert.Equal(t, "running scheduled", pending[0].Field("flags").Text+" "+pending[255].Field("flags").Text)
	assert.Contains(t, s.Log(), "The queue of scripts is full")

	require.NoError(t, os.WriteFile(dir+"/finish", nil, 0o600))
	awaitInfo(t, conn, "sentinel_scripts_queue_length", 0)
}

func TestSentinelHasItsOwnDefaultPort(t *testing.T) {
	args := harness.SentinelArgs(t, `bind ""`, "unixsocket "+socketPath(t))
	var log strings.Builder
	s, err := server.Start(server.Options{Args: args, Log: &log})
	require.NoError(t, err)
	s.Close()
	assert.Contains(t, log.String(), "Running mode=sentinel, port=26379.")
}

func testSentinelProgram(t *testing.T, program string) {
	link := filepath.Join(t.TempDir(), "redis-sentinel")
	require.NoError(t, os.Symlink(program, link))
	s := harness.StartProgram(t, link, harness.SentinelArgs(t, monitorNothing)[0])
	assert.Equal(t, `["sentinel", ["m"]]`, s.Connect(t).Call("ROLE").String())

	output, err := exec.Command(link, "--port", "0", "-").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "Sentinel needs config file")
}

func TestSentinelsFailOverToAReplica(t *testing.T) {
	primary := harness.StartKermes(t, harness.Poller, "--repl-diskless-sync-delay", "0")
	replica := harness.StartKermes(t, harness.Poller, "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
	writer := primary.Connect(t)
	writer.Call("SET", "k", "v")
	require.EqualValues(t, 1, writer.Call("WAIT", "1", "20000").Int)
	var conns []harness.Conn
	for range 3 {
		_, conn := startSentinel(t, harness.SentinelArgs(t, fmt.Sprintf("sentinel monitor m 127.0.0.1 %d 2", primary.Port), "sentinel failover-timeout m 3000"))
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		awaitPrimaryField(t, conn, "num-slaves", "1")
		awaitPrimaryField(t, conn, "num-other-sentinels", "2")
	}

	writer.Send("SHUTDOWN", "NOSAVE", "NOW")
	requireClosed(t, writer)
	for _, conn := range conns {
		conn.Call("SENTINEL", "SET", "m", "down-after-milliseconds", "1000")
	}
	for _, conn := range conns {
		eventually(t, "the replica is named", func() bool { return conn.PrimaryOf("m") == replica.Addr() })
	}
	assert.Equal(t, "v", replica.Connect(t).Call("GETDEL", "k").Text)
}
