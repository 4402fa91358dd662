package outage_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// A front stands before the real S3 server. It reports whether it has answered a request itself.
type front func(w http.ResponseWriter, r *http.Request, body []byte) bool

// serveBehind starts a server with the namespace "db", which reaches its bucket through a front.
func serveBehind(t *testing.T, files testtable.Storage, f front, flags ...string) *servertest.Server {
	t.Helper()
	return serveOn(t, "", files, f, flags...)
}

// serveOn is serveBehind with the URL of a database.
func serveOn(t *testing.T, db string, files testtable.Storage, f front, flags ...string) *servertest.Server {
	t.Helper()
	bucket := files.Bucket
	target, err := url.Parse(bucket.Endpoint)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); err == nil && !f(w, r, body) {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	bucket.Endpoint = proxy.URL
	s := servertest.Start(t, servertest.Options{DB: db, Args: append([]string{"--warehouse", string(files.Root()), "--s3-path-style"}, flags...), Env: bucket.Env()})
	s.CreateNamespace("db")
	return s
}

func newBucket(t *testing.T) testtable.Storage { return testtable.InBucket(t, testserver.Bucket(t)) }

func refuse(w http.ResponseWriter, status int, code string) bool {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>for arn:aws:iam::111122223333:role/lake</Message></Error>", code)
	return true
}

// adopted writes a table, and gives it to the catalog as db.t.
func adopted(t *testing.T, s *servertest.Server, files testtable.Storage, dataFiles int) testtable.Table {
	t.Helper()
	table := files.Table(t, testtable.Spec{Location: files.Root().Join("t"), Commits: 1, FilesPerCommit: dataFiles})
	s.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/db/register", fmt.Sprintf(`{"name": "t", "metadata-location": %q}`, table.MetadataFile))
	s.CLI("adopt", "db.t")
	return table
}

// purgedWhole purges db.t, and expects the receipt to count every file.
func purgedWhole(t *testing.T, s *servertest.Server, files testtable.Storage, table testtable.Table) {
	t.Helper()
	id := s.Drop(servertest.TableRoute("db", "t") + "?purgeRequested=true")
	until(t, "the purge ends", func() bool {
		r := s.Deletion(id)
		require.NotEqual(t, ledger.CleanupFailed, r.CleanupStatus, r.LastError)
		return r.State == ledger.Purged
	})
	count, _ := s.Deletion(id).Receipt.TotalRemoved(ledger.FileUnit)
	assert.EqualValues(t, len(table.Files), count)
	assert.NotContains(t, s.CLI("show", id), "lower bound")
	assert.Empty(t, files.Sizes(t, files.Root().Join("t")))
}

// keysIn returns the keys that a request asks to delete.
func keysIn(r *http.Request, body []byte) []string {
	var asked struct {
		Keys []string `xml:"Object>Key"`
	}
	if !r.URL.Query().Has("delete") || xml.Unmarshal(body, &asked) != nil {
		return nil
	}
	return asked.Keys
}

// deleteOnly deletes the first few keys that a request names, and refuses each of the others with a code.
func deleteOnly(t *testing.T, files testtable.Storage, few int, code string) front {
	return func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		keys := keysIn(r, body)
		if len(keys) <= few {
			return false
		}
		for _, key := range keys[:few] {
			_, err := files.Bucket.Client().DeleteObject(r.Context(), &s3.DeleteObjectInput{Bucket: &files.Bucket.Bucket, Key: &key})
			assert.NoError(t, err)
		}
		fmt.Fprint(w, "<DeleteResult>")
		for _, key := range keys[few:] {
			fmt.Fprintf(w, "<Error><Key>%s</Key><Code>%s</Code></Error>", key, code)
		}
		fmt.Fprint(w, "</DeleteResult>")
		return true
	}
}

func TestAThrottledPurgeBacksOff(t *testing.T) {
	t.Parallel()
	files := newBucket(t)
	eachKey := deleteOnly(t, files, 10, "SlowDown")
	s := serveBehind(t, files, func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		if len(keysIn(r, body)) > 30 {
			return refuse(w, http.StatusServiceUnavailable, "SlowDown")
		}
		return eachKey(w, r, body)
	}, "--retention", "0", "--retry-attempts", "1")
	purgedWhole(t, s, files, adopted(t, s, files, 50))
}

func TestAPurgeThatProgressesDoesNotGiveUp(t *testing.T) {
	t.Parallel()
	files := newBucket(t)
	s := serveBehind(t, files, deleteOnly(t, files, 5, "AccessDenied"), "--retention", "0", "--retry-attempts", "2", "--retry-delay", "10ms")
	purgedWhole(t, s, files, adopted(t, s, files, 20))
}

func TestAHangingStoreIsRefusedAndNamed(t *testing.T) {
	t.Parallel()
	files := newBucket(t)
	var hanging atomic.Bool
	s := serveBehind(t, files, func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		if !hanging.Load() {
			return false
		}
		if strings.HasSuffix(r.URL.Path, ".json") && r.Method == http.MethodGet { // this one stops half way
			w.Header().Set("Content-Length", "1000")
			fmt.Fprint(w, "{")
			assert.NoError(t, http.NewResponseController(w).Flush())
		}
		<-r.Context().Done()
		return true
	})
	s.CreateTable("db", "t")
	id := s.Drop(servertest.TableRoute("db", "t"))
	recovered(t, s, "storage")

	hanging.Store(true)
	var asking sync.WaitGroup
	defer asking.Wait()
	for _, request := range [][3]string{
		{http.MethodGet, "/api/v1/deletions/" + id + "/recoverability"},
		{http.MethodPost, "/api/v1/deletions/" + id + "/restore"},
		{http.MethodPost, "/v1/namespaces/db/tables", servertest.NewTable("new")},
	} {
		asking.Go(func() {
			if answer, err := s.Send(request[0], request[1], request[2]); assert.NoError(t, err) {
				assert.Equal(t, http.StatusServiceUnavailable, answer.Status, request[1])
				assert.Regexp(t, `has not answered for 1?\ds`, answer.Body)
			}
		})
	}
	reported(t, s, "storage", string(files.Root())+" does not answer")
	s.Expect(http.StatusOK, http.MethodGet, "/readyz", "")
	asking.Wait()

	hanging.Store(false)
	recovered(t, s, "storage")
	s.CLI("restore", id)
}

func TestARefusingStoreIsNamedWithoutItsMessage(t *testing.T) {
	t.Parallel()
	s := serveBehind(t, newBucket(t), func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		return strings.HasPrefix(r.URL.Path, "/closed/") && refuse(w, http.StatusForbidden, "AccessDenied")
	}, "--allow-location", "s3://closed/lake")
	reported(t, s, "storage", "s3://closed/lake answers AccessDenied")
	assert.NotContains(t, trouble(t, s, "storage"), "111122223333")
	assert.Contains(t, s.Log(), "111122223333")
}

// The fronts below keep the rules that Amazon documents, which the test server does not.

func TestABucketWithObjectLockGetsChecksums(t *testing.T) {
	t.Parallel()
	s := serveBehind(t, newBucket(t), func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		sum := md5.Sum(body)
		return r.Method == http.MethodPut && r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(sum[:]) &&
			refuse(w, http.StatusBadRequest, "InvalidRequest")
	})
	s.CreateTable("db", "t")
}

func TestABucketPolicyGetsItsEncryptionHeaders(t *testing.T) {
	t.Parallel()
	const key = "arn:aws:kms:us-east-1:111122223333:key/lake"
	var puts atomic.Int64
	s := serveBehind(t, newBucket(t), func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		if r.Method != http.MethodPut {
			return false
		}
		if r.Header.Get("X-Amz-Server-Side-Encryption") != "aws:kms" || r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id") != key {
			return refuse(w, http.StatusForbidden, "AccessDenied")
		}
		puts.Add(1)
		return true // the test server has no key service
	}, "--s3-sse", " AWS:KMS", "--s3-sse-key", key)
	s.CreateTable("db", "t")
	assert.Positive(t, puts.Load())
	config := s.Expect(http.StatusOK, http.MethodGet, "/v1/config", "").Body
	assert.Contains(t, config, `"s3.sse.type":"kms"`)
	assert.Contains(t, config, `"s3.sse.key":"`+key+`"`)

	for saying, c := range map[string]storage.S3Config{"AES256, aws:kms": {SSE: "rot13"}, "takes no key": {SSE: "aes256", SSEKey: key}} {
		c.Endpoint = "http://127.0.0.1:1"
		_, err := storage.Open(t.Context(), storage.Config{Root: "s3://lake/warehouse", S3: c})
		assert.ErrorContains(t, err, saying)
	}
}

func TestAnAllowedRootInAnotherRegion(t *testing.T) {
	t.Parallel()
	near, far := newBucket(t), newBucket(t)
	var misdirected atomic.Int64
	s := serveBehind(t, near, func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		region := near.Bucket.Region
		if strings.HasPrefix(r.URL.Path, "/"+far.Bucket.Bucket) {
			region = "eu-central-1"
		}
		if strings.Contains(r.Header.Get("Authorization"), "/"+region+"/s3/") {
			return false
		}
		misdirected.Add(1)
		w.Header().Set("X-Amz-Bucket-Region", region)
		return refuse(w, http.StatusMovedPermanently, "PermanentRedirect")
	}, "--allow-location", string(far.Root()), "--retention", "0")
	purgedWhole(t, s, far, adopted(t, s, far, 3))
	s.CreateTable("db", "near")
	assert.LessOrEqual(t, misdirected.Load(), int64(2), "the region is remembered")
}
