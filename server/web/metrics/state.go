package metrics

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/info"
)

// emptyDBsMax bounds the series for databases without keys, of which there may be a million.
const emptyDBsMax = 256

func (s *Scrape) collectConfig(out sink, f fields) {
	databases := 16 // which redis_exporter assumes if it may not ask
	if s.Config != nil {
		databases = min(s.Config.Databases, emptyDBsMax)
		for _, setting := range s.Config.Get([]string{"io-threads", "maxclients", "maxmemory", "repl-backlog-size"}) {
			out.gauge("redis_config_"+strings.ReplaceAll(setting.Name, "-", "_"), "The setting "+setting.Name+".", figure(setting.Value))
		}
		limits := s.Config.ClientOutputBufferLimit
		for class, limit := range map[string]config.OutputLimit{"normal": limits.Normal, "slave": limits.Replica, "pubsub": limits.PubSub} {
			const name, help = "redis_config_client_output_buffer_limit_", "The setting client-output-buffer-limit."
			out.gauge(name+"bytes", help, float64(limit.Hard), "class", class, "limit", "hard")
			out.gauge(name+"bytes", help, float64(limit.Soft), "class", class, "limit", "soft")
			out.gauge(name+"overcome_seconds", help, float64(limit.SoftSeconds), "class", class, "limit", "soft")
		}
	}
	if f["cluster_enabled"] == "1" {
		databases = 1
	} else if f["redis_mode"] == "sentinel" {
		databases = 0
	}
	for id := range databases {
		if db := "db" + strconv.Itoa(id); f[db] == "" {
			collectDB(out, db, nil)
		}
	}
}

func (s *Scrape) collectLatency(out sink, f fields) {
	if s.SlowLogLen != nil {
		out.gauge("redis_slowlog_length", "The entries in the slow log.", float64(*s.SlowLogLen))
	}
	if call := s.LastSlowCall; call != nil {
		out.gauge("redis_slowlog_last_id", "The number of the slow log's latest entry.", float64(call.ID))
		out.gauge("redis_last_slow_execution_duration_seconds", "That entry's duration.", float64(call.Duration.Microseconds())/1e6)
	}
	for event, spike := range s.Spikes {
		out.gauge("redis_latency_spike_last", "When an event last took long, in Unix time.", float64(spike.At), "event_name", string(event))
		out.gauge("redis_latency_spike_duration_seconds", "How long it took then.", float64(spike.Millis)/1e3, "event_name", string(event))
	}
	for name, value := range f {
		if command, found := strings.CutPrefix(name, "latency_percentiles_usec_"); found {
			// The exporter's quantiles are percentages.
			percentiles, stats := map[float64]float64{}, info.Parts(f["cmdstat_"+command])
			for percent, micros := range info.Parts(value) {
				if percent, isPercentile := number(strings.TrimPrefix(percent, "p")); isPercentile {
					percentiles[percent] = figure(micros)
				}
			}
			desc := describe("redis_latency_percentiles_usec", "Durations by command, since the start.", []string{"cmd", command})
			out.send(prometheus.NewConstSummary(desc, uint64(figure(stats["calls"])), figure(stats["usec"]), percentiles))
		}
	}
	if s.Durations != nil {
		s.collectDurations(out, f)
	}
}

func (s *Scrape) collectDurations(out sink, f fields) {
	var all diagnostics.Histogram
	var allMicros float64
	for command, durations := range s.Durations {
		buckets, micros := map[float64]uint64{}, figure(info.Parts(f["cmdstat_"+command])["usec"])
		for bound, below := range durations.Doublings {
			buckets[float64(bound.Microseconds())] = uint64(below)
		}
		desc := describe("redis_commands_latencies_usec", "Durations by command.", []string{"cmd", command})
		out.send(prometheus.NewConstHistogram(desc, uint64(durations.Total()), micros, buckets))
		all.Merge(durations, 1)
		allMicros += micros
	}
	// Those leave out their empty buckets, so they cannot be added up. This one has them all.
	const shortest, longest time.Duration = 1 << 8, 1 << 34
	buckets := map[float64]uint64{}
	for bound := shortest; bound <= longest; bound *= 2 {
		buckets[float64(bound)/1e9] = uint64(all.Below(bound))
	}
	desc := describe("kermes_command_duration_seconds", "Durations of all commands. Brief ones are sampled.", nil)
	out.send(prometheus.NewConstHistogram(desc, uint64(all.Total()), allMicros/1e6, buckets))
}
