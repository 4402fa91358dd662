package sqldb

import (
	"context"
	"errors"
	"regexp"
	"strconv"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// ErrStale says that a row changed after a transaction read it. [DB.Update]
// answers by running the transaction again.
var ErrStale = errors.New("a row changed during the transaction")

// A fault is what an engine's error means to us.
type fault int

const (
	rejected  fault = iota // the statement is wrong
	duplicate              // a unique index refused a row
	contended              // a deadlock or a lock timeout; the transaction may run again
	down                   // the database cannot serve now
	applied                // this DDL has run before, on an engine that cannot roll DDL back
)

// The MySQL driver's error has no method that gives its number.
var mysqlError = regexp.MustCompile(`^Error (\d+) \(`)

// classify interprets an error from the wire. One without a code did not come
// from the database, so the connection has failed.
func (d *Dialect) classify(err error) fault {
	var (
		postgres interface{ SQLState() string }
		sqlite   interface{ Code() int }
	)
	if errors.As(err, &postgres) {
		state := postgres.SQLState()
		if f, ok := d.faults[state]; ok || len(state) < 2 {
			return f
		}
		return d.faults[state[:2]]
	}
	if errors.As(err, &sqlite) {
		return d.faults[strconv.Itoa(sqlite.Code())]
	}
	if m := mysqlError.FindStringSubmatch(err.Error()); m != nil {
		return d.faults[m[1]]
	}
	return down
}

// translate turns an error from the wire into one for callers.
func (d *Dialect) translate(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	switch d.classify(err) {
	case contended:
		return errors.Join(ErrStale, err)
	case down:
		return problem.Unavailable.Errorf("the database is unavailable: %w", err)
	default:
		return err
	}
}
