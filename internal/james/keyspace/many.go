package keyspace

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// Past these sizes, Cassandra's usual guardrails log a warning for each statement.
	keysAtOnce   = 20
	batchAtOnce  = 10
	sendersAtMax = 16
)

// In returns the statements that apply CQL to many partitions. The first placeholder
// of the text is "IN ?", which takes the keys; the values are for the others.
func In[Key Cell | ID | string](text string, keys []Key, values ...any) []Statement {
	var statements []Statement
	for some := range slices.Chunk(keys, keysAtOnce) {
		st := CQL(text, append([]any{some}, values...)...)
		st.extra = len(some) - 1
		statements = append(statements, st)
	}
	return statements
}

// Batch joins independent writes into fewer statements. A batch is not atomic.
func Batch(writes []Statement) []Statement {
	var batches []Statement
	for some := range slices.Chunk(writes, batchAtOnce) {
		batch := Statement{extra: len(some) - 1}
		var texts []string
		for _, st := range some {
			texts, batch.values = append(texts, st.Text), append(batch.values, st.values...)
		}
		batch.Text = "BEGIN UNLOGGED BATCH " + strings.Join(texts, "; ") + "; APPLY BATCH"
		batches = append(batches, batch)
	}
	return batches
}

// At gives each of the writes a timestamp, as [Statement.At] does.
func At(t time.Time, writes []Statement) []Statement {
	stamped := make([]Statement, len(writes))
	for i, st := range writes {
		stamped[i] = st.At(t)
	}
	return stamped
}

// Gather runs independent statements concurrently, and returns their rows in order.
func (s *Session) Gather(ctx context.Context, statements []Statement) ([]Row, error) {
	results := make([][]Row, len(statements))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(sendersAtMax)
	for i, st := range statements {
		group.Go(func() (err error) {
			results[i], err = s.All(ctx, st)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(results...), nil
}

// ExecAll runs independent writes concurrently.
func (s *Session) ExecAll(ctx context.Context, writes []Statement) error {
	_, err := s.Gather(ctx, writes)
	return err
}

// Written reads a column that was selected as writetime(…).
func (r Row) Written(column string) time.Time { return time.UnixMicro(r.Int(column)) }
