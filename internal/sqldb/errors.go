package sqldb

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// ErrStale says that a row changed after a transaction read it. [DB.Update]
// answers by running the transaction again.
var ErrStale = errors.New("a row changed during the transaction")

// ErrDown says that the database has not answered.
var ErrDown = problem.Unavailable.Narrow("the database is unavailable")

// The reasons why a database that answers takes no changes.
var (
	ErrReadOnly = problem.Unavailable.Narrow("the database is read-only")
	ErrFull     = problem.Unavailable.Narrow("the database's disk is full or failing")
)

// A fault is what an engine's error means to us.
type fault int

const (
	rejected  fault = iota // the statement is wrong
	duplicate              // a unique index refused a row
	contended              // a deadlock or a lock timeout; the transaction may run again
	down                   // the database cannot serve now
	readOnly               // this connection cannot write, as on a standby
	full                   // the database cannot write to its disk
	applied                // this DDL has run before, on an engine that cannot roll DDL back
)

// The MySQL driver's error has no method that gives its number.
var mysqlError = regexp.MustCompile(`^Error (\d+) \(`)

// codeOf returns an error's code and the class that it belongs to. An error
// without a code did not come from the database.
func codeOf(err error) (code, class string) {
	var (
		postgres interface{ SQLState() string }
		sqlite   interface{ Code() int }
	)
	if errors.As(err, &postgres) {
		state := postgres.SQLState()
		return state, state[:min(2, len(state))]
	}
	if errors.As(err, &sqlite) {
		return strconv.Itoa(sqlite.Code()), strconv.Itoa(sqlite.Code() & 0xff)
	}
	if m := mysqlError.FindStringSubmatch(err.Error()); m != nil {
		return m[1], m[1]
	}
	return "", ""
}

// classify interprets an error from the wire.
func (d *Dialect) classify(err error) fault {
	code, class := codeOf(err)
	if code == "" {
		return down // the connection has failed
	}
	if f, ok := d.faults[code]; ok {
		return f
	}
	return d.faults[class]
}

// translateCommit turns the error of a COMMIT into one for callers. Having a code
// proves nothing: a proxy that has lost the server makes one up, and a server
// can fail after the commit is durable.
func (d *Dialect) translateCommit(err error) error {
	if code, _ := codeOf(err); slices.Contains(d.rolledBack, code) {
		return d.translate(err)
	}
	return problem.Unknown.Errorf("the database did not confirm the commit, so the change may or may not have been made: %w", err)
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
		return ErrDown.Errorf("the database is unavailable: %w", err)
	case readOnly:
		return ErrReadOnly.Errorf("the database is unavailable for changes, since it is read-only: %w", err)
	case full:
		return ErrFull.Errorf("the database is unavailable, since its disk is full or failing: %w", err)
	default:
		return err
	}
}
