// Package jamestest gives tests keyspaces in James's layouts, mail in the shape
// that James writes, and James itself. Only tests and benchmarks import it.
package jamestest

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// Mixed is the layout of a keyspace that was upgraded from 3.5 to 3.9. It has
// every table of those releases, each in its latest form.
const Mixed = "mixed"

// Layouts lists what [Open] accepts.
var Layouts = []string{"3.5", "3.8", "3.9", Mixed}

var schemaVersions = map[string]int{"3.5": 7, "3.8": 12, "3.9": 15, Mixed: 15}

//go:embed schema.cql
var schema string

// A Keyspace belongs to one test until that test ends.
type Keyspace struct {
	Host    string
	Name    string
	Release string // one of Layouts
	// Session is for the test's own statements. [Keyspace.Cluster] is for the
	// code under test.
	Session *keyspace.Session

	t testing.TB
}

// Open returns an empty keyspace in a layout. Creating one takes seconds, so
// keyspaces are emptied and lent again, also to other processes. A test may add
// tables, but must not alter or drop James's.
func Open(t testing.TB, layout string) *Keyspace {
	t.Helper()
	require.Contains(t, Layouts, layout)
	return open(t, layout, definitions(layout))
}

func open(t testing.TB, layout string, statements []string) *Keyspace {
	t.Helper()
	k, ready := lease(t, layout, strings.Join(statements, ";"))
	if !ready {
		k.admin("CREATE KEYSPACE " + k.Name + " WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
		for _, statement := range statements {
			words := strings.SplitN(statement, " ", 3)
			k.admin(words[0] + " " + words[1] + " " + k.Name + "." + words[2])
		}
		k.admin(fmt.Sprintf("INSERT INTO %s.schemaversion (key, value) VALUES (now(), %d)", k.Name, schemaVersions[layout]))
	}
	k.connect()
	return k
}

// definitions returns the CREATE statements of a layout.
func definitions(layout string) []string {
	var statements, names []string
	var releases string
	for line := range strings.Lines(schema) {
		if strings.HasPrefix(line, "--") {
			releases = line
			continue
		}
		if !strings.Contains(releases, layout) && (layout != Mixed || !strings.Contains(releases, "3.")) {
			continue
		}
		name := strings.Join(strings.Fields(line)[:3], " ")
		if i := slices.Index(names, name); i >= 0 {
			statements[i] = line
		} else {
			statements, names = append(statements, line), append(names, name)
		}
	}
	return statements
}

// lease locks the first free keyspace of a kind. If that is not ready for use,
// it does not exist.
func lease(t testing.TB, release, kind string) (k *Keyspace, ready bool) {
	t.Helper()
	k = &Keyspace{Host: testserver.Cassandra(t), Release: release, t: t}
	sum := sha256.Sum256([]byte(k.Host + kind))
	for slot := 0; ; slot++ {
		k.Name = fmt.Sprintf("reprieve_%s_%x_%d", strings.ReplaceAll(release, ".", "_"), sum[:4], slot)
		lock := flock.New(filepath.Join(os.TempDir(), k.Name+".lock"))
		locked, err := lock.TryLock()
		require.NoError(t, err)
		if locked {
			t.Cleanup(func() { _ = lock.Close() })
			break
		}
	}
	// The version is written last, by James too.
	var version int
	if k.driver().Query("SELECT value FROM "+k.Name+".schemaversion").Scan(&version) != nil {
		k.admin("DROP KEYSPACE IF EXISTS " + k.Name)
		return k, false
	}
	return k, true
}

// connect opens the session, and removes what an earlier test left.
func (k *Keyspace) connect() {
	k.t.Helper()
	k.Reconnect()
	layout := k.Session.Layout
	for _, name := range layout.Unknown {
		// A table that a real James made stays, for the test that asks for its rule.
		if strings.HasPrefix(name, AddedPrefix) {
			k.admin("DROP TABLE " + k.Name + "." + name)
		}
	}
	var group errgroup.Group
	group.SetLimit(4)
	for _, table := range layout.Tables {
		if table.Table != "schemaversion" {
			group.Go(func() error { return k.empty(table) })
		}
	}
	require.NoError(k.t, group.Wait())
	if len(layout.Unknown) > 0 {
		k.Reconnect()
	}
}

// AddedPrefix starts the name of each table that a test adds. The next test
// does not see such tables.
const AddedPrefix = "added_"

// empty truncates a table only if it must, since that waits for the disk.
func (k *Keyspace) empty(table *keyspace.Table) error {
	ctx := k.t.Context()
	_, found, err := k.Session.One(ctx, keyspace.CQL(table.Select(table.Partition...)+" LIMIT 1"))
	if err == nil && !found {
		return nil
	}
	return k.driver().Query("TRUNCATE " + k.Name + "." + table.Table).ExecContext(ctx)
}

// Reconnect reads the layout again, after a test has added a table.
func (k *Keyspace) Reconnect() {
	k.t.Helper()
	var err error
	k.Session, err = k.Cluster().Session(k.t.Context())
	require.NoError(k.t, err)
}

// Config says how to reach the keyspace.
func (k *Keyspace) Config() keyspace.Config {
	return keyspace.Config{Hosts: []string{k.Host}, Keyspace: k.Name}
}

// Cluster returns a new connection, which is closed when the test ends.
func (k *Keyspace) Cluster() *keyspace.Cluster {
	k.t.Helper()
	cluster, err := keyspace.New(k.Config())
	require.NoError(k.t, err)
	k.t.Cleanup(cluster.Close)
	return cluster
}

// For returns the same keyspace, reporting failures to a subtest.
func (k *Keyspace) For(t testing.TB) *Keyspace {
	sub := *k
	sub.t = t
	return &sub
}

// Exec runs a statement.
func (k *Keyspace) Exec(cql string, values ...any) {
	k.t.Helper()
	k.run(keyspace.CQL(cql, values...))
}

// Query returns the rows of a SELECT.
func (k *Keyspace) Query(cql string, values ...any) []keyspace.Row {
	k.t.Helper()
	rows, err := k.Session.All(k.t.Context(), keyspace.CQL(cql, values...))
	require.NoError(k.t, err)
	return rows
}

func (k *Keyspace) run(statements ...keyspace.Statement) {
	k.t.Helper()
	group, ctx := errgroup.WithContext(context.WithoutCancel(k.t.Context()))
	group.SetLimit(32)
	for _, statement := range statements {
		group.Go(func() error { return k.Session.Exec(ctx, statement) })
	}
	require.NoError(k.t, group.Wait())
}

func (k *Keyspace) admin(cql string) {
	k.t.Helper()
	require.NoError(k.t, k.driver().Query(cql).Exec(), cql)
}

var (
	adminMu sync.Mutex
	admin   *gocql.Session
)

// driver returns the process's connection for schema changes, which has no
// keyspace and is patient.
func (k *Keyspace) driver() *gocql.Session {
	adminMu.Lock()
	defer adminMu.Unlock()
	if admin == nil {
		config := gocql.NewCluster(k.Host)
		config.ProtoVersion, config.Timeout, config.ConnectTimeout = 4, 2*time.Minute, time.Minute
		config.Metadata.CacheMode = gocql.Disabled
		config.Events.DisableSchemaEvents = true
		var err error
		admin, err = config.CreateSession()
		require.NoError(k.t, err)
	}
	return admin
}
