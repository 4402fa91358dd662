// Package metrics describes a server to Prometheus.
package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// Metrics counts the requests of one replica, and reads the rest from the ledger at each scrape.
type Metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
	changes  *prometheus.CounterVec
	registry prometheus.Registerer
}

// New returns the metrics of a server.
func New(l *ledger.Ledger, version string, log *slog.Logger) *Metrics {
	registry := prometheus.NewRegistry()
	ours := prometheus.WrapRegistererWithPrefix("reprieve_", registry)
	ours.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), status{l, log})
	with := promauto.With(ours)
	with.NewGauge(prometheus.GaugeOpts{Name: "build_info", Help: "Always 1; the label has the version.", ConstLabels: prometheus.Labels{"version": version}}).Set(1)
	return &Metrics{
		registry: ours,
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "http_requests_total", Help: "Requests that this replica has answered."},
			[]string{"method", "route", "code"}),
		changes: with.NewCounterVec(prometheus.CounterOpts{Name: "changes_total", Help: "Changes that this replica has made to tables, views and namespaces."},
			[]string{"operation", "destructive"}),
		latency: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "http_request_duration_seconds", Help: "How long this replica took to answer.",
			Buckets: []float64{.001, .0025, .01, .025, .1, .25, 1, 2.5, 10, 60},
		}, []string{"method", "route"}),
	}
}

// Observe counts a request. Its labels come from the route's pattern and not
// from the request, so they hold no names, and no caller can multiply them.
func (m *Metrics) Observe(pattern string, code int, took time.Duration) {
	method, route, matched := strings.Cut(pattern, " ")
	if !matched {
		method, route = "other", "other"
	}
	m.requests.WithLabelValues(method, route, strconv.Itoa(code)).Inc()
	m.latency.WithLabelValues(method, route).Observe(took.Seconds())
}

// ObserveChange counts a row of the history.
func (m *Metrics) ObserveChange(operation string, destructive bool) {
	m.changes.WithLabelValues(operation, strconv.FormatBool(destructive)).Inc()
}

// Route returns the route that Prometheus scrapes.
func (m *Metrics) Route() web.Route {
	return web.Route{Pattern: "GET /metrics", Role: web.Reader, Handle: func(w http.ResponseWriter, r *http.Request) error {
		m.handler.ServeHTTP(w, r)
		return nil
	}}
}

// patience is less than Prometheus's default timeout, so that a slow database is reported as such.
const patience = 8 * time.Second

var (
	databaseUp  = prometheus.NewDesc("database_up", "1 if the ledger could be read for this scrape.", nil, nil)
	deletions   = prometheus.NewDesc("deletions", "Deletions in the ledger, by state.", []string{"state"}, nil)
	backlog     = prometheus.NewDesc("purge_backlog", "Purges that are due or running.", nil, nil)
	overdue     = prometheus.NewDesc("oldest_overdue_purge_seconds", "How long ago the oldest of them became due; 0 if there is none.", nil, nil)
	deadLetters = prometheus.NewDesc("dead_letters", "Purges and webhooks that have run out of attempts.", nil, nil)
	paused      = prometheus.NewDesc("paused", "1 while destruction is paused.", nil, nil)
	holds       = prometheus.NewDesc("holds", "Holds in force, by what they are on: a namespace or a deletion.", []string{"on"}, nil)
	problems    = prometheus.NewDesc("problems", "What this replica finds wrong now, by part. The status has the causes.", []string{"part"}, nil)
)

type status struct {
	ledger *ledger.Ledger
	log    *slog.Logger
}

func (status) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{databaseUp, deletions, backlog, overdue, deadLetters, paused, holds, problems} {
		out <- d
	}
}

// Collect leaves out what it cannot read. A zero would say that all is well.
func (c status) Collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s, err := c.ledger.Status(ctx)
	if err != nil {
		c.log.WarnContext(ctx, "cannot read the ledger for metrics", "error", err)
		gauge(databaseUp, 0)
		return
	}
	gauge(databaseUp, 1)
	for state, n := range s.Deletions {
		gauge(deletions, float64(n), string(state))
	}
	var age, halted float64
	if !s.OldestOverdue.IsZero() {
		age = max(s.Now.Sub(s.OldestOverdue).Seconds(), 0)
	}
	if s.Paused {
		halted = 1
	}
	gauge(backlog, float64(s.Backlog))
	gauge(overdue, age)
	gauge(deadLetters, float64(s.DeadLetters))
	gauge(paused, halted)
	if namespaces, deletions, err := c.ledger.CountHolds(ctx); err == nil {
		gauge(holds, float64(namespaces), "namespace")
		gauge(holds, float64(deletions), "deletion")
	}
	byPart := map[string]float64{}
	for _, p := range s.Problems {
		byPart[p.Part]++
	}
	for _, part := range c.ledger.WatchedParts() {
		gauge(problems, byPart[part], part)
	}
}
