package clients

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func sparkDeletesLocalFiles(s session) {
	server := start(s.t)
	attach(s, "disk", server)
	sparkDeletes(s, server, "disk", func(t require.TestingT) (contents []string) {
		for _, path := range server.files("") {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			contents = append(contents, string(content))
		}
		return contents
	})
}

func sparkDeletesInAVersionedBucket(s session) {
	b := testserver.Bucket(s.t)
	b.TurnVersioningOn(s.t)
	server := startOnS3(s.t, b, "--purge-versions")
	attach(s, "bucket", server, "s3.access-key-id="+b.AccessKey, "s3.secret-access-key="+b.SecretKey)
	sparkDeletes(s, server, "bucket", func(t require.TestingT) (contents []string) {
		all, err := b.Client().ListObjectVersions(s.t.Context(), &s3.ListObjectVersionsInput{Bucket: &b.Bucket})
		require.NoError(t, err)
		for _, v := range all.Versions {
			version, err := b.Client().GetObject(s.t.Context(), &s3.GetObjectInput{Bucket: &b.Bucket, Key: v.Key, VersionId: v.VersionId})
			require.NoError(t, err)
			content, err := io.ReadAll(version.Body)
			require.NoError(t, err)
			require.NoError(t, version.Body.Close())
			contents = append(contents, string(content))
		}
		return contents
	})
}

// sparkDeletes has Spark delete files itself in each of its three ways (G13: a client's delete takes effect at the
// deadline). stored reads all that the storage has, without Reprieve.
func sparkDeletes(s session, server *server, catalog string, stored func(require.TestingT) []string) {
	const rows = "1 tea; 2 jam"
	orders := catalog + ".shop.orders"
	whole := func(answer string) {
		s.t.Helper()
		assert.Regexp(s.t, `(?i)brought back`, answer)
		s.run("REFRESH TABLE " + orders)
		s.gives("SELECT * FROM "+orders+" ORDER BY id", rows)
	}
	s.run("CREATE NAMESPACE "+catalog+".shop", "CREATE TABLE "+orders+" AS SELECT 1 AS id, 'tea' AS item", "INSERT INTO "+orders+" VALUES (2, 'jam')")

	s.run("DROP TABLE " + orders + " PURGE")
	assert.False(s.t, server.deletion("orders").PurgeRequested)
	whole(server.CLI("restore", string(server.deletion("orders").ID)))

	// In a table of its own, since the server goes on repairing one that was restored.
	orders = catalog + ".shop.overwritten"
	s.run("CREATE TABLE " + orders + " AS SELECT * FROM " + catalog + ".shop.orders")
	before := time.Now()
	s.run("INSERT OVERWRITE "+orders+" VALUES (3, 'rye')", expire(catalog, "shop.overwritten", 1))
	whole(server.CLI("rewind", "shop.overwritten", "--to", before.Format(time.RFC3339Nano), "--yes"))

	orders = catalog + ".shop.cleaned"
	s.run("CREATE TABLE " + orders + " AS SELECT * FROM " + catalog + ".shop.orders")
	folder, _, _ := strings.Cut(s.run("SELECT file_path FROM "+orders+".files"), "/data/")
	// Outside its own tests, Spark spares files that are younger than a day.
	s.run("SET spark.sql.legacy.setCommandRejectsSparkCoreConfs=false", "SET spark.testing=true",
		fmt.Sprintf("CALL %s.system.remove_orphan_files(table => 'shop.orders', location => '%s', older_than => TIMESTAMP '2999-01-01', prefix_listing => true)", catalog, folder),
		"SET spark.testing=false")
	whole(server.CLI("repair", "shop.cleaned"))

	dataFiles := func(t require.TestingT) []string {
		return slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(stored(t), func(content string) bool { return !strings.HasPrefix(content, "PAR1") }))))
	}
	// leaves checks how many data files are left at the deadline of a statement, and that more were until then.
	leaves := func(n int, statements ...string) {
		s.t.Helper()
		server.CLI("pause") // Spark may take longer to delete than the window lasts.
		s.run(statements...)
		require.Greater(s.t, len(dataFiles(s.t)), n)
		server.CLI("resume")
		require.EventuallyWithT(s.t, func(t *assert.CollectT) { assert.Len(t, dataFiles(t), n) }, time.Minute, 500*time.Millisecond)
	}
	server.CLI("policy", "set", "--namespace", "shop", "--retention", "2s")
	s.run("CREATE TABLE " + catalog + ".shop.brief AS SELECT 'salt' AS item")
	n := len(dataFiles(s.t))
	s.run("INSERT OVERWRITE " + catalog + ".shop.brief VALUES ('oats')")
	leaves(n, expire(catalog, "shop.brief", 1))
	s.gives("SELECT * FROM "+catalog+".shop.brief", "oats")

	var drops []string
	for _, name := range []string{"orders", "overwritten", "cleaned", "brief"} {
		drops = append(drops, "DROP TABLE "+catalog+".shop."+name+" PURGE")
	}
	leaves(0, drops...)
}
