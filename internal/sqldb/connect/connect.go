// Package connect opens a database by its URL. It is the one package that
// imports the SQL drivers, and it holds the settings that each needs.
package connect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

const (
	maxConnections = 20
	dialTimeout    = 5 * time.Second
)

// Open connects to sqlite:PATH, postgres://…, mysql://… or h2://…. Its errors
// never repeat the URL's password.
func Open(ctx context.Context, address string) (*sqldb.DB, error) {
	pool, dialect, err := Pool(address)
	if err != nil {
		return nil, err
	}
	var wire sqldb.Wire = sqldb.Plain{}
	if dialect == sqldb.Postgres {
		wire = pipeline{}
	}
	db := sqldb.New(pool, dialect, wire)
	if err := db.Ping(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("connecting to %s: %w", dialect.Name, err), db.Close())
	}
	return db, nil
}

// Pool returns the connections for a URL, none of them opened yet.
func Pool(address string) (pool *sql.DB, dialect *sqldb.Dialect, err error) {
	address = strings.TrimSpace(address)
	scheme, rest, _ := strings.Cut(address, ":")
	switch strings.ToLower(scheme) {
	case "sqlite":
		dialect = sqldb.SQLite
		pool, err = openSQLite(strings.TrimPrefix(rest, "//"))
	case "postgres", "postgresql":
		dialect = sqldb.Postgres
		pool, err = openServer(address, openPostgres)
	case "mysql":
		dialect = sqldb.MySQL
		pool, err = openServer(address, openMySQL)
	case "h2":
		dialect = sqldb.H2
		pool, err = openServer(address, openH2)
	default:
		err = errors.New("it must start with sqlite:, postgres://, mysql:// or h2://")
	}
	if err != nil {
		return nil, nil, problem.Invalid.Errorf("cannot use the database URL: %w", err)
	}
	pool.SetMaxOpenConns(maxConnections)
	pool.SetMaxIdleConns(maxConnections)
	return pool, dialect, nil
}

func openServer(address string, open func(*url.URL) (*sql.DB, error)) (*sql.DB, error) {
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" { // the parser's own message quotes the password
		return nil, errors.New("it is not of the form ENGINE://USER:PASSWORD@HOST:PORT/DATABASE; percent-encode any punctuation in the password")
	}
	return open(u)
}
