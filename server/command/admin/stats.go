package admin

import (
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
	r.rates = append(r.rates, sample{now, r.Stats.Commands, network.BytesIn, network.BytesOut, r.Stats.Turns})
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
	for spec := range r.Commands.WithSubcommands {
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
	w.Textf("instantaneous_input_kbps", "%.2f", r.rates.perSecond(func(s sample) int64 { return s.bytesIn })/1024)
	w.Textf("instantaneous_output_kbps", "%.2f", r.rates.perSecond(func(s sample) int64 { return s.bytesOut })/1024)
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
	w.Int("eventloop_cycles", r.Stats.Turns)
	w.Textf("instantaneous_eventloop_cycles_per_sec", "%.0f", r.rates.perSecond(func(s sample) int64 { return s.turns }))
}

func (r *reporter) commandStats(w *info.Writer) {
	for spec := range r.Commands.WithSubcommands {
		if s := spec.Stats; s.Calls+s.Rejected+s.Failed > 0 {
			w.Textf("cmdstat_"+spec.FullName, "calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
				s.Calls, s.Nanoseconds/1000, float64(s.Nanoseconds)/float64(max(s.Calls, 1))/1000, s.Rejected, s.Failed)
		}
	}
}

func (r *reporter) errorStats(w *info.Writer) {
	for _, code := range slices.Sorted(maps.Keys(r.Stats.ErrorsByCode)) {
		w.Textf("errorstat_"+code, "count=%d", r.Stats.ErrorsByCode[code])
	}
}
