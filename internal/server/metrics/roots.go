package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
)

// A Root is a folder or a bucket that holds tables.
type Root struct {
	Name      string
	Protected bool
	Uncopied  int64
}

var (
	rootProtected = prometheus.NewDesc("root_protected", "1 if a client's deletes under this root can be undone. The status says why not.", []string{"root"}, nil)
	rootUncopied  = prometheus.NewDesc("files_without_copy", "Files under this root that should have a safety copy, and have none.", []string{"root"}, nil)
)

// WatchRoots adds the metrics of the roots, which read gives at each scrape.
func (m *Metrics) WatchRoots(read func(context.Context) ([]Root, error)) {
	m.registry.MustRegister(roots(read))
}

type roots func(context.Context) ([]Root, error)

func (roots) Describe(out chan<- *prometheus.Desc) {
	out <- rootProtected
	out <- rootUncopied
}

func (read roots) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	all, _ := read(ctx) // database_up tells of a failure.
	for _, r := range all {
		out <- prometheus.MustNewConstMetric(rootProtected, prometheus.GaugeValue, map[bool]float64{true: 1}[r.Protected], r.Name)
		out <- prometheus.MustNewConstMetric(rootUncopied, prometheus.GaugeValue, float64(r.Uncopied), r.Name)
	}
}
