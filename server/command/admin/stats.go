package admin

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kermes-db/kermes/expire"
	"github.com/kermes-db/kermes/server/command"
	"github.com/kermes-db/kermes/server/executor"
	"github.com/kermes-db/kermes/server/info"
	"github.com/kermes-db/kermes/server/pubsub"
	"github.com/kermes-db/kermes/store"
)

// The "instantaneous" figures cover the last 1.6 seconds, as Redis's do.
const (
	rateSamples  = 16
	rateInterval = 100 * time.Millisecond
)

type sample struct {
	at                                 time.Time
	commands, bytesIn, bytesOut, turns int64
	replicationIn, replicationOut      int64
	busy                               time.Duration
}

// rates is the latest samples, oldest first.
type rates []sample

func (r *reporter) sampleRates() {
	now := time.Now()
	if len(r.rates) > 0 && now.Sub(r.rates[len(r.rates)-1].at) < rateInterval*9/10 {
		return
	}
	if len(r.rates) > rateSamples {
		r.rates = slices.Delete(r.rates, 0, 1)
	}
	network := r.Hub.Stats()
	r.rates = append(r.rates, sample{
		now, r.Stats.Commands, network.BytesIn, network.BytesOut, r.Stats.Turns.Count,
		r.Stats.ReplicationIn, r.Stats.ReplicationOut, r.Stats.Turns.Sum,
	})
}

func (r rates) perSecond(counter func(sample) int64) float64 {
	if len(r) < 2 {
		return 0
	}
	first, last := r[0], r[len(r)-1]
	return float64(counter(last)-counter(first)) / last.at.Sub(first.at).Seconds()
}

func (r *reporter) resetStats() {
	r.Stats, r.Store.Stats, r.Expiry.Stats = executor.Stats{}, store.Stats{}, expire.Stats{}
	r.networkAtReset, r.rates = r.Hub.Stats(), r.rates[:0]
	for _, spec := range r.Commands.ByID() {
		spec.Stats = command.Stats{}
	}
}

func (r *reporter) stats(w *info.Writer) {
	network, before, data := r.Hub.Stats(), r.networkAtReset, r.Store.Stats
	w.Int("total_connections_received", r.Stats.Connections)
	w.Int("total_commands_processed", r.Stats.Commands)
	w.Textf("instantaneous_ops_per_sec", "%.0f", r.rates.perSecond(func(s sample) int64 { return s.commands }))
	w.Int("total_net_input_bytes", network.BytesIn-before.BytesIn)
	w.Int("total_net_output_bytes", network.BytesOut-before.BytesOut)
	w.Int("total_net_repl_input_bytes", r.Stats.ReplicationIn)
	w.Int("total_net_repl_output_bytes", r.Stats.ReplicationOut)
	w.Textf("instantaneous_input_kbps", "%.2f", r.rates.perSecond(func(s sample) int64 { return s.bytesIn })/1024)
	w.Textf("instantaneous_output_kbps", "%.2f", r.rates.perSecond(func(s sample) int64 { return s.bytesOut })/1024)
	w.Textf("instantaneous_input_repl_kbps", "%.2f", r.rates.perSecond(func(s sample) int64 { return s.replicationIn })/1024)
	w.Textf("instantaneous_output_repl_kbps", "%.2f", r.rates.perSecond(func(s sample) int64 { return s.replicationOut })/1024)
	w.Int("rejected_connections", r.Stats.RejectedConnections)
	w.Int("expired_subkeys", data.ExpiredSubkeys)
	w.Int("expired_subkeys_active", data.ExpiredSubkeysActive)
	w.Int("expired_keys", data.ExpiredKeys)
	w.Int("expired_keys_active", data.ExpiredKeysActive)
	w.Textf("expired_stale_perc", "%.2f", r.Expiry.Stats.StalePercent)
	w.Int("expired_time_cap_reached_count", r.Expiry.Stats.CapReached)
	w.Int("expire_cycle_cpu_milliseconds", r.Expiry.Stats.Time.Milliseconds())
	w.Int("keyspace_hits", data.Hits)
	w.Int("keyspace_misses", data.Misses)
	w.Count("pubsub_channels", r.Broker.TopicCount(pubsub.Channel))
	w.Count("pubsub_patterns", r.Broker.TopicCount(pubsub.Pattern))
	w.Count("pubsubshard_channels", r.Broker.TopicCount(pubsub.Shard))
	tracked := r.Tracker.Counts()
	w.Count("tracking_total_keys", tracked.Keys)
	w.Count("tracking_total_items", tracked.Items)
	w.Count("tracking_total_prefixes", tracked.Prefixes)
	w.Int("total_error_replies", r.Stats.ErrorReplies)
	w.Int("total_reads_processed", network.Reads-before.Reads)
	w.Int("total_writes_processed", network.Writes-before.Writes)
	w.Int("client_query_buffer_limit_disconnections", network.QueryLimitDisconnections-before.QueryLimitDisconnections)
	w.Int("client_output_buffer_limit_disconnections", network.OutputLimitDisconnections-before.OutputLimitDisconnections)
	w.Int("latest_fork_usec", 0)
	w.Int("total_forks", 0)
	r.loopStats(w)
}

func (r *reporter) loopStats(w *info.Writer) {
	s, turnsPerSecond := &r.Stats, r.rates.perSecond(func(s sample) int64 { return s.turns })
	w.Int("eventloop_cycles", s.Turns.Count)
	w.Int("eventloop_duration_sum", s.Turns.Sum.Microseconds())
	w.Int("eventloop_duration_cmd_sum", s.CommandTime.Microseconds())
	w.Textf("instantaneous_eventloop_cycles_per_sec", "%.0f", turnsPerSecond)
	w.Textf("instantaneous_eventloop_duration_usec", "%.0f",
		r.rates.perSecond(func(s sample) int64 { return s.busy.Microseconds() })/max(turnsPerSecond, 1))
	w.Int("total_client_processing_events", s.Waits.Count)
	w.Int("avg_pipeline_length_sum", s.Requests)
	w.Int("avg_pipeline_length_cnt", s.Waits.Count)
	w.Textf("avg_pipeline_length", "%.2f", float64(s.Requests)/float64(max(s.Waits.Count, 1)))
	w.Int("slowlog_commands_count", s.SlowCalls.Count)
	w.Textf("slowlog_commands_time_ms_max", "%.2f", millis(s.SlowCalls.Max))
	w.Textf("slowlog_commands_time_ms_sum", "%.2f", millis(s.SlowCalls.Sum))
	w.Int("executor_wait_count", s.Waits.Count)
	w.Int("executor_wait_usec_sum", s.Waits.Sum.Microseconds())
	w.Int("executor_wait_usec_max", s.Waits.Max.Microseconds())
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func (r *reporter) threads(w *info.Writer) {
	network, before := r.Hub.Stats(), r.networkAtReset
	w.Textf("io_thread_0", "clients=%d,reads=%d,writes=%d", r.ClientCount(), network.Reads-before.Reads, network.Writes-before.Writes)
}

func (r *reporter) debug(w *info.Writer) {
	w.Int("eventloop_duration_aof_sum", r.Stats.LogTime.Microseconds())
	w.Int("eventloop_duration_cron_sum", r.Stats.BackgroundTime.Microseconds())
	w.Int("eventloop_duration_max", r.Stats.Turns.Max.Microseconds())
	w.Int("eventloop_cmd_per_cycle_max", r.Stats.CommandsInATurnMax)
}

func (r *reporter) commandStats(w *info.Writer) {
	r.ChargeTrustedCalls()
	for spec := range r.Commands.WithSubcommands {
		s := &spec.Stats
		if s.Calls+s.Rejected+s.Failed == 0 {
			continue
		}
		text := fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
			s.Calls, s.Time.Microseconds(), float64(s.Time)/float64(max(s.Calls, 1))/1000, s.Rejected, s.Failed)
		if s.Slow.Count > 0 {
			text += fmt.Sprintf(",slowlog_count=%d,slowlog_time_ms_sum=%.2f,slowlog_time_ms_max=%.2f", s.Slow.Count, millis(s.Slow.Sum), millis(s.Slow.Max))
		}
		w.Text("cmdstat_"+spec.FullName, text)
	}
}

func (r *reporter) errorStats(w *info.Writer) {
	for _, code := range slices.Sorted(maps.Keys(r.Stats.ErrorsByCode)) {
		w.Textf("errorstat_"+code, "count=%d", r.Stats.ErrorsByCode[code])
	}
}
