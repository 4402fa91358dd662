package sweep_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

var now = sweep.CollectRequest{Request: sweep.Request{MinAge: anyAge}}

// dated returns an id of some generations ago, in the form of James 3.9.
func dated(ago int64, name string) string {
	return fmt.Sprintf("1_%d_%s=", time.Now().Unix()/int64(blobs.DefaultGeneration.Seconds())-ago, (name + strings.Repeat("A", 43))[:43])
}

// A bucket writes and finds blobs without the code under test.
type bucket struct {
	*rig
	files *storage.Warehouse // nil in Cassandra
}

func newBucket(t *testing.T, k *jamestest.Keyspace, kind string) bucket {
	location, s3 := kind, storage.S3Config{}
	switch kind {
	case "file":
		location = "file://" + t.TempDir()
	case "s3":
		b := testserver.Bucket(t)
		location = "s3://" + b.Bucket
		s3 = storage.S3Config{Endpoint: b.Endpoint, Region: b.Region, PathStyle: true, Credentials: credentials.NewStaticCredentialsProvider(b.AccessKey, b.SecretKey, "")}
	}
	b := bucket{rig: rigOn(t, k, "sqlite", location, s3)}
	if kind != blobs.InCassandra {
		var err error
		b.files, err = storage.Open(t.Context(), storage.Config{Root: location, S3: s3})
		require.NoError(t, err)
	}
	return b
}

func (b bucket) put(ids ...string) {
	for _, id := range ids {
		if b.files == nil {
			b.insert(values{"id": id, "position": 2, "chunknumber": 0, "data": []byte("1234")}, "blobparts", "blobs")
			b.insert(values{"id": id, "chunknumber": 1, "data": []byte("5")}, "blobparts")
		} else {
			require.NoError(b.t, b.files.Create(b.t.Context(), b.files.Root().Join(id).Collapsed(), []byte("12345")))
		}
	}
}

// left returns those of the blobs of which anything is stored.
func (b bucket) left(ids ...string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		if b.files == nil {
			return len(b.Query("SELECT id FROM blobs WHERE id = ?", id))+len(b.Query("SELECT id FROM blobparts WHERE id = ?", id)) == 0
		}
		_, err := b.files.Read(b.t.Context(), b.files.Root().Join(id).Collapsed())
		require.True(b.t, err == nil || errors.Is(err, fs.ErrNotExist), err)
		return err != nil
	})
}

// refer puts a new blob in each column that can refer to one. The list is not
// taken from the rules, so that it checks them.
func (b bucket) refer() (ids []string) {
	for table, columns := range map[string]string{
		"messagev2": "headercontent bodycontent", "messagev3": "headercontent bodycontent", "attachmentv2": "blobid",
		"messageidtable": "headercontent", "imapuidtable": "headercontent",
		"enqueuedmailsv3": "headerblobid bodyblobid", "enqueuedmailsv4": "headerblobid bodyblobid",
		"mailrepositorycontent": "headerblobid bodyblobid", "mailrepositorycontentv2": "headerblobid bodyblobid",
	} {
		row := values{
			"messageid": oldID(), "idasuuid": oldID(), "mailboxid": oldID(), "uid": 1, "name": "n", "mailkey": "k",
			"queuename": "q", "timerangestart": time.Now(), "bucketid": 1, "enqueueid": oldID(),
		}
		for column := range strings.FieldsSeq(columns) {
			id := dated(5, "+"+table+"//"+column)
			row[column], ids = id, append(ids, id)
		}
		b.insert(row, table)
	}
	b.put(ids...)
	return ids
}

func TestCollectRemovesExactlyWhatNothingRefersTo(t *testing.T) {
	for _, kind := range []string{blobs.InCassandra, "file", "s3"} {
		t.Run(kind, func(t *testing.T) {
			b := newBucket(t, jamestest.Open(t, jamestest.Mixed), kind)
			referred := b.refer()
			kept := []string{dated(0, "current"), dated(1, "previous"), dated(-1, "future"), "notes.txt", "metadata/v1.json", "recovery/" + referred[0]}
			expired := []string{
				dated(2, "url-safe_"), dated(3, "+standard/base64"), dated(3, "doubled//slash"), "recovery/" + dated(2, "url-safe_"),
				strings.Replace(dated(3, "a/b/minio"), "_", "/", 2), "2" + dated(3, "family")[1:],
			}
			undated := []string{strings.Repeat("0f", 32), strings.Repeat("Ab", 21) + "c=", "3f2b8c1e-0a4d-4e6f-9b7a-1c2d3e4f5a6b"}
			b.put(slices.Concat(kept, expired, undated)...)
			for _, id := range []string{referred[0], kept[0], expired[0], dated(3, "only cached")} {
				b.insert(values{"id": id, "data": []byte("12345")}, "blob_cache")
			}
			all := slices.Concat(referred, kept, undated, expired)

			if b.files != nil {
				assert.Zero(t, removedBlobs(b.collect(sweep.CollectRequest{})), "the files are younger than the minimum age")
			}
			dryRun := now
			dryRun.DryRun = true
			plan := b.collect(dryRun)
			require.Equal(t, all, b.left(all...))

			report := b.collect(now)
			assert.ElementsMatch(t, plan.Removed, report.Removed)
			assert.EqualValues(t, len(referred), report.Referenced)
			if b.files != nil {
				require.Equal(t, slices.Concat(referred, kept, undated), b.left(all...), "James may use an undated id again")
				stopped := now
				stopped.JamesStopped = true
				report.Remove(b.collect(stopped).Removed[0])
			}
			assert.Equal(t, slices.Concat(referred, kept), b.left(all...))
			n := int64(len(expired) + len(undated))
			assert.Contains(t, report.Removed, ledger.Tally{What: "blobs", Unit: ledger.FileUnit, Count: n, Bytes: 5 * n})
			assert.Len(t, b.Query("SELECT id FROM blob_cache"), 2)
		})
	}
}

func removedBlobs(report blobs.Report) int64 {
	n, _ := report.TotalRemoved(ledger.FileUnit)
	return n
}

func TestCollectStopsWhenItCannotBeSure(t *testing.T) {
	k := jamestest.Open(t, jamestest.Mixed)
	b := newBucket(t, k, "file")
	garbage := dated(3, "garbage")
	b.put(garbage)
	refuses := func(t *testing.T, kind error, text string) {
		t.Helper()
		_, err := b.sweeper.Collect(t.Context(), now, nil)
		assert.ErrorIs(t, err, kind)
		assert.ErrorContains(t, err, text)
		require.Len(t, b.left(garbage), 1)
	}

	refuses(t, problem.Conflict, "holds no blob that keyspace")
	referred := b.refer()

	t.Run("a read fails", func(t *testing.T) {
		reads := func(st keyspace.Statement) bool { return strings.Contains(st.Text, "FROM mailrepositorycontentv2") }
		for n := range int64(2) {
			died := b.dieAt(n, reads)
			refuses(t, errFault, "mailrepositorycontentv2")
			require.True(t, died())
		}
	})
	t.Run("destruction is paused meanwhile", func(t *testing.T) {
		b.before(2, "FROM messagev3", func() { assert.NoError(t, b.ledger.Pause(t.Context(), "maintenance")) })
		refuses(t, ledger.ErrPaused, "maintenance")
		require.NoError(t, b.ledger.Resume(t.Context()))
	})
	t.Run("the disk is not mounted", func(t *testing.T) {
		dir := strings.TrimPrefix(string(b.files.Root()), "file://")
		require.NoError(t, os.Rename(dir, dir+".away"))
		_, err := b.sweeper.Collect(t.Context(), now, nil)
		assert.ErrorIs(t, err, problem.Unavailable)
		require.NoError(t, os.Rename(dir+".away", dir))
	})

	b.insert(values{"messageid": oldID(), "headercontent": referred[0], "bodycontent": dated(3, "lost")}, "messagev3")
	refuses(t, problem.Conflict, "--allow-missing 1")
	b.Exec("CREATE TABLE " + jamestest.AddedPrefix + "assets (id int PRIMARY KEY, content text)")
	refuses(t, problem.Conflict, jamestest.AddedPrefix+"assets")

	told := now
	told.AllowMissing, told.IgnoreTables = 1, []string{strings.ToUpper(jamestest.AddedPrefix + "assets")}
	assert.EqualValues(t, 1, removedBlobs(b.collect(told)))
}

func TestCollectSparesWhatADeliveryUsesAgain(t *testing.T) {
	b := newBucket(t, jamestest.Open(t, "3.5"), blobs.InCassandra)
	id := strings.Repeat("0f", 32)
	deliver := func() {
		b.Exec("INSERT INTO blobparts (id, chunknumber, data) VALUES (?, 0, 0x01)", id)
		b.Exec("INSERT INTO blobs (id, position) VALUES (?, 1)", id)
	}
	for _, moment := range []string{"writetime(data)", "DELETE FROM blobs ", "DELETE FROM blobparts "} {
		// Each has an id of its own, since a tombstone would hide the old write.
		id = fmt.Sprintf("%064x", len(moment))
		b.put(id)
		b.before(1, moment, deliver)
		assert.Zero(t, removedBlobs(b.collect(sweep.CollectRequest{})), moment)
		assert.Len(t, b.Query("SELECT id FROM blobs WHERE id = ? AND position = 1", id), 1, moment)
		assert.Len(t, b.Query("SELECT id FROM blobparts WHERE id = ? AND chunknumber = 0", id), 1, moment)
	}

	id = dated(3, "referred to late")[:8] + strings.Repeat("B", 43)
	b.put(id)
	b.before(1, "DISTINCT id", func() { b.insert(values{"messageid": oldID(), "headercontent": id}, "messagev2") })
	assert.Zero(t, removedBlobs(b.collect(sweep.CollectRequest{})))
}

func TestCollectSurvivesBeingKilled(t *testing.T) {
	b := newBucket(t, jamestest.Open(t, jamestest.Mixed), blobs.InCassandra)
	referred := b.refer()
	for n := int64(0); ; n++ {
		garbage := dated(3, fmt.Sprint("garbage", n))
		b.put(garbage)
		b.insert(values{"id": garbage, "data": []byte("12345")}, "blob_cache")
		died := b.dieAt(n, writes)
		_, err := b.sweeper.Collect(t.Context(), sweep.CollectRequest{}, nil)
		require.Equal(t, died(), err != nil)

		b.collect(sweep.CollectRequest{})
		require.Empty(t, jamestest.Grep(b.DumpAll(), garbage))
		require.Equal(t, referred, b.left(referred...))
		if err == nil {
			require.EqualValues(t, 3, n, "the descriptor, the parts and the cached copy")
			return
		}
	}
}

func TestReceiptSaysWhenBlobsCanGo(t *testing.T) {
	r := newRig(t, "3.9")
	box := r.CreateMailbox(jamestest.NewUser(), "Box")
	message := r.Append(box, jamestest.Mail{})
	r.Unlink(box)
	report, err := r.sweeper.Sweep(t.Context(), sweep.Request{MinAge: anyAge}, nil)
	require.NoError(t, err)

	kept := r.purge(report.DeletionIDs...).Kept
	require.Len(t, kept, 1)
	assert.ElementsMatch(t, []string{message.HeaderBlob, message.BodyBlob}, kept[0].Examples)
	from, err := time.Parse(time.DateTime+" UTC", strings.SplitAfter(kept[0].Reason, " from ")[1])
	require.NoError(t, err)
	assert.WithinRange(t, from, time.Now().Add(blobs.DefaultGeneration), time.Now().Add(2*blobs.DefaultGeneration))
	assert.Zero(t, from.Unix()%int64(blobs.DefaultGeneration.Seconds()))
	assert.Zero(t, removedBlobs(r.collect(now)))
}
