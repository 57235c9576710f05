//go:build interop

package apps

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

func testExporter(t *testing.T, program string) {
	s := harness.StartProgram(t, program, "--maxmemory", "100mb", "--slowlog-log-slower-than", "0", "--latency-monitor-threshold", "1")
	conn := s.Connect(t)
	conn.Call("SET", "stock", "42", "EX", "3600")
	conn.Call("GET", "stock")
	conn.Call("RPUSH", "queue", "a", "b", "c")
	conn.Call("XADD", "orders", "*", "item", "tea")
	conn.Call("XGROUP", "CREATE", "orders", "billing", "0")
	conn.Call("XREADGROUP", "GROUP", "billing", "one", "STREAMS", "orders", ">")
	conn.Call("DEBUG", "SLEEP", "0.01")
	require.Error(t, conn.Do("INCR", "queue").Err())

	metrics := scrapeExporter(t, s, "-check-keys", "stock,que*", "-check-streams", "orders", "-count-keys", "*", "-check-key-groups", "^(.)",
		"-export-client-list", "-include-config-metrics", "-include-system-metrics")
	for _, metric := range []string{
		`up 1`,
		`exporter_last_scrape_error{err=""} 0`,
		`instance_info{.*redis_mode="standalone",redis_version="8.*role="master".*} 1`,
		`config_maxmemory 1.048576e\+08`,
		`memory_used_bytes [1-9].*`,
		`memory_used_rss_bytes [1-9].*`,
		`cpu_user_seconds_total .+`,
		`connected_clients 2`,
		`connected_clients_details{.*cmd="incr".*} 1`,
		`db_keys{db="db0"} 3`,
		`db_keys_expiring{db="db0"} 1`,
		`keyspace_hits_total [1-9].*`,
		`commands_total{cmd="rpush"} 1`,
		`commands_failed_calls_total{cmd="incr"} 1`,
		`latency_percentiles_usec{cmd="debug",quantile="99"} [1-9].*`,
		`errors_total{err="WRONGTYPE"} 1`,
		`slowlog_length [1-9].*`,
		`latency_spike_duration_seconds{event_name="command"} .+`,
		`rdb_last_bgsave_status 1`,
		`key_value{db="db0",key="stock"} 42`,
		`key_size{db="db0",key="queue"} 3`,
		`keys_count{db="db0",key="\*"} 3`,
		`key_group_count{db="db0",key_group="q"} 1`,
		`stream_group_messages_pending{db="db0",group="billing",stream="orders"} 1`,
	} {
		assert.Condition(t, func() bool { return regexp.MustCompile(`(?m)^redis_` + metric + `$`).MatchString(metrics) }, "no metric %s", metric)
	}
}

// scrapeExporter starts the exporter for a server, and returns its first answer.
func scrapeExporter(t *testing.T, s *harness.Server, flags ...string) string {
	port, err := harness.FreePort()
	require.NoError(t, err)
	address, logPath := "127.0.0.1:"+strconv.Itoa(port), filepath.Join(t.TempDir(), "log")
	log, err := os.Create(logPath)
	require.NoError(t, err)
	defer log.Close()
	exporter := command(t, installed(t, "debian", "usr/bin/prometheus-redis-exporter"), append(flags,
		"-redis.addr", "redis://"+s.Addr(), "-web.listen-address", address, "-connection-timeout", harness.Patience.String())...)
	exporter.Env, exporter.Stderr = []string{}, log // It would take settings from REDIS_* variables.
	start(t, exporter)

	var page harness.Page
	require.Eventually(t, func() bool {
		page, err = harness.TryFetch("http://" + address + "/metrics")
		return err == nil
	}, 2*harness.Patience, 10*time.Millisecond)
	assert.NotContains(t, readFile(t, logPath), "level=error")
	return page.Body
}
