package web

import (
	"net/http"

	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/insight"
	"github.com/kermes-db/kermes/server/web/metrics"
)

func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	var scrape metrics.Scrape
	if err := s.asUser(r, func(v visitor) error { return s.scrape(v, &scrape) }); err != nil {
		return err
	}
	scrape.ServeHTTP(w, r)
	return nil
}

// scrape copies what redis_exporter would get with the visitor's commands, and the estimates.
func (s *Server) scrape(v visitor, into *metrics.Scrape) (err error) {
	// Not Keysizes, which would start a walk over all keys.
	into.Info, err = s.report(v, "server", "clients", "memory", "persistence", "stats", "replication", "cpu",
		"commandstats", "errorstats", "latencystats", "cluster", "keyspace", "sentinel")
	if err != nil {
		return err
	}
	if v.may("config", "get") {
		into.Config = s.Config.Clone()
	}
	if v.may("slowlog", "len") {
		into.SlowLogLen = new(len(s.SlowLog.Calls()))
	}
	if v.may("slowlog", "get") {
		into.LastSlowCall = &diagnostics.SlowCall{}
		if calls := s.SlowLog.Calls(); len(calls) > 0 {
			*into.LastSlowCall = calls[len(calls)-1]
		}
	}
	if v.may("latency", "latest") {
		into.Spikes = map[diagnostics.Event]diagnostics.Spike{}
		for event, history := range s.Spikes {
			into.Spikes[event] = history.Spikes[len(history.Spikes)-1]
		}
	}
	if v.may("latency", "histogram") {
		into.Durations = map[string]*diagnostics.Histogram{}
		for spec := range s.Commands.WithSubcommands {
			if spec.Stats.Histogram != nil {
				into.Durations[spec.FullName] = new(*spec.Stats.Histogram)
			}
		}
	}
	into.Estimates = s.estimates(v)
	return nil
}

// estimates is the latest report as the visitor's INSIGHT commands would show it.
func (s *Server) estimates(v visitor) (e insight.Estimates) {
	if e.Report = s.Report(); e.Report == nil {
		return e
	}
	if viewer, allowed := v.through("insight", "hotkeys"); allowed {
		e.Hot = e.Report.HotKeys(viewer)
	}
	if viewer, allowed := v.through("insight", "bigkeys"); allowed {
		e.Big = e.Report.BigKeys(viewer)
	}
	if viewer, allowed := v.through("insight", "prefixes"); allowed {
		e.Prefixes = e.Report.Prefixes(viewer)
	}
	if viewer, allowed := v.through("insight", "expiries"); allowed {
		e.Expiring, e.Stampedes = e.Report.Prefixes(viewer), e.Report.Stampedes(viewer)
	}
	return e
}
