package metrics

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/insight"
)

// fields is INFO by name.
type fields map[string]string

func readFields(report string) fields {
	f := fields{}
	for name, value := range info.Fields(report) {
		f[insight.Printable(name)] = insight.Printable(value) // Scripts and peers choose some of them.
	}
	return f
}

// number also reads the words for good and bad.
func number(text string) (n float64, ok bool) {
	switch text {
	case "ok", "up":
		return 1, true
	case "err", "fail", "down":
		return 0, true
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil
}

// figure is number for text that is known to be one.
func figure(text string) float64 {
	n, _ := number(text)
	return n
}

// numbered reports whether a name is a word and then a number, as "db0" is.
func numbered(name, word string) bool {
	digits, found := strings.CutPrefix(name, word)
	_, err := strconv.ParseUint(digits, 10, 32)
	return found && err == nil
}

func (f fields) collect(out sink) {
	named := map[string]bool{}
	list := func(kind prometheus.ValueType, before, names, after string) {
		for word := range strings.FieldsSeq(names) {
			field, name, _ := strings.Cut(word, "=")
			if n, ok := number(f[field]); ok {
				out.value(kind, before+cmp.Or(name, field)+after, "The field "+field+" of INFO.", n)
			}
			named[field] = true
		}
	}
	list(prometheus.GaugeValue, "redis_", gaugeNames, "")
	list(prometheus.CounterValue, "redis_", counterNames, "")
	list(prometheus.CounterValue, "kermes_", ownCounterNames, "_total")
	for name, value := range f {
		if !named[name] {
			f.collectOther(out, name, value)
		}
	}
	f.collectIdentity(out)
}

func (f fields) collectOther(out sink, name, value string) {
	if command, found := strings.CutPrefix(name, "cmdstat_"); found {
		collectCommand(out, command, info.Parts(value))
		return
	}
	if code, found := strings.CutPrefix(name, "errorstat_"); found {
		out.counter("redis_errors_total", "Error replies by their code.", figure(info.Parts(value)["count"]), "err", code)
		return
	}
	n, isNumber := number(value)
	switch {
	case numbered(name, "db"):
		collectDB(out, name, info.Parts(value))
	case numbered(name, "slave"):
		collectReplica(out, info.Parts(value))
	case numbered(name, "master"):
		collectWatched(out, info.Parts(value))
	case !isNumber || isIdentifier(name):
	case name == "latest_fork_usec":
		out.gauge("redis_latest_fork_seconds", "0, since Kermes never forks.", n/1e6)
	case name == "master_link_status":
		out.gauge("redis_master_link_up", "Whether the link to the primary is up.", n, f.primary()...)
	case name == "master_last_io_seconds_ago", name == "master_sync_in_progress", name == "slave_repl_offset":
		out.gauge("redis_"+name, "The field "+name+" of INFO.", n, f.primary()...)
	case strings.HasPrefix(name, "cluster_"):
		out.gauge("redis_"+strings.ReplaceAll(name, "-", "_"), "The field "+name+" of INFO or CLUSTER INFO.", n)
	default:
		out.value(prometheus.UntypedValue, "kermes_"+name, "The field "+name+" of INFO.", n)
	}
}

// isIdentifier is for the fields that look like numbers only by chance.
func isIdentifier(name string) bool {
	return strings.HasSuffix(name, "_id") || strings.HasSuffix(name, "_sha1") || strings.Contains(name, "replid") ||
		strings.HasSuffix(name, "_host") || strings.HasSuffix(name, "_port")
}

func (f fields) primary() []string {
	return []string{"master_host", f["master_host"], "master_port", f["master_port"]}
}

func (f fields) collectIdentity(out sink) {
	var labels []string
	for name := range strings.FieldsSeq("role redis_version redis_build_id redis_mode os maxmemory_policy tcp_port run_id process_id master_replid") {
		labels = append(labels, name, f[name])
	}
	out.gauge("redis_instance_info", "What the server is.", 1, labels...)
	out.gauge("kermes_build_info", "The version of Kermes.", 1, "version", f["kermes_version"], "go_version", f["go_version"])
	now := int64(figure(f["server_time_usec"]) / 1e6)
	out.gauge("redis_start_time_seconds", "When the server started, in Unix time.", float64(now)-figure(f["uptime_in_seconds"]))
	if f["role"] == "slave" {
		out.gauge("redis_slave_info", "What the server is a replica of.", 1, append(f.primary(), "read_only", f["slave_read_only"])...)
	}
}

func collectCommand(out sink, command string, parts map[string]string) {
	out.counter("redis_commands_total", "Calls by command.", figure(parts["calls"]), "cmd", command)
	out.counter("redis_commands_duration_seconds_total", "Time by command.", figure(parts["usec"])/1e6, "cmd", command)
	out.counter("redis_commands_rejected_calls_total", "Calls that were refused before they ran.", figure(parts["rejected_calls"]), "cmd", command)
	out.counter("redis_commands_failed_calls_total", "Calls that ran and failed.", figure(parts["failed_calls"]), "cmd", command)
}

// collectDB takes nil for an empty database.
func collectDB(out sink, db string, parts map[string]string) {
	out.gauge("redis_db_keys", "Keys by database.", figure(parts["keys"]), "db", db)
	out.gauge("redis_db_keys_expiring", "Keys with a deadline by database.", figure(parts["expires"]), "db", db)
	if parts != nil {
		out.gauge("redis_db_avg_ttl_seconds", "The mean time that those have left.", figure(parts["avg_ttl"])/1e3, "db", db)
	}
}

func collectReplica(out sink, parts map[string]string) {
	labels := []string{"slave_ip", parts["ip"], "slave_port", parts["port"], "slave_state", parts["state"]}
	out.gauge("redis_connected_slave_offset_bytes", "The offset that a replica has acknowledged.", figure(parts["offset"]), labels...)
	out.gauge("redis_connected_slave_lag_seconds", "The time since it did.", figure(parts["lag"]), labels...)
}

// collectWatched is for a primary that a Sentinel watches.
func collectWatched(out sink, parts map[string]string) {
	labels := []string{"master_name", parts["name"], "master_address", parts["address"]}
	out.gauge("redis_sentinel_master_slaves", "A watched primary's replicas.", figure(parts["slaves"]), labels...)
	out.gauge("redis_sentinel_master_sentinels", "The Sentinels that watch it.", figure(parts["sentinels"]), labels...)
	out.gauge("redis_sentinel_master_status", "Whether it is up.", figure(parts["status"]), append(labels, "master_status", parts["status"])...)
}
