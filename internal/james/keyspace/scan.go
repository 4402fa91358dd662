package keyspace

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// A table of smallTable rows or more is read in scanRanges ranges of tokens,
	// scanWorkers at a time.
	smallTable  = 500
	scanRanges  = 128
	scanWorkers = 4

	readAttempts = 3
	readBackoff  = 200 * time.Millisecond
)

// Progress says how far a series of scans has come.
type Progress struct {
	Step    string `json:"step"`
	Percent int    `json:"percent"`
	Rows    int64  `json:"rows"`
}

// A Scanner reads whole tables, one after another.
type Scanner struct {
	// Session keeps to the rate, and repeats a failed read before it gives up: one
	// timeout should not end a scan of hours.
	*Session

	report   func(Progress)
	expected int // ranges

	mu       sync.Mutex
	done     int
	progress Progress
}

// Scanner returns a scanner for a job that will make about so many scans. It
// calls report, which may be nil, from one goroutine at a time.
func (s *Session) Scanner(scans int, report func(Progress)) *Scanner {
	patient := s.Background()
	patient.intercept = func(st Statement, send func() error) (err error) {
		for attempt := 1; ; attempt++ {
			if s.intercept != nil {
				err = s.intercept(st, send)
			} else {
				err = send()
			}
			if err == nil || !st.Reads() || attempt == readAttempts {
				return err
			}
			time.Sleep(readBackoff)
		}
	}
	return &Scanner{Session: patient, report: report, expected: max(1, scans) * scanRanges}
}

// Step reports work that is not a scan.
func (s *Scanner) Step(step string) {
	s.progress.Step = step
	s.advance(0)
}

// Scanned returns how many rows have been scanned.
func (s *Scanner) Scanned() int64 { return s.progress.Rows }

// Scan calls visit with the selection from each row of a table, from one
// goroutine at a time and in no set order. It sees every row that exists
// throughout the scan.
func (s *Scanner) Scan(ctx context.Context, t *Table, selection string, visit func(Row) error) error {
	s.Step("reading " + t.Table)
	query := "SELECT " + selection + " FROM " + t.Table
	rows, err := s.All(ctx, CQL(fmt.Sprintf("%s LIMIT %d", query, smallTable)))
	if err != nil {
		return err
	}
	if len(rows) < smallTable {
		for _, row := range rows {
			if err := s.deliver(row, visit); err != nil {
				return err
			}
		}
		s.advance(scanRanges)
		return nil
	}

	read := func(ctx context.Context, st Statement, ranges int) error {
		for row, err := range s.Rows(ctx, st) {
			if err == nil {
				err = s.deliver(row, visit)
			}
			if err != nil {
				return err
			}
		}
		s.advance(ranges)
		return nil
	}
	node, _, err := s.One(ctx, CQL("SELECT partitioner FROM system.local"))
	if err != nil {
		return err
	}
	if !strings.HasSuffix(node.Text("partitioner"), ".Murmur3Partitioner") { // its tokens are not 64-bit numbers
		return read(ctx, CQL(query), scanRanges)
	}
	token := "token(" + strings.Join(t.Partition, ", ") + ")"
	query += " WHERE " + token + " >= ? AND " + token + " <= ?"
	const width = math.MaxUint64 / scanRanges
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(scanWorkers)
	for i := range int64(scanRanges) {
		first := (i - scanRanges/2) * (width + 1)
		group.Go(func() error { return read(ctx, CQL(query, first, first+width), 1) })
	}
	return group.Wait()
}

func (s *Scanner) deliver(row Row, visit func(Row) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress.Rows++
	return visit(row)
}

func (s *Scanner) advance(ranges int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done += ranges
	s.progress.Percent = min(99, 100*s.done/s.expected)
	if s.report != nil {
		s.report(s.progress)
	}
}
