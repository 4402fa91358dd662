package sweep_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func expect(t *testing.T, result servertest.Result, status int, patterns ...string) {
	t.Helper()
	assert.Equal(t, status, result.Status, "%s", result)
	for _, pattern := range patterns {
		assert.Regexp(t, pattern, result.Stdout+result.Stderr)
	}
}

func TestWithoutAKeyspaceTheCommandsSayWhatToConfigure(t *testing.T) {
	s := servertest.Start(t, servertest.Options{})
	expect(t, s.Try("mail", "check"), 2, "--cassandra")
	expect(t, s.Try("mail", "sweep"), 1, "--cassandra")
	expect(t, s.Try("mail", "gc"), 1, "--cassandra")
	expect(t, s.Try("mail", "check", "--min-age", "soon"), 2, "not a duration")

	// Nothing listens at the stopped server's address.
	s.Stop()
	closed := strings.TrimPrefix(s.URL, "http://")
	expect(t, servertest.Run(t, nil, "mail", "check", "--cassandra", closed), 2, "--keyspace")
	expect(t, servertest.Run(t, nil, "mail", "check", "--cassandra", closed, "--keyspace", "k"), 2, "cannot open keyspace k")
	start := func(args ...string) servertest.Result {
		return servertest.Run(t, nil, append([]string{"serve", "--listen", "127.0.0.1:0", "--data", t.TempDir()}, args...)...)
	}
	expect(t, start("--sweep-every", "1h"), 1, "--cassandra")
	expect(t, start("--cassandra", closed, "--keyspace", "k", "--blobs", "casandra"), 1, "blob store must be")
	expect(t, start("--cassandra", closed, "--keyspace", "k", "--generation", "0"), 1, "too short")
}

func TestCommandsAsAnOperatorRunsThem(t *testing.T) {
	t.Parallel()
	k, user := jamestest.Open(t, "3.9"), jamestest.NewUser()
	alone := func(args ...string) servertest.Result {
		return servertest.Run(t, nil, append([]string{"mail", "check"}, connection(k, args...)...)...)
	}
	inbox := k.CreateOldMailbox(user, "INBOX", old)
	live := k.Append(inbox, jamestest.Mail{Age: old})
	k.Append(k.CreateOldMailbox(user, "Hidden", old), jamestest.Mail{Age: old})
	arriving := k.Append(inbox, jamestest.Mail{})
	k.Expunge(arriving)
	before := k.DumpAll()
	expect(t, alone(), 0, `Too young to judge +1 \(--min-age is 1d\)`, "Nothing dangles")
	expect(t, alone("--min-age", "0"), 1, `messagev3 +1 +\d+ B`)
	expect(t, alone("--blobs", t.TempDir()), 2, "is empty")
	require.Equal(t, before, k.DumpAll())

	r := serve(t, k, quiet()...)
	r.CLI("mail", "delete-mailbox", user, "Hidden")
	expect(t, alone("--min-age", "1h"), 1, "Dead mailboxes +1", "cannot tell Reprieve's retained deletions")
	expect(t, alone("--min-age", "1h", "--server", r.URL), 0, "Retained +1")
	expect(t, r.Try("mail", "check", "--keyspace", "another"), 2, "not \"another\"")
	r.Expect(http.StatusBadRequest, http.MethodPost, "/api/v1/mail/sweep", `{"dryrun": true}`)

	dead := k.CreateOldMailbox(user, "Dead", old)
	k.Append(dead, jamestest.Mail{Age: old})
	k.Unlink(dead)
	expect(t, r.Try("mail", "sweep", "--dry-run"), 0, `messageidtable +1\n`, "would record 1 deletion.")
	r.CLI("pause")
	expect(t, r.Try("mail", "sweep"), 1, "paused")
	expect(t, r.Try("mail", "gc"), 1, "paused")
	r.CLI("resume")
	require.Empty(t, r.deletions("entity_type=dead_mailbox"))
	expect(t, r.Try("mail", "sweep"), 0, "Recorded 1 deletion,", "--into USER")
	expect(t, r.Try("mail", "sweep"), 0, "nothing to sweep")
	assert.Contains(t, r.CLI("list", "--type", "dead_mailbox,loose_rows"), dead.ID.String())
	expect(t, r.Try("mail", "gc"), 0, "nothing to collect")

	kept := r.purgeAll()
	require.Len(t, kept, 2, "the blobs of the hidden mailbox, and of the dead one")
	for _, blobs := range kept {
		assert.Contains(t, blobs.Reason, "once they are older than --min-age")
	}
	expect(t, r.Try("mail", "gc", "--dry-run"), 0, "would remove +4 +blobs")
	expect(t, r.Try("mail", "gc", "--generation", "0"), 1, "too short")
	k.Exec("DELETE FROM blobparts WHERE id = ?", live.BodyBlob)
	k.Exec("DELETE FROM blobs WHERE id = ?", live.BodyBlob)
	expect(t, r.Try("mail", "check"), 1, "message_lacks_blob: 1", user+" +INBOX +1 +"+live.BodyBlob)
	expect(t, r.Try("mail", "gc"), 1, "--allow-missing 1")
	k.Exec("CREATE TABLE " + jamestest.AddedPrefix + "assets (id int PRIMARY KEY, blob_id text)")
	expect(t, r.Try("mail", "gc", "--allow-missing", "1"), 1, "table "+jamestest.AddedPrefix+"assets")
	expect(t, r.Try("mail", "gc", "--allow-missing", "1", "--ignore-table", jamestest.AddedPrefix+"assets"), 0, "Removed +4 +blobs")
}

func TestBlobsInFilesAndOnS3(t *testing.T) {
	t.Parallel()
	bucket, folder := testserver.Bucket(t), t.TempDir()
	stores := map[string]func(id string) error{
		"file://" + folder: func(id string) error { return os.WriteFile(filepath.Join(folder, id), []byte("blob"), 0o600) },
		"s3://" + bucket.Bucket: func(id string) error {
			_, err := bucket.Client().PutObject(t.Context(), &s3.PutObjectInput{Bucket: &bucket.Bucket, Key: &id, Body: strings.NewReader("blob")})
			return err
		},
	}
	k := jamestest.Open(t, "3.5")
	live := k.Append(k.CreateMailbox(jamestest.NewUser(), "INBOX"), jamestest.Mail{})
	r := serve(t, k)
	r.Env = append(bucket.Env(), "REPRIEVE_S3_PATH_STYLE=true", "REPRIEVE_MIN_AGE=0", "REPRIEVE_JAMES_STOPPED=true")
	for location, put := range stores {
		r.restart(quiet("--blobs", location)...)
		require.NoError(t, put(strings.Repeat("0f", 32)))
		expect(t, r.Try("mail", "gc", "--james-stopped"), 1, "holds no blob that keyspace")
		require.NoError(t, put(live.HeaderBlob))
		require.NoError(t, put(live.BodyBlob))

		expect(t, r.Try("mail", "gc"), 0, "Kept +1 +blob .*--james-stopped")
		expect(t, r.Try("mail", "gc", "--james-stopped"), 0, "Removed +1 +blob +4 B")
		expect(t, r.Try("mail", "gc"), 0, "Blobs in use +2", "nothing to collect")
		expect(t, servertest.Run(t, r.Env, append([]string{"mail", "check"}, connection(k, "--blobs", location)...)...), 0, location)
	}
}
