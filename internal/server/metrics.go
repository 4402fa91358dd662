package server

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/metrics"
)

func (s *Server) openMetrics(context.Context) error {
	s.watchDatabase()
	s.watchStorage()
	m := metrics.New(s.ledger, s.config.Version, s.config.Log)
	m.WatchRoots(s.roots)
	m.WatchUsage(s.usage)
	s.catalog.History().Observe = m.ObserveChange
	s.web.Observe, s.Routes = m.Observe, append(s.Routes, m.Route())
	return nil
}

func (s *Server) roots(ctx context.Context) (roots []metrics.Root, err error) {
	all, err := s.catalog.Protection(ctx)
	for _, p := range all {
		roots = append(roots, metrics.Root{Name: string(p.Root), Protected: p.Protected, Uncopied: p.Uncopied})
	}
	return roots, err
}

// maxNamespaces bounds the series. The smaller namespaces are summed under an empty name.
const maxNamespaces = 100

func (s *Server) usage(ctx context.Context) metrics.Usage {
	u, err := s.catalog.Usage(ledger.Background(ctx, ""), "")
	if err != nil {
		s.config.Log.WarnContext(ctx, "cannot read the usage for metrics", "error", err)
		return metrics.Usage{}
	}
	m := metrics.Usage{Namespaces: map[string]map[string]int64{}, Days: map[string]map[string]int64{"held": byHolder(u.Held), "never": byHolder(u.Indefinite)}}
	var rest []catalog.Amounts
	for i, n := range u.Namespaces {
		if i < maxNamespaces && len(n.Namespace) > 0 && n.Bytes() > 0 {
			m.Namespaces[ledger.FormatLevels(n.Namespace)] = byHolder(n.Amounts)
		} else {
			rest = append(rest, n.Amounts)
		}
	}
	m.Namespaces[""] = byHolder(rest...)
	for _, d := range u.Days {
		m.Days[d.Day] = byHolder(d.Amounts)
	}
	return m
}

func byHolder(all ...catalog.Amounts) map[string]int64 {
	sums := map[string]int64{}
	for _, a := range all {
		sums["deletions"] += a.DeletionBytes
		sums["kept_files"] += a.KeptBytes
		sums["safety_copies"] += a.SafetyCopyBytes
	}
	return sums
}
