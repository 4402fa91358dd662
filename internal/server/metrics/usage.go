package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
)

// Usage is bytes of storage by namespace, and the same bytes by the day on which they are freed. Each is by holder.
type Usage struct{ Namespaces, Days map[string]map[string]int64 }

var (
	usageBytes = prometheus.NewDesc("usage_bytes", "Storage that deletions, kept files and safety copies hold, by namespace.", []string{"namespace", "holder"}, nil)
	freedBytes = prometheus.NewDesc("usage_freed_bytes", "The same storage, by the day in UTC on which it is freed, or held, or never.", []string{"day", "holder"}, nil)
)

// WatchUsage adds the metrics of storage in use, which read gives at each scrape.
func (m *Metrics) WatchUsage(read func(context.Context) Usage) { m.registry.MustRegister(usage(read)) }

type usage func(context.Context) Usage

func (usage) Describe(out chan<- *prometheus.Desc) {
	out <- usageBytes
	out <- freedBytes
}

func (read usage) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	u := read(ctx)
	for d, series := range map[*prometheus.Desc]map[string]map[string]int64{usageBytes: u.Namespaces, freedBytes: u.Days} {
		for label, holders := range series {
			for holder, bytes := range holders {
				out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(bytes), label, holder)
			}
		}
	}
}
