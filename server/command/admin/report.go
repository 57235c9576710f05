package admin

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kermes-db/kermes/replication"
	"github.com/kermes-db/kermes/server/client"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/transport"
	"github.com/kermes-db/kermes/store"
)

// reporter writes the fields of INFO that belong to no particular feature.
type reporter struct {
	*executor.Executor
	started time.Time
	runID   string

	networkAtReset transport.Stats
	rates          rates
}

func startReporting(e *executor.Executor) {
	r := &reporter{Executor: e, started: time.Now(), runID: replication.NewID()}
	e.Hooks.Tick = append(e.Hooks.Tick, r.sampleRates)
	e.Hooks.ResetStats = append(e.Hooks.ResetStats, r.resetStats)
	e.Info.Add(info.Server, r.server)
	e.Info.Add(info.Clients, r.clients)
	e.Info.Add(info.Threads, r.threads)
	e.Info.Add(info.Stats, r.stats)
	e.Info.Add(info.CPU, cpu)
	e.Info.Add(info.Commandstats, r.commandStats)
	e.Info.Add(info.Errorstats, r.errorStats)
	e.Info.Add(info.Keyspace, r.keyspace)
	e.Info.Add(info.Debug, r.debug)
	startCensus(e)
}

func (r *reporter) server(w *info.Writer) {
	w.Text("redis_version", info.RedisVersion)
	reportBuild(w)
	w.Text("server_name", "kermes")
	w.Text("kermes_version", info.Version)
	w.Text("redis_mode", r.Config.Mode())
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		w.Textf("os", "%s %s %s", unix.ByteSliceToString(system.Sysname[:]),
			unix.ByteSliceToString(system.Release[:]), unix.ByteSliceToString(system.Machine[:]))
	}
	w.Count("arch_bits", strconv.IntSize)
	w.Text("go_version", runtime.Version())
	w.Count("go_goroutines", runtime.NumGoroutine())
	w.Count("process_id", os.Getpid())
	w.Text("run_id", r.runID)
	w.Count("tcp_port", r.Config.MainPort())
	w.Int("server_time_usec", time.Now().UnixMicro())
	uptime := time.Since(r.started)
	w.Int("uptime_in_seconds", int64(uptime/time.Second))
	w.Int("uptime_in_days", int64(uptime/(24*time.Hour)))
	w.Count("hz", r.Config.Hz)
	w.Count("configured_hz", r.Config.Hz)
	if executable, err := os.Executable(); err == nil {
		w.Text("executable", executable)
	}
	w.Text("config_file", r.Config.File)
	w.Bool("io_threads_active", r.Config.IOThreads > 1)
	if left, waiting := r.ShutdownTimeLeft(); waiting {
		w.Int("shutdown_in_milliseconds", left.Milliseconds())
	}
}

// reportBuild gives the commit that Go recorded in the program, if it did.
func reportBuild(w *info.Writer) {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return
	}
	for _, setting := range build.Settings {
		switch setting.Key {
		case "vcs.revision":
			w.Textf("redis_git_sha1", "%.8s", setting.Value)
		case "vcs.modified":
			w.Bool("redis_git_dirty", setting.Value == "true")
		}
	}
}

func (r *reporter) clients(w *info.Writer) {
	var inputMax, outputMax, replicas, postponed int
	for c := range r.Clients {
		inputMax, outputMax = max(inputMax, c.Conn.InputCap()), max(outputMax, c.Conn.OutputLen())
		if c.Is(client.Replica) {
			replicas++
		}
		if r.Postponed(c) {
			postponed++
		}
	}
	blocked := r.Waiting.Counts()
	watching, watchedKeys := r.Watches.Counts()
	w.Count("connected_clients", r.ClientCount()-replicas)
	w.Count("maxclients", r.Config.MaxClients)
	w.Count("client_recent_max_input_buffer", inputMax)
	w.Count("client_recent_max_output_buffer", outputMax)
	w.Count("blocked_clients", blocked.Clients+postponed)
	w.Count("tracking_clients", r.Tracker.Counts().Clients)
	w.Count("pubsub_clients", r.Broker.ClientCount())
	w.Count("watching_clients", watching)
	w.Count("clients_in_timeout_table", blocked.WithTimeout)
	w.Count("total_watched_keys", watchedKeys)
	w.Count("total_blocking_keys", blocked.Keys)
	w.Count("total_blocking_keys_on_nokey", blocked.KeysEvenIfGone)
}

func cpu(w *info.Writer) {
	write := func(who int, suffix string) {
		var usage unix.Rusage
		if unix.Getrusage(who, &usage) == nil {
			w.Textf("used_cpu_sys"+suffix, "%d.%06d", usage.Stime.Sec, usage.Stime.Usec)
			w.Textf("used_cpu_user"+suffix, "%d.%06d", usage.Utime.Sec, usage.Utime.Usec)
		}
	}
	write(unix.RUSAGE_SELF, "")
	write(unix.RUSAGE_CHILDREN, "_children")
}

func (r *reporter) keyspace(w *info.Writer) {
	for _, db := range r.Store.DBs() {
		if db.Len() > 0 {
			w.Textf(fmt.Sprint("db", db.ID()), "keys=%d,expires=%d,avg_ttl=%d,subexpiry=%d",
				db.Len(), db.DeadlineCount(), db.MeanTTL(), db.TimerCount(store.TypeHash))
		}
	}
}
