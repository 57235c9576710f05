package metrics

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
)

// Scripts and peers choose parts of INFO, and no choice may spoil a scrape.
func FuzzFields(f *testing.F) {
	f.Add("E\xff", "count=1")
	f.Add("a,b=c:d", "ip=\"x\n\",port=1,state=online,offset=NaN")
	f.Fuzz(func(t *testing.T, name, value string) {
		report := "role:slave\r\nmaster_host:" + value + "\r\n"
		for _, prefix := range []string{"errorstat_" + name, "cmdstat_" + name, "slave0", "master0", "db0"} {
			report += prefix + ":" + value + "\r\n"
		}
		metrics := make(chan prometheus.Metric)
		go func() {
			defer close(metrics)
			readFields(report).collect(metrics)
		}()
		for metric := range metrics {
			require.NoError(t, metric.Desc().Err())
		}
	})
}
