package metrics

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// maxNamespaces bounds the series. The smaller namespaces are summed under an empty name.
const maxNamespaces = 100

var (
	usageBytes = prometheus.NewDesc("usage_bytes", "Storage that deletions, kept files and safety copies hold, by namespace.", []string{"namespace", "holder"}, nil)
	freedBytes = prometheus.NewDesc("usage_freed_bytes", "The same storage, by the day in UTC on which it is freed, or held, or never.", []string{"day", "holder"}, nil)
)

type usage struct {
	catalog *catalog.Catalog
	log     *slog.Logger
}

func (usage) Describe(out chan<- *prometheus.Desc) {
	out <- usageBytes
	out <- freedBytes
}

func (c usage) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(ledger.Background(context.Background(), ""), patience)
	defer cancel()
	u, err := c.catalog.Usage(ctx, "")
	if err != nil {
		c.log.WarnContext(ctx, "cannot read the usage for metrics", "error", err)
		return
	}
	gauges := func(d *prometheus.Desc, label string, all ...catalog.Amounts) {
		sums := map[string]int64{}
		for _, a := range all {
			sums["deletions"] += a.DeletionBytes
			sums["kept_files"] += a.KeptBytes
			sums["safety_copies"] += a.SafetyCopyBytes
		}
		for holder, bytes := range sums {
			out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(bytes), label, holder)
		}
	}
	var rest []catalog.Amounts
	for i, n := range u.Namespaces {
		if i < maxNamespaces && len(n.Namespace) > 0 && n.Bytes() > 0 {
			gauges(usageBytes, ledger.FormatLevels(n.Namespace), n.Amounts)
		} else {
			rest = append(rest, n.Amounts)
		}
	}
	gauges(usageBytes, "", rest...)
	for _, d := range u.Days {
		gauges(freedBytes, d.Day, d.Amounts)
	}
	gauges(freedBytes, "held", u.Held)
	gauges(freedBytes, "never", u.Indefinite)
}
