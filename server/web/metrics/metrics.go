// Package metrics turns a copy of a server's state into Prometheus metrics.
//
// Those that start with "redis_" have the names, labels and types that
// redis_exporter gives them, so that dashboards and alerts carry over. The rest
// start with "kermes_". A numeric field that is added to INFO appears by itself.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kermes-db/kermes/server/config"
	"github.com/kermes-db/kermes/server/diagnostics"
	"github.com/kermes-db/kermes/server/insight"
)

// Scrape is a server's state at one time. What the user may not see is nil.
type Scrape struct {
	Info         string // the replies of INFO and CLUSTER INFO
	Config       *config.Config
	SlowLogLen   *int
	LastSlowCall *diagnostics.SlowCall
	Spikes       map[diagnostics.Event]diagnostics.Spike // the latest of each
	Durations    map[string]*diagnostics.Histogram       // by command
	Estimates    insight.Estimates
}

func (s *Scrape) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		// Two replicas may announce the same address, which must not cost the whole scrape.
		ErrorHandling: promhttp.ContinueOnError,
		// The text has some tens of kilobytes, and the compressor would take a megabyte and a core from the commands.
		DisableCompression: true,
	}).ServeHTTP(w, r)
}

// Describe implements prometheus.Collector. It describes nothing, since the metrics follow from INFO.
func (*Scrape) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *Scrape) Collect(metrics chan<- prometheus.Metric) {
	out := sink(metrics)
	out.gauge("redis_up", "1, since the server has answered.", 1)
	f := readFields(s.Info)
	f.collect(out)
	s.collectConfig(out, f)
	s.collectLatency(out, f)
	collectEstimates(out, s.Estimates)
}

// sink takes metrics. Their labels are given as names and values in turn.
type sink chan<- prometheus.Metric

func describe(name, help string, labels []string) *prometheus.Desc {
	constant := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		constant[labels[i]] = labels[i+1]
	}
	return prometheus.NewDesc(name, help, nil, constant)
}

// send leaves a faulty metric to the registry, which drops it.
func (out sink) send(metric prometheus.Metric, err error) {
	if err != nil {
		metric = prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
	out <- metric
}

func (out sink) value(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	out.send(prometheus.NewConstMetric(describe(name, help, labels), kind, value))
}

func (out sink) gauge(name, help string, value float64, labels ...string) {
	out.value(prometheus.GaugeValue, name, help, value, labels...)
}

func (out sink) counter(name, help string, value float64, labels ...string) {
	out.value(prometheus.CounterValue, name, help, value, labels...)
}
