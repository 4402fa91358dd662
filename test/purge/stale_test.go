package purge_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// withEmbeddedDatabase is for the tests that copy the database.
func withEmbeddedDatabase(t *testing.T, test func(*server)) {
	testtable.OnEachStorage(t, func(t *testing.T, files backend) { test(serve(t, files, "")) })
}

// clone returns the URL of a copy of the database.
func (s *server) clone() string {
	s.Helper()
	s.program.Stop()
	defer s.program.Restart()
	dir := s.TempDir()
	require.NoError(s, os.CopyFS(dir, os.DirFS(s.program.Data)))
	return "sqlite:" + filepath.Join(dir, "reprieve.db")
}

// backUp is clone for a copy that is not used until its deadlines have passed.
func (s *server) backUp() string {
	s.Helper()
	url := s.clone()
	db, err := connect.Open(s.Context(), url)
	require.NoError(s, err)
	defer db.Close()
	require.NoError(s, db.Update(s.Context(), func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE entity_deletion SET retention_expires_at = deleted_at")
		tx.Exec("UPDATE event_delivery SET due_at = 1")
		return nil
	}))
	return url
}

// markAdvancedBy waits until a change has reached the warehouse's mark.
func (s *server) markAdvancedBy(change func()) {
	s.Helper()
	mark := func() string {
		content, err := s.files.Read(s.Context(), s.files.Mark())
		require.NoError(s, err)
		return string(content)
	}
	before := mark()
	change()
	s.until("the mark advances", func() bool { return mark() != before })
}

func (s *server) crashAndUse(db string) {
	s.program.Kill()
	s.program.DB = db
	s.program.Restart()
}

func (s *server) pausesBecause(reason string) {
	s.Helper()
	s.until("it pauses", func() bool { return s.status().Paused })
	require.Contains(s, s.program.CLI("status"), reason)
}

// unmount leaves the warehouse as an empty folder, or an empty bucket.
func (l *lake) unmount() (mount func()) {
	l.Helper()
	if root := testtable.Path(l.files.Root()); l.files.Root().IsLocal() {
		aside := filepath.Join(l.TempDir(), "disk")
		require.NoError(l, os.Rename(root, aside))
		require.NoError(l, os.Mkdir(root, 0o700))
		return func() {
			require.NoError(l, os.Remove(root), "something was written to the mount point")
			require.NoError(l, os.Rename(aside, root))
		}
	}
	all, bucket := l.under(l.files.Root()), l.files.Bucket
	for _, at := range matching(all, "") { // The mark sorts first.
		key := strings.TrimPrefix(string(at), "s3://"+bucket.Bucket+"/")
		_, err := bucket.Client().DeleteObject(l.Context(), &s3.DeleteObjectInput{Bucket: &bucket.Bucket, Key: aws.String(key)})
		require.NoError(l, err)
	}
	return func() {
		require.Empty(l, l.under(l.files.Root()))
		for at, content := range all {
			l.files.Put(l, at, content)
		}
	}
}

// G11.
func TestARolledBackDatabaseDestroysNothing(t *testing.T) {
	withEmbeddedDatabase(t, func(s *server) {
		s.write("t", shape{commits: 2})
		unwanted := s.write("unwanted", shape{commits: 1}).at()
		s.program.CreateNamespace("empty")
		id, other, namespace := s.drop("t"), s.drop("unwanted"), s.delete("/v1/namespaces/empty")
		backup := s.backUp()
		s.markAdvancedBy(func() { s.program.CLI("restore", id) })

		s.crashAndUse(backup)
		s.pausesBecause("restored from a backup")
		s.refuses("paused", "purge", other)
		assert.Equal(s, ledger.Deleted, s.record(namespace).State)
		assert.NotEmpty(s, s.under(unwanted))
		s.program.CLI("restore", id)

		s.program.CLI("resume")
		s.receipt(other)
		assert.Empty(s, s.under(unwanted))
		s.readsWhole("t", 2)
	})
}

func TestADatabaseThatForgotAnyProtectionPauses(t *testing.T) {
	t.Parallel()
	for name, protect := range map[string]func(s *server, id string, dropped table){
		"hold":      func(s *server, id string, _ table) { s.program.CLI("hold", id, "--reason", "audit") },
		"extension": func(s *server, id string, _ table) { s.program.CLI("extend", id, "--by", "7d") },
		"pause":     func(s *server, _ string, _ table) { s.program.CLI("pause") },
		"rule":      func(s *server, _ string, _ table) { s.program.CLI("policy", "set", "--retention", "90d") },
		"twin":      func(s *server, _ string, dropped table) { s.register("twin", dropped.MetadataFile) },
		"borrower": func(s *server, _ string, _ table) {
			s.post(tables+"/other", `{"requirements": [], "updates": [{"action": "set-properties", "updates": {"gc.enabled": "false"}}]}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t, testtable.Local(t), "")
			s.create("other")
			dropped := s.create("t")
			id := s.drop("t")
			backup := s.backUp()
			s.markAdvancedBy(func() { protect(s, id, dropped) })
			s.crashAndUse(backup)
			s.pausesBecause("restored from a backup")
			assert.Equal(s, ledger.Deleted, s.record(id).State)
		})
	}
}

// G10 and G11: on an empty mount point every file would seem to be gone.
func TestAnUnmountedWarehousePausesThePurge(t *testing.T) {
	withEmbeddedDatabase(t, func(s *server) {
		s.neighbour("neighbour", "")
		at := s.write("t", shape{commits: 1}).at()
		before, id := s.under(at), s.drop("t")
		overdue := s.backUp()
		s.program.Stop()
		mount := s.unmount()
		s.crashAndUse(overdue)
		s.pausesBecause("is mounted")
		assert.Equal(s, ledger.Deleted, s.record(id).State)

		mount()
		s.program.CLI("resume")
		assert.Equal(s, totalOf(before), removed(s.receipt(id)))
		assert.Empty(s, s.under(at))
	})
}

func TestAPurgeDuringWhichTheWarehouseGoesIsNotCalledDone(t *testing.T) {
	t.Parallel()
	r := newReplica(t, testtable.Local(t), "sqlite")
	at := r.create("t").at()
	id := r.drop("t")
	var mount func()
	r.intercept(func(op string, _ location, do func() error) error {
		if op == "list" && mount == nil {
			mount = r.unmount()
		}
		return do()
	})
	r.work()
	require.True(r, r.status().Paused)
	require.Equal(r, ledger.Purging, r.record(id).State)

	mount()
	r.post("/api/v1/resume", "")
	r.pass(time.Minute)
	r.work()
	assert.EqualValues(r, 1, removed(r.receipt(id)).files)
	assert.Empty(r, r.under(at))
}

// After a disaster, the database comes back from a backup before the disk is mounted.
func TestResumeAcceptsOnlyTheFaultThatWasShown(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.Local(t), "")
	s.create("t")
	id := s.drop("t")
	backup := s.backUp()
	s.markAdvancedBy(func() { s.program.CLI("restore", id) })
	s.program.Stop()
	mount := s.unmount()
	s.crashAndUse(backup)
	s.pausesBecause("is mounted")

	mount()
	s.refuses("restored from a backup", "resume")
	s.pausesBecause("restored from a backup")
	assert.Equal(s, ledger.Deleted, s.record(id).State)
}

func TestAnotherLedgerPauses(t *testing.T) {
	withEmbeddedDatabase(t, func(s *server) {
		s.until("the warehouse has a mark", func() bool { return len(s.files.Sizes(s, s.files.Root())) > 0 })
		staging := serve(s.T, s.files, "")
		staging.pausesBecause("another ledger")
		assert.False(s, s.status().Paused)

		staging.program.CLI("resume")
		s.pausesBecause("another ledger")
	})
}

// If the clone changes first, it is the original that pauses. A restore there must still stop the clone.
func TestARestoreStopsACloneThatIsAhead(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.Local(t), "")
	s.create("t")
	id := s.drop("t")
	clone := serve(t, s.files, s.clone())

	clone.create("scratch")
	clone.markAdvancedBy(func() { clone.drop("scratch") })
	s.pausesBecause("cloned")
	require.False(s, clone.status().Paused)
	s.program.CLI("restore", id)
	clone.pausesBecause("cloned")
}
