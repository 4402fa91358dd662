package testserver

import (
	"database/sql"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// verdict records how a test would have ended.
type verdict struct {
	testing.TB
	ending string
}

func (v *verdict) Fatalf(string, ...any) { v.ending = "failed"; runtime.Goexit() }
func (v *verdict) Skipf(string, ...any)  { v.ending = "skipped"; runtime.Goexit() }

func TestMissingPartSkipsUnlessRequired(t *testing.T) {
	t.Setenv("REPRIEVE_TEST_CASSANDRA", "")
	for required, want := range map[string]string{"": "skipped", "1": "failed"} {
		t.Setenv("REPRIEVE_TEST_REQUIRED", required)
		v := &verdict{TB: t}
		var test sync.WaitGroup
		test.Go(func() { Cassandra(v) })
		test.Wait()
		assert.Equal(t, want, v.ending)
	}
}

func TestDatabaseIsPrivateAndDropped(t *testing.T) {
	for _, engine := range []string{"postgres", "mysql", "h2"} {
		t.Run(engine, func(t *testing.T) {
			exec := func(database, statement string) error {
				parsed, err := url.Parse(database)
				require.NoError(t, err)
				db, err := sql.Open(dataSource(*parsed))
				require.NoError(t, err)
				defer db.Close()
				_, err = db.ExecContext(t.Context(), statement)
				return err
			}
			other := Database(t, engine)

			var used string
			t.Run("use", func(t *testing.T) {
				used = Database(t, engine)
				require.NoError(t, exec(used, "CREATE TABLE marker (id INT)"))
				require.NoError(t, exec(used, "SELECT id FROM marker"))
				require.Error(t, exec(other, "SELECT id FROM marker"))
			})
			require.Error(t, exec(used, "SELECT id FROM marker"))
		})
	}
}

func TestBucketIsDeletedWithItsVersions(t *testing.T) {
	client := Bucket(t).Client()

	var name *string
	t.Run("use", func(t *testing.T) {
		name = aws.String(Bucket(t).Bucket)
		put := func(key string) {
			_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: name, Key: &key, Body: strings.NewReader("rows")})
			require.NoError(t, err)
		}
		put("a/plain")
		_, err := client.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
			Bucket:                  name,
			VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
		})
		require.NoError(t, err)
		put("a/versioned")
		put("a/versioned")
	})

	_, err := client.HeadBucket(t.Context(), &s3.HeadBucketInput{Bucket: name})
	var notFound *types.NotFound
	require.ErrorAs(t, err, &notFound)
}

func TestProxyCutAndMend(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	proxy := Proxy(t, server.Listener.Addr().String())
	get := func() error {
		response, err := server.Client().Get("http://" + proxy.Addr())
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	require.NoError(t, get())
	live, err := net.Dial("tcp", proxy.Addr())
	require.NoError(t, err)
	defer live.Close()

	proxy.Cut()
	require.NoError(t, live.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = live.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	require.Error(t, get())

	proxy.Mend()
	require.NoError(t, get())
}
