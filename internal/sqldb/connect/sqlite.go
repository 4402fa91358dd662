package connect

import (
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // registers the driver
)

func openSQLite(path string) (*sql.DB, error) {
	if path == "" || path == ":memory:" {
		return nil, errors.New("sqlite: needs the path of a file")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	// Without secure_delete, a name that an erasure has blanked stays in the file's free space.
	file := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: url.Values{"_pragma": {"busy_timeout(10000)", "synchronous(FULL)", "secure_delete(ON)"}}.Encode(),
	}
	pool, err := sql.Open("sqlite", file.String())
	if err != nil {
		return nil, err
	}
	if err := useWAL(pool, path); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return pool, nil
}

// useWAL switches the file to write-ahead logging, which it then keeps. The
// switch fails at once if another process is making it too, whatever the busy
// timeout, so processes take turns.
func useWAL(pool *sql.DB, path string) error {
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	_, err := pool.Exec("PRAGMA journal_mode = WAL")
	return errors.Join(err, lock.Unlock())
}
