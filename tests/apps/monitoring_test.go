//go:build interop

package apps

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kermes-db/kermes/tests/harness"
)

var screenshots = flag.String("screenshots", "", "a folder, by its whole path, for pictures of the page")

func onlyOnKermes(t *testing.T) {
	if *onRedis {
		t.Skip("Redis has no HTTP port")
	}
}

// samplesOf returns each family's type, and each series's value by its name and labels.
func samplesOf(t *testing.T, text string) (types map[string]string, values map[string]float64) {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	require.NoError(t, err)
	types, values = map[string]string{}, map[string]float64{}
	for name, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		require.NoError(t, err)
		for _, sample := range samples {
			delete(sample.Metric, "master_replid") // Later exporters have added it.
			types[name], values[sample.Metric.String()] = family.GetType().String(), float64(sample.Value)
		}
	}
	return types, values
}

// compareWithExporter wants each of the exporter's series from the HTTP port, with a value that it had before or
// after the exporter's visit, or one between.
func compareWithExporter(t *testing.T, s *harness.Server, wanted ...string) {
	var (
		// About the exporter itself, or misread by this version of it.
		foreign = regexp.MustCompile(`^(go_|process_|promhttp_)|^redis_(exporter_|target_|last_key_groups|db\d+_distrib|db_keys_cached)`)
		// Changed by the visit and back, or by time alone.
		restless = regexp.MustCompile(`client|cmd="(config|info|latency|slowlog|cluster)|mem|allocator|start_time|_ago|_lag_|_pending|buffer|cluster_connections`)
	)
	conn := s.Connect(t)
	conn.Call("CONFIG", "SET", "slowlog-log-slower-than", "-1", "latency-monitor-threshold", "0")
	url := "http://" + conn.OpenHTTP() + "/metrics"
	_, before := samplesOf(t, harness.Fetch(t, url).Body)
	theirTypes, theirs := samplesOf(t, scrapeExporter(t, s))
	types, after := samplesOf(t, harness.Fetch(t, url).Body)

	theirTypes["redis_expired_time_cap_reached_total"] = "COUNTER" // as later exporters have it
	for name, kind := range theirTypes {
		if !foreign.MatchString(name) {
			assert.Equal(t, kind, types[name], name)
		}
	}
	for series, value := range theirs {
		if _, found := after[series]; foreign.MatchString(series) || !assert.True(t, found, "no %s", series) || restless.MatchString(series) {
			continue
		}
		low, high := min(before[series], after[series]), max(before[series], after[series])
		assert.True(t, low <= value && value <= high, "%s is %v there, and from %v to %v here", series, value, low, high)
	}
	for _, name := range []string{"redis_memory_max_bytes", "redis_config_maxmemory", "redis_config_maxclients"} {
		assert.Equal(t, theirs[name], after[name], name)
	}
	assert.InDelta(t, theirs["redis_start_time_seconds"], after["redis_start_time_seconds"], harness.Patience.Seconds())
	assert.InDelta(t, theirs["redis_memory_used_bytes"], after["redis_memory_used_bytes"], 1<<20)
	for _, name := range wanted {
		assert.Contains(t, theirTypes, name)
	}
}

func testMetrics(t *testing.T, program string) {
	onlyOnKermes(t)
	s := harness.StartProgram(t, program, "--maxmemory", "100mb", "--latency-monitor-threshold", "10", "--appendonly", "yes")
	conn := s.Connect(t)
	for _, line := range []string{"SET stock 42 EX 3600", "MGET stock none", "DEBUG POPULATE 5000 key 1000", "DEBUG SLEEP 0.3", "LPUSH stock x", "GET"} {
		conn.Do(harness.Split(line)...)
	}
	compareWithExporter(t, s, "redis_db_avg_ttl_seconds", "redis_errors_total", "redis_latency_spike_last", "redis_latency_percentiles_usec")
}

func testTopologyMetrics(t *testing.T, program string) {
	onlyOnKermes(t)
	primary := harness.StartProgram(t, program, "--repl-diskless-sync-delay", "0")
	replica := harness.StartProgram(t, program, "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
	conn := primary.Connect(t)
	require.NoError(t, replica.AwaitInfo("master_link_status", "up"))
	conn.Call("SET", "k", "v")
	conn.Call("WAIT", "1", "0")
	compareWithExporter(t, primary, "redis_connected_slave_offset_bytes", "redis_connected_slave_lag_seconds", "redis_repl_backlog_history_bytes")
	compareWithExporter(t, replica, "redis_master_link_up", "redis_slave_info", "redis_slave_repl_offset")

	node := harness.StartProgram(t, program, harness.ClusterNode)
	require.NoError(t, harness.FormCluster(node, harness.StartProgram(t, program, harness.ClusterNode)))
	compareWithExporter(t, node, "redis_cluster_state", "redis_cluster_slots_ok", "redis_cluster_messages_sent_total")
}

// testAlertRules has Prometheus parse the manual's rules, and looks for their metrics on a server.
func testAlertRules(t *testing.T, program string) {
	onlyOnKermes(t)
	rules := regexp.MustCompile("(?s)```yaml\n(groups:.*?)```").FindStringSubmatch(readFile(t, "../../docs/monitoring.md"))[1]
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "rules.yml"), []byte(rules), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "test.yml"), []byte(readFile(t, "monitoring/alerts.yml")), 0o600))
	run(t, command(t, installed(t, "monitoring", "usr/bin/promtool"), "test", "rules", filepath.Join(folder, "test.yml")))

	conn := harness.StartProgram(t, program, "--insight-stampede-keys", "1").Connect(t)
	address := conn.OpenHTTP()
	conn.Call("SET", "k", "v", "EX", "600")
	conn.Call("INSIGHT", "EXPIRIES")
	metrics := harness.Fetch(t, "http://"+address+"/metrics").Body
	for _, name := range regexp.MustCompile(`(redis|kermes)_\w+`).FindAllString(rules, -1) {
		assert.Regexp(t, `(?m)^`+name+`[ {]`, metrics)
	}
}

func testPage(t *testing.T, program string) {
	onlyOnKermes(t)
	s, replica := harness.StartProgram(t, program, "--repl-diskless-sync-delay", "0"), harness.StartProgram(t, program)
	root := installed(t, "monitoring", "")
	libraries, err := filepath.Glob(filepath.Join(root, "usr/lib/*-linux-gnu"))
	require.NoError(t, err)
	for _, folder := range libraries {
		libraries = append(libraries, filepath.Join(folder, "pulseaudio"), strings.Replace(folder, "/usr/lib/", "/lib/", 1))
	}
	node := command(t, "node", "monitoring/page.js")
	node.Env = append(node.Env, "NODE_PATH="+installed(t, "monitoring", "node_modules")+":"+installed(t, "node", "node_modules"),
		"KERMES_PAGE=http://"+s.Connect(t).OpenHTTP()+"/", "SCREENSHOTS="+*screenshots,
		"REPLICA_PORT="+strconv.Itoa(replica.Port), "REPLICA_PAGE=http://"+replica.Connect(t).OpenHTTP()+"/",
		"BROWSER="+filepath.Join(root, "usr/lib/chromium/chromium-headless-shell"), "BROWSER_LIBRARIES="+strings.Join(libraries, ":"),
		"BROWSER_DATA="+filepath.Join(root, "usr/share"))
	runOn(t, s, node)
}
