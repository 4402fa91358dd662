package outage_test

import (
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// The database goes as the purge starts to remove files, so that none of them is counted there.
func TestAReceiptThatLostItsCountsSaysSo(t *testing.T) {
	t.Parallel()
	u, err := url.Parse(testserver.Database(t, "postgres"))
	require.NoError(t, err)
	database := testserver.Proxy(t, u.Host)
	u.Host = database.Addr()
	files := newBucket(t)
	var cut atomic.Bool
	s := serveOn(t, u.String(), files, func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if len(keysIn(r, body)) > 0 && !cut.Swap(true) {
			database.Cut()
		}
		return false
	}, "--retention", "0")
	table := adopted(t, s, files, 20)
	id := s.Drop(servertest.TableRoute("db", "t") + "?purgeRequested=true")
	until(t, "the run has ended unrecorded", func() bool { return strings.Contains(s.Log(), "cannot record the outcome") })
	require.Less(t, len(files.Sizes(t, files.Root().Join("t"))), len(table.Files))
	database.Mend()
	until(t, "the purge has ended", func() bool {
		answer, err := s.Send(http.MethodGet, "/api/v1/deletions/"+id, "")
		return err == nil && strings.Contains(answer.Body, `"state":"PURGED"`)
	})

	assert.Empty(t, files.Sizes(t, files.Root().Join("t")))
	assert.Contains(t, s.Expect(http.StatusOK, http.MethodGet, "/api/v1/deletions/"+id, "").Body, `"lower_bound":true`)
	count, _ := s.Deletion(id).Receipt.TotalRemoved(ledger.FileUnit)
	assert.Less(t, count, int64(len(table.Files)))
	shown := s.CLI("show", id)
	assert.Contains(t, shown, "lower bound")
	assert.NotRegexp(t, "was missing|already gone", shown)
}

func TestARemovalWhoseAnswerIsLostMakesALowerBound(t *testing.T) {
	t.Parallel()
	files := newBucket(t)
	var cut atomic.Int64
	s := serveBehind(t, files, func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if keys := keysIn(r, body); len(keys) > 0 && cut.Add(1) <= 3 { // the SDK tries three times
			files.Lose(t, storage.Location("s3://"+files.Bucket.Bucket+"/"+keys[0]))
			panic(http.ErrAbortHandler)
		}
		return false
	}, "--retention", "0", "--retry-delay", "10ms")
	adopted(t, s, files, 3)
	id := s.Drop(servertest.TableRoute("db", "t") + "?purgeRequested=true")
	assert.True(t, s.Await(id, ledger.Purged).Receipt.LowerBound)
	assert.NotContains(t, s.CLI("show", id), "already gone")
}
