package testserver

import (
	"database/sql"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // Registers the driver "pgx".
	"github.com/stretchr/testify/require"
)

// Engines lists the SQL engines that Database accepts.
var Engines = []string{"sqlite", "postgres", "mysql", "h2"}

// Database returns the URL, as --db takes it, of a new and empty database. It is dropped when the
// test ends.
func Database(t testing.TB, engine string) string {
	t.Helper()
	switch engine {
	case "sqlite":
		return "sqlite:" + filepath.Join(t.TempDir(), "reprieve.db")
	case "postgres":
		// FORCE ends the sessions of a server process that the test killed.
		return createDatabase(t, serverURL(t, "POSTGRES"), " WITH (FORCE)")
	case "mysql":
		return createDatabase(t, serverURL(t, "MYSQL"), "")
	case "h2":
		return createH2Database(t, serverURL(t, "H2"))
	default:
		t.Fatalf("unknown engine %q: choose from %v", engine, Engines)
		return ""
	}
}

func createDatabase(t testing.TB, server url.URL, dropOptions string) string {
	t.Helper()
	name := uniqueName()
	execute(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { execute(t, server, "DROP DATABASE "+name+dropOptions) })

	database := server
	database.Path = "/" + name
	return database.String()
}

// H2 has no CREATE DATABASE: the first connection creates one.
func createH2Database(t testing.TB, database url.URL) string {
	t.Helper()
	database.Path = "/" + uniqueName()
	execute(t, database, "SELECT 1")
	// The files go when the last connection closes.
	t.Cleanup(func() { execute(t, database, "DROP ALL OBJECTS DELETE FILES") })
	return database.String()
}

func execute(t testing.TB, server url.URL, statement string) {
	t.Helper()
	db, err := sql.Open(dataSource(server))
	require.NoError(t, err)
	defer db.Close()

	ctx, cancel := patiently()
	defer cancel()
	_, err = db.ExecContext(ctx, statement)
	require.NoError(t, err, "%s on %s", statement, server.Redacted())
}

func dataSource(server url.URL) (driver, source string) {
	switch server.Scheme {
	case "mysql":
		config := mysql.NewConfig()
		config.Net, config.Addr = "tcp", server.Host
		config.User = server.User.Username()
		config.Passwd, _ = server.User.Password()
		if server.Path != "" {
			config.DBName = server.Path[1:]
		}
		return "mysql", config.FormatDSN()
	case "h2":
		server.Scheme, server.RawQuery = "postgres", "sslmode=disable"
	}
	return "pgx", server.String()
}
