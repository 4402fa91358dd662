package testtable

import (
	"context"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// A Storage is an empty warehouse of one test's own.
type Storage struct {
	*storage.Warehouse
	Bucket testserver.S3 // zero for local files
}

// OnEachStorage runs test on local files and on S3, in parallel.
func OnEachStorage(t *testing.T, test func(*testing.T, Storage)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		test(t, Local(t))
	})
	t.Run("s3", func(t *testing.T) {
		t.Parallel()
		test(t, InBucket(t, testserver.Bucket(t)))
	})
}

// Local returns a warehouse in a temporary folder.
func Local(t testing.TB) Storage {
	t.Helper()
	w, err := storage.Open(t.Context(), storage.Config{Root: t.TempDir()})
	require.NoError(t, err)
	return Storage{Warehouse: w}
}

// InBucket returns a warehouse in the bucket.
func InBucket(t testing.TB, b testserver.S3) Storage {
	t.Helper()
	w, err := storage.Open(t.Context(), storage.Config{
		Root: "s3://" + b.Bucket + "/warehouse",
		S3: storage.S3Config{
			Endpoint: b.Endpoint, Region: b.Region, PathStyle: true,
			Credentials: credentials.NewStaticCredentialsProvider(b.AccessKey, b.SecretKey, ""),
		},
	})
	require.NoError(t, err)
	return Storage{w, b}
}

// Table writes a table.
func (s Storage) Table(t testing.TB, spec Spec) Table {
	t.Helper()
	table, err := Write(t.Context(), s.Warehouse, spec)
	require.NoError(t, err)
	return table
}

// Put writes a file, and returns its location.
func (s Storage) Put(t testing.TB, l storage.Location, content string) storage.Location {
	t.Helper()
	require.NoError(t, Put(t.Context(), s.Warehouse, l, []byte(content)))
	return l
}

// Lose removes files behind the catalog's back.
func (s Storage) Lose(t testing.TB, files ...storage.Location) {
	t.Helper()
	_, err := s.Remove(t.Context(), files)
	require.NoError(t, err)
}

// Sizes returns the size of each file below l.
func (s Storage) Sizes(t testing.TB, l storage.Location) map[storage.Location]int64 {
	t.Helper()
	sizes := map[storage.Location]int64{}
	require.NoError(t, s.List(context.WithoutCancel(t.Context()), l, func(o storage.Object) error {
		sizes[o.Location] = o.Size
		return nil
	}))
	return sizes
}

// Contents returns the content of each file below l. A cleanup may call it.
func (s Storage) Contents(t testing.TB, l storage.Location) map[storage.Location]string {
	t.Helper()
	contents := map[storage.Location]string{}
	for at := range s.Sizes(t, l) {
		content, err := s.Read(context.WithoutCancel(t.Context()), at)
		require.NoError(t, err)
		contents[at] = string(content)
	}
	return contents
}

// Path returns a local location as the operating system names it.
func Path(l storage.Location) string { return strings.TrimPrefix(string(l), "file://") }
