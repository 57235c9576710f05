package metrics

import (
	"math"
	"strconv"
	"time"

	"github.com/kermes-db/kermes/server/insight"
)

// keysMax bounds the series that are named after keys, which come and go.
const keysMax = 10

func collectEstimates(out sink, e insight.Estimates) {
	if e.Report == nil {
		return
	}
	gauge := func(name, help string, value float64, labels ...string) {
		out.gauge("kermes_estimated_"+name, "An estimate: "+help, value, labels...)
	}
	seconds := max(e.Report.Window, time.Second).Seconds()
	for _, hot := range e.Hot[:min(len(e.Hot), keysMax)] {
		gauge("hot_key_lookups_per_second", "reads and writes of the hottest keys, over the last minute.", float64(hot.Lookups)/seconds, keyLabels(hot.Key)...)
	}
	for _, big := range e.Big[:min(len(e.Big), keysMax)] {
		gauge("big_key_bytes", "the memory of the largest keys.", float64(big.Bytes), append(keyLabels(big.Key), "type", big.Type)...)
	}
	for _, p := range e.Prefixes {
		name := insight.Printable(p.Name)
		gauge("prefix_keys", "keys by prefix.", math.Round(p.Keys), "prefix", name)
		gauge("prefix_bytes", "memory by prefix.", math.Round(p.Bytes), "prefix", name)
		gauge("prefix_hits_per_second", "reads that found their key, over the last minute.", p.Hits/seconds, "prefix", name)
		gauge("prefix_misses_per_second", "reads that did not.", p.Misses/seconds, "prefix", name)
	}
	for horizon, span := range insight.Horizons() {
		for _, f := range insight.Forecasts(e.Expiring, horizon) {
			gauge("expiring_keys", "keys that will expire within some seconds.", math.Round(f.Total),
				"prefix", insight.Printable(f.Prefix), "within", strconv.Itoa(int(span.Seconds())))
		}
	}
	reported := map[string]bool{}
	for _, s := range e.Stampedes {
		if name := insight.Printable(s.Prefix); !reported[name] {
			reported[name] = true
			gauge("stampede_keys", "the keys in a prefix's next stampede.", math.Round(s.Keys), "prefix", name)
			gauge("stampede_start_time_seconds", "when it starts, in Unix time.", float64(s.From.Unix()), "prefix", name)
		}
	}
}

func keyLabels(key insight.Key) []string {
	return []string{"db", "db" + strconv.Itoa(key.DB()), "key", key.Text()}
}
