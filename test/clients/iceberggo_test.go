package clients

import (
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/catalogtest"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func icebergGo(t *testing.T, url string) *rest.Catalog {
	t.Helper()
	ctx := t.Context()
	lake, err := rest.NewCatalog(ctx, "lake", url)
	require.NoError(t, err)
	return lake
}

func TestIcebergGoConformance(t *testing.T) {
	t.Parallel()
	server := start(t)
	catalogtest.RunCatalogTests(t, catalogtest.Config{
		NewCatalog:                  func(t *testing.T) catalog.Catalog { return icebergGo(t, server.URL) },
		SupportsNamespaceProperties: true,
	})
}

func TestIcebergGo(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("iceberggo_test.go")
	require.NoError(t, err)
	assert.Contains(t, string(source), strings.Replace(snippet(t, "iceberg-go", "URL"), `"URL"`, "url", 1))

	server := start(t)
	ctx, lake, name := t.Context(), icebergGo(t, server.URL), table.Identifier{"sales", "orders"}
	require.NoError(t, lake.CreateNamespace(ctx, name[:1], nil))
	orders, err := lake.CreateTable(ctx, name, catalogtest.Schema)
	require.NoError(t, err)
	schema, err := table.SchemaToArrowSchema(orders.Schema(), nil, false, false)
	require.NoError(t, err)
	rows, err := array.TableFromJSON(memory.DefaultAllocator, schema, []string{`[{"id": 1, "data": "tea"}, {"id": 2, "data": "jam"}]`})
	require.NoError(t, err)
	defer rows.Release()
	orders, err = orders.AppendTable(ctx, rows, 10, nil)
	require.NoError(t, err)

	require.NoError(t, lake.PurgeTable(ctx, name))
	_, err = lake.LoadTable(ctx, name)
	require.ErrorIs(t, err, catalog.ErrNoSuchTable)
	server.restore("orders")

	restored, err := lake.LoadTable(ctx, name)
	require.NoError(t, err)
	assert.True(t, orders.Metadata().Equals(restored.Metadata()))
	read, err := restored.Scan().ToArrowTable(ctx)
	require.NoError(t, err)
	defer read.Release()
	assert.Equal(t, `["tea" "jam"]`, read.Column(1).Data().Chunk(0).String())
}
