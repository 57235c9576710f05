package blackbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

// pipeline sends commands in one write and reads their replies.
func pipeline(t *testing.T, conn harness.Conn, commands ...[]string) []harness.Reply {
	t.Helper()
	replies, err := conn.Client.Pipeline(commands...)
	require.NoError(t, err)
	return replies
}

func repeated(count int, args ...string) [][]string { return slices.Repeat([][]string{args}, count) }

// slowCalls returns each entry's microseconds by its arguments.
func slowCalls(conn harness.Conn) map[string]int64 {
	calls := map[string]int64{}
	for _, entry := range conn.Call("SLOWLOG", "GET", "-1").Items {
		calls[strings.Join(entry.Items[3].Strings(), " ")] = entry.Items[2].Int
	}
	return calls
}

func TestASlowCallAmongBriefOnesOfItsCommandIsLogged(t *testing.T) {
	t.Parallel()
	brief := repeated(200, "SETBIT", "small", "1", "1")
	for _, wrap := range []func([][]string) [][]string{
		func(commands [][]string) [][]string { return commands },
		func(commands [][]string) [][]string {
			return slices.Concat(repeated(1, "MULTI"), commands, repeated(1, "EXEC"))
		},
	} {
		conn := harness.StartKermes(t, harness.Poller).Connect(t)
		// This clears 512 MB.
		slow := []string{"SETBIT", "large", "4294967295", "1"}
		pipeline(t, conn, wrap(slices.Concat(brief, [][]string{slow}, brief))...)
		require.GreaterOrEqual(t, slowCalls(conn)[strings.Join(slow, " ")], int64(10_000))
	}
}

func TestSlowlogAbridgesAndRedacts(t *testing.T) {
	const flags = "--slowlog-log-slower-than 0 --slowlog-entry-max-argc 4 --slowlog-entry-max-string-len 10"
	onEachServer(t, flags, func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Call("CLIENT", "SETNAME", "ann")
		conn.Do("AUTH", "secret")
		conn.Call("SADD", "set", "a", "b", "c")
		conn.Call("EVAL", "return redis.call('get', 'k')", "0")
		calls := slowCalls(conn)
		for _, want := range []string{"AUTH (redacted)", "SADD set a ... (2 more arguments)", "get k", "EVAL return red... (19 more bytes) 0"} {
			require.Contains(t, calls, want)
		}
		entry := conn.Call("SLOWLOG", "GET", "1").Items[0]
		require.Equal(t, []string{conn.Client.Conn.LocalAddr().String(), "ann"}, []string{entry.Items[4].Text, entry.Items[5].Text})
	})
}

func TestEveryCallIsCountedUntilResetstat(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		pipeline(t, conn, slices.Repeat([][]string{{"GET", "k"}, {"INCR", "n"}}, 1000)...)
		conn.Call("EVAL", "for i = 1, 500 do redis.call('get', 'k') end", "0")
		get := conn.Call("LATENCY", "HISTOGRAM", "get").Field("get")
		require.EqualValues(t, 1500, get.Field("calls").Int)
		bounds := get.Field("histogram_usec").Items
		require.EqualValues(t, 1500, bounds[len(bounds)-1].Int)
		report := conn.Call("INFO", "all")
		require.Regexp(t, `^calls=1000,usec=[1-9]`, report.InfoField("cmdstat_incr"))
		require.Regexp(t, `^p50=[\d.]+,p99=[\d.]+,p99.9=[\d.]+$`, report.InfoField("latency_percentiles_usec_incr"))
		require.Equal(t, "2003", report.InfoField("avg_pipeline_length_sum"))

		conn.Call("CONFIG", "RESETSTAT")
		report = conn.Call("INFO", "all")
		require.NotContains(t, report.Text, "_incr")
		require.Equal(t, "1", report.InfoField("executor_wait_count"))
	})
}

func TestAWaitBehindASlowCommandIsReported(t *testing.T) {
	onEachServer(t, "--latency-monitor-threshold 100", func(t *testing.T, server *harness.Server) {
		slow, waiter := server.Connect(t), server.Connect(t)
		eventually(t, "a request has come in during the sleep", func() bool {
			slow.Send("DEBUG", "SLEEP", "0.15")
			waiter.Call("PING")
			waiter.Call("PING")
			slow.Read()
			return infoInt(t, waiter, "executor_wait_usec_max") >= 150_000
		})
		for _, event := range []string{"command", "executor-wait"} {
			require.NotEmpty(t, waiter.Call("LATENCY", "HISTORY", event).Items)
			require.Contains(t, waiter.Call("LATENCY", "GRAPH", event).Text, event+" - high ")
			require.Contains(t, waiter.Call("LATENCY", "DOCTOR").Text, event+": ")
			require.EqualValues(t, 1, waiter.Call("LATENCY", "RESET", event).Int)
		}
	})
}

func TestMonitorShowsEachCommandOnce(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		monitor, conn, blocked := server.Connect(t), server.Connect(t), server.Connect(t)
		monitor.Call("MONITOR")
		expect := func(source string, texts ...string) {
			t.Helper()
			for _, text := range texts {
				stamp, line, _ := strings.Cut(monitor.Read().Text, " ")
				require.Regexp(t, `^\d{10}\.\d{6}$`, stamp)
				require.Equal(t, "["+source+"] "+text, line)
			}
		}
		address := conn.Client.Conn.LocalAddr().String()
		blocked.Send("BLPOP", "q", "0")
		expect("0 "+blocked.Client.Conn.LocalAddr().String(), `"BLPOP" "q" "0"`)
		require.Equal(t, "O", fieldsOf(conn, monitor)["flags"])

		const script = "redis.call('select', 2) redis.call('get', 'k')"
		pipeline(t, conn, []string{"RPUSH", "q", "a\r\n\"\xff"}, []string{"AUTH", "secret"}, []string{"NO-SUCH"},
			[]string{"MULTI"}, []string{"EVAL", script, "0"}, []string{"EXEC"})
		expect("0 "+address, `"RPUSH" "q" "a\r\n\"\xff"`, `"AUTH" "(redacted)"`, `"MULTI"`, `"EVAL" "`+script+`" "0"`)
		expect("2 lua", `"select" "2"`, `"get" "k"`)
		expect("0 "+address, `"EXEC"`)
	})
}

func TestAMonitorThatDoesNotReadIsClosed(t *testing.T) {
	onEachServer(t, `--client-output-buffer-limit "replica 1mb 0 0"`, func(t *testing.T, server *harness.Server) {
		monitor, conn := server.Connect(t), server.Connect(t)
		monitor.Call("MONITOR")
		eventually(t, "the monitor is closed", func() bool {
			conn.Call("EXISTS", filler(512<<10))
			return infoInt(t, conn, "connected_clients") == 1
		})
	})
}

func TestHotKeysRankByTimeAndBytes(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Call("HOTKEYS", "START", "METRICS", "2", "CPU", "NET", "COUNT", "2", "DURATION", "1000")
		conn.Call("SET", "b", "xx")
		conn.Call("GET", "b")
		conn.Call("GET", "c")
		conn.Call("EVAL", "for i = 1, 3e5 do redis.call('get', 'inner') end", "1", "a")
		conn.Call("HOTKEYS", "STOP")
		conn.Call("GET", "b")
		result := conn.Call("HOTKEYS", "GET").Items[0]
		require.Equal(t, `["a", 88, "b", 61]`, result.Field("by-net-bytes").String())
		require.EqualValues(t, 88+61+25, result.Field("total-net-bytes").Int)
		require.Len(t, result.Field("by-cpu-time-us").Items, 4)

		conn.Call("HOTKEYS", "START", "METRICS", "1", "CPU", "DURATION", "1")
		awaitInfo(t, conn, "hotkeys-tracking-active", 0)
	})
}

func TestKeysizesOfManyKeysArriveLater(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		conn.Call("DEBUG", "POPULATE", "20000", "key", "20")
		eventually(t, "the keys are counted", func() bool {
			return conn.Call("INFO", "keysizes").InfoField("db0_distrib_strings_sizes") == "16=20000"
		})
		conn.Call("FLUSHALL")
		require.NotContains(t, conn.Call("INFO", "keysizes").Text, "db0")
	})
}

func TestAPauseHoldsAPipelineAtItsFirstWrite(t *testing.T) {
	onEachServer(t, "", func(t *testing.T, server *harness.Server) {
		admin, conn, killed := server.Connect(t), server.Connect(t), server.Connect(t)
		conn.Write(command("CLIENT", "PAUSE", "100000", "WRITE") + command("GET", "n") + command("INCR", "n") + command("GET", "n"))
		require.Equal(t, "OK", conn.Read().Text)
		require.True(t, conn.Read().IsNull())
		killed.Send("INCR", "n")
		awaitInfo(t, admin, "blocked_clients", 2)
		admin.Call("CLIENT", "KILL", killed.Client.Conn.LocalAddr().String())
		require.True(t, admin.Call("GET", "n").IsNull())

		pipeline(t, admin, []string{"CLIENT", "UNPAUSE"}, []string{"SET", "k", "v"})
		require.EqualValues(t, 1, conn.Read().Int)
		require.Equal(t, "1", conn.Read().Text)
		require.Equal(t, "1", admin.Call("GET", "n").Text)
	})
}

func TestNothingIsEvictedOrExpiredDuringAPause(t *testing.T) {
	onEachServer(t, "--maxmemory-policy allkeys-random", func(t *testing.T, server *harness.Server) {
		conn := server.Connect(t)
		pipeline(t, conn, []string{"MULTI"}, []string{"SET", "key:0", "v", "PX", "1"}, []string{"CLIENT", "PAUSE", "100000", "WRITE"}, []string{"EXEC"})
		eventually(t, "the key is hidden", func() bool { return conn.Call("RANDOMKEY").IsNull() })
		require.Zero(t, infoInt(t, conn, "expired_keys"))

		conn.Call("DEBUG", "POPULATE", "1000")
		conn.Call("CONFIG", "SET", "maxmemory", "1")
		turns := infoInt(t, conn, "eventloop_cycles")
		eventually(t, "jobs have had their turns", func() bool { return infoInt(t, conn, "eventloop_cycles") > turns+30 })
		require.EqualValues(t, 1000, conn.Call("DBSIZE").Int)
		conn.Call("CLIENT", "UNPAUSE")
		awaitInfo(t, conn, "evicted_keys", 1000)
	})
}

func TestConfigRewriteSurvivesARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file, link := filepath.Join(dir, "real.conf"), filepath.Join(dir, "redis.conf")
	require.NoError(t, os.WriteFile(file, []byte("# mine\nhz 20\n"), 0o600))
	require.NoError(t, os.Chmod(file, 0o640))
	require.NoError(t, os.Symlink(file, link))

	conn := harness.StartKermes(t, harness.Poller, link).Connect(t)
	conn.Call("CONFIG", "SET", "hz", "30")
	conn.Call("ACL", "SETUSER", "ann", "on", ">it's", "~a\"*", "+@all")
	conn.Call("CONFIG", "REWRITE")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(string(text), "# mine\nhz 30\n"), string(text))
	stat, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, "640", strconv.FormatUint(uint64(stat.Mode().Perm()), 8))

	restarted := harness.StartKermes(t, harness.Poller, link).Connect(t)
	require.Equal(t, conn.Call("ACL", "LIST"), restarted.Call("ACL", "LIST"))
	require.Equal(t, 30, infoInt(t, restarted, "hz"))

	bare := harness.StartKermes(t, harness.Poller).Connect(t)
	require.Equal(t, "ERR The server is running without a config file", bare.Do("CONFIG", "REWRITE").Text)
}

func TestASlowCallThatMovesFewBytesIsLogged(t *testing.T) {
	t.Parallel()
	server := harness.StartKermes(t, harness.Poller, "--slowlog-entry-max-string-len", "7")
	conn := server.Connect(t)
	// Matching this against a long run of x takes the product of their lengths.
	server.Connect(t).Call("PSUBSCRIBE", "*"+strings.Repeat("[xz]", 4000)+"y*")
	brief := repeated(50, "PUBLISH", "", "m")
	pipeline(t, conn, slices.Concat(brief, repeated(1, "PUBLISH", filler(12_000), "m"), brief)...)
	require.GreaterOrEqual(t, slowCalls(conn)["PUBLISH xxxxxxx... (11993 more bytes) m"], int64(10_000))
}
