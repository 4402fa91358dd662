package sqldb

import (
	"context"
	"database/sql"
)

// A Reader runs queries: a [Tx], or the result of [DB.Read].
type Reader interface {
	// Context returns the context that the queries run in.
	Context() context.Context

	read(query string, args []any, row func(*sql.Rows) error) error
}

// Read returns a Reader whose queries each see what was committed before them.
func (db *DB) Read(ctx context.Context) Reader { return autocommit{ctx, db} }

type autocommit struct {
	ctx context.Context
	db  *DB
}

func (a autocommit) Context() context.Context { return a.ctx }

func (a autocommit) read(query string, args []any, row func(*sql.Rows) error) error {
	ctx := a.ctx
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	conn, err := a.db.pool.Conn(ctx)
	if err == nil {
		defer conn.Close()
		err = a.db.query(ctx, conn, query, args, row)
	} else {
		err = a.db.dialect.translate(err)
	}
	if err != nil && a.ctx.Err() != nil {
		return a.ctx.Err() // each driver has its own words for an interrupted query
	}
	return err
}

func (db *DB) query(ctx context.Context, conn *sql.Conn, query string, args []any, row func(*sql.Rows) error) error {
	s, err := db.statement(query, args)
	if err != nil {
		return err
	}
	rows, err := db.wire.Query(ctx, conn, s)
	if err != nil {
		return db.dialect.translate(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := row(rows); err != nil {
			return err
		}
	}
	return db.dialect.translate(rows.Err())
}

// All returns a T for each row. fields gives pointers to a T's fields, in the
// order of the query's columns.
func All[T any](r Reader, fields func(*T) []any, query string, args ...any) ([]T, error) {
	all := []T{}
	err := r.read(query, args, func(rows *sql.Rows) error {
		var v T
		err := rows.Scan(scanners(fields(&v))...)
		all = append(all, v)
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// One is [All] for a query of at most one row. It reports whether there was one.
func One[T any](r Reader, fields func(*T) []any, query string, args ...any) (v T, found bool, err error) {
	all, err := All(r, fields, query, args...)
	if len(all) == 0 {
		return v, false, err
	}
	return all[0], true, nil
}

// Values is [All] for a query of one column.
func Values[T any](r Reader, query string, args ...any) ([]T, error) {
	return All(r, itself[T], query, args...)
}

// Value returns the only column of the first row, or the zero value if there is no row.
func Value[T any](r Reader, query string, args ...any) (T, error) {
	v, _, err := One(r, itself[T], query, args...)
	return v, err
}

func itself[T any](v *T) []any { return []any{v} }
