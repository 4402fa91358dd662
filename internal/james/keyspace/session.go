package keyspace

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	pageSize = 1000
	// A page costs Cassandra far more than a read by key, so each
	// rowsPerStatement of its rows count against the rate as one statement.
	rowsPerStatement = 25
)

// A Statement is CQL with its values. Table and column names come from a
// [Layout]; everything else travels as a value.
type Statement struct {
	Text   string
	values []any
	serial bool
	at     time.Time
	// extra counts the partitions that it touches beyond the first.
	extra int
}

// CQL makes a statement.
func CQL(text string, values ...any) Statement { return Statement{Text: text, values: values} }

// Serial makes a read of one partition also see the lightweight transactions
// that are under way in it.
func (st Statement) Serial() Statement {
	st.serial = true
	return st
}

// At gives a write its timestamp. Cassandra orders writes by timestamp, not by
// arrival, so such a write cannot undo a later one however long it is delayed.
func (st Statement) At(t time.Time) Statement {
	st.at = t
	return st
}

// Reads reports whether the statement is a SELECT.
func (st Statement) Reads() bool { return strings.HasPrefix(st.Text, "SELECT") }

// An Interceptor stands between a session and Cassandra, for one statement or
// one page of a result. It calls send to let the statement through.
type Interceptor func(st Statement, send func() error) error

// A Session runs statements on one keyspace. It is safe for concurrent use.
// No statement is sent twice: counter updates are not idempotent.
type Session struct {
	Layout *Layout

	cluster    *Cluster
	driver     *gocql.Session
	intercept  Interceptor
	background bool
}

// Background returns a session whose statements keep to the configured rate.
func (s *Session) Background() *Session {
	limited := *s
	limited.background = true
	return &limited
}

// Exec runs a write.
func (s *Session) Exec(ctx context.Context, st Statement) error {
	_, _, err := s.page(ctx, st, nil)
	return err
}

// Apply runs a lightweight transaction, and reports whether its condition held.
func (s *Session) Apply(ctx context.Context, st Statement) (bool, error) {
	row, _, err := s.One(ctx, st)
	return row.Bool("[applied]"), err
}

// One returns the first row of a result, if it has any.
func (s *Session) One(ctx context.Context, st Statement) (Row, bool, error) {
	for row, err := range s.Rows(ctx, st) {
		return row, err == nil, err
	}
	return Row{}, false, nil
}

// All returns the rows of a result that is known to be small.
func (s *Session) All(ctx context.Context, st Statement) ([]Row, error) {
	var rows []Row
	for row, err := range s.Rows(ctx, st) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// Rows yields a result of any size, holding one page at a time. An error is
// the last thing that it yields. The caller may keep the rows.
func (s *Session) Rows(ctx context.Context, st Statement) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		var state []byte
		for {
			rows, next, err := s.page(ctx, st, state)
			if err != nil {
				yield(Row{}, err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
			if state = next; len(state) == 0 {
				return
			}
		}
	}
}

func (s *Session) page(ctx context.Context, st Statement, state []byte) (rows []Row, next []byte, err error) {
	if err := s.pace(ctx, 1+st.extra); err != nil {
		return nil, nil, err
	}
	send := func() error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		query := s.driver.Query(st.Text, st.values...).PageSize(pageSize).PageState(state)
		if st.serial {
			query.Consistency(s.cluster.serial)
		}
		if !st.at.IsZero() {
			query.WithTimestamp(st.at.UnixMicro())
		}
		result := query.IterContext(ctx)
		rows, next = readRows(result), result.PageState()
		return result.Close()
	}
	if s.intercept != nil {
		err = s.intercept(st, send)
	} else {
		err = send()
	}
	if err != nil {
		return nil, nil, classify(ctx, st, err)
	}
	return rows, next, s.pace(ctx, len(rows)/rowsPerStatement)
}

// pace makes background work wait until the rate allows so many statements.
func (s *Session) pace(ctx context.Context, statements int) error {
	limiter := s.cluster.limiter
	for ; s.background && limiter != nil && statements > 0; statements -= limiter.Burst() {
		if err := limiter.WaitN(ctx, min(statements, limiter.Burst())); err != nil {
			return err
		}
	}
	return nil
}

// classify tells a statement that Cassandra will never take from a failure
// that may pass.
func classify(ctx context.Context, st Statement, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if refusal, ok := errors.AsType[gocql.RequestError](err); ok {
		if code := refusal.Code(); code == gocql.ErrCodeSyntax || code == gocql.ErrCodeInvalid {
			return fmt.Errorf("statement %q was refused by Cassandra: %w", st.Text, err)
		}
	}
	return problem.Unavailable.Errorf("statement %q failed on Cassandra: %w", st.Text, err)
}

// Keyspace returns the keyspace's name.
func (s *Session) Keyspace() string { return s.cluster.config.Keyspace }
