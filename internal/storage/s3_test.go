package storage_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func TestAnyNameRoundTrips(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s testtable.Storage) {
		ctx, table := t.Context(), s.Root().Join("t")
		want := map[storage.Location]string{}
		var files []storage.Location
		for _, name := range []string{"plain", "day=a%2Fb/f", "a b+c", "?#&<>'\"", "é/😀", "..x"} {
			l := table.Join(name)
			require.NoError(t, s.Create(ctx, l, []byte("old")))
			require.NoError(t, s.Replace(ctx, l, []byte(name)))
			o, err := s.Stat(ctx, l)
			require.NoError(t, err)
			assert.EqualValues(t, len(name), o.Size)
			want[l], files = name, append(files, l)
		}
		beside := s.Put(t, s.Root().Join("t2", "f"), "x")
		assert.Equal(t, want, s.Contents(t, table))

		s.Lose(t, append(files, table.Join("never", "there"))...)
		assert.Equal(t, map[storage.Location]string{beside: "x"}, s.Contents(t, s.Root()))
		_, err := s.Read(ctx, files[0])
		require.ErrorIs(t, err, fs.ErrNotExist)
		_, err = s.Stat(ctx, files[0])
		require.ErrorIs(t, err, fs.ErrNotExist)
	})
}

func TestS3ListsAndRemovesPastOnePage(t *testing.T) {
	t.Parallel()
	s := testtable.InBucket(t, testserver.Bucket(t))
	table := s.Table(t, testtable.Spec{Location: s.Root().Join("t"), Commits: 1, FilesPerCommit: storage.BatchSize + 1})
	require.Len(t, s.Sizes(t, s.Root()), len(table.Files))
	s.Lose(t, table.Of("data files")...)
	assert.Len(t, s.Sizes(t, s.Root()), len(table.Files)-storage.BatchSize-1)
}

func TestS3FailuresAreNotMissingFiles(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*testing.T, *testserver.S3){
		"no bucket":    func(_ *testing.T, b *testserver.S3) { b.Bucket += "x" },
		"wrong secret": func(_ *testing.T, b *testserver.S3) { b.SecretKey += "x" },
		"a gateway's 404": func(t *testing.T, b *testserver.S3) {
			gateway := httptest.NewServer(http.NotFoundHandler())
			t.Cleanup(gateway.Close)
			b.Endpoint = gateway.URL
		},
	} {
		t.Run(name, func(t *testing.T) {
			bucket := testserver.Bucket(t)
			harm(t, &bucket)
			ctx, s := t.Context(), testtable.InBucket(t, bucket)
			file := s.Root().Join("t", "f")
			_, readErr := s.Read(ctx, file)
			_, statErr := s.Stat(ctx, file)
			listErr := s.List(ctx, file.Dir(), func(storage.Object) error { return nil })
			for _, err := range []error{readErr, statErr, listErr} {
				require.ErrorIs(t, err, problem.Unavailable)
				require.NotErrorIs(t, err, fs.ErrNotExist)
			}
		})
	}
}

func TestS3HonoursEachKeysError(t *testing.T) {
	t.Parallel()
	bucket := testserver.Bucket(t)
	server, err := url.Parse(bucket.Endpoint)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(server)
	// This is how S3 answers when a bucket policy or an object lock covers some of the keys.
	locking := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("delete") {
			forward.ServeHTTP(w, r)
			return
		}
		fmt.Fprint(w, `<DeleteResult><Error><Key>warehouse/gone</Key><Code>NoSuchKey</Code></Error>`+
			`<Error><Key>warehouse/locked</Key><Code>AccessDenied</Code><Message>Access Denied</Message></Error></DeleteResult>`)
	}))
	defer locking.Close()
	bucket.Endpoint = locking.URL
	s := testtable.InBucket(t, bucket)

	locked := s.Put(t, s.Root().Join("locked"), "x")
	left, err := s.Remove(t.Context(), []storage.Location{s.Root().Join("gone"), locked, s.Root().Join("other")})
	require.ErrorContains(t, err, "AccessDenied")
	assert.Equal(t, []storage.Location{locked}, left)
}

func TestS3PruneRemovesOnlyTheMarkersOfEmptyFolders(t *testing.T) {
	t.Parallel()
	bucket := testserver.Bucket(t)
	s, client := testtable.InBucket(t, bucket), bucket.Client()
	for _, key := range []string{"t/", "t/empty/", "t/kept/", "t/full/", "t/full/f", "t2/"} {
		_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &bucket.Bucket, Key: aws.String("warehouse/" + key)})
		require.NoError(t, err)
	}
	table := s.Root().Join("t")
	assert.Len(t, s.Sizes(t, table), 1, "a marker is not a file")

	require.NoError(t, s.Prune(t.Context(), table, table.Join("kept")))
	listed, err := client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &bucket.Bucket})
	require.NoError(t, err)
	var keys []string
	for _, o := range listed.Contents {
		keys = append(keys, strings.TrimPrefix(*o.Key, "warehouse/"))
	}
	assert.NotContains(t, keys, "t/empty/")
	assert.Subset(t, keys, []string{"t/kept/", "t/full/f", "t2/"})
}
