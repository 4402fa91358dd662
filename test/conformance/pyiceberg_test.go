package conformance_test

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

const pyicebergPreamble = `
import sys
import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog

catalog = load_catalog("lake", uri=sys.argv[1])
rows = pa.table({"id": [1, 2], "item": ["tea", "jam"]})

def describe():
    table = catalog.load_table("sales.orders")
    print(table.metadata.model_dump_json())
    for snapshot in table.snapshots():
        print(table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().sort_by("id")["id"].to_pylist())

def refuses(error, call, *args):
    try:
        call(*args)
    except error as e:
        print(e)
    else:
        sys.exit(f"no {error}")
`

func TestPyIcebergDropIsUndoneAndThenPurged(t *testing.T) {
	eachEngine(t, func(t *testing.T, url string) {
		python := testserver.Python(t)
		s := servertest.Start(t, servertest.Options{DB: url})
		run := func(script string) string {
			t.Helper()
			var stderr bytes.Buffer
			cmd := exec.CommandContext(t.Context(), python, "-c", pyicebergPreamble+script, s.URL)
			cmd.Stderr = &stderr
			out, err := cmd.Output()
			require.NoError(t, err, stderr.String())
			return string(out)
		}
		newest := func() string {
			type listing struct{ Deletions []ledger.Record }
			return string(servertest.Decode[listing](t, s.CLI("list", "--json")).Deletions[0].ID)
		}

		before := run(`
catalog.create_namespace("sales")
table = catalog.create_table("sales.orders", rows.schema)
table.append(rows)
table.append(pa.table({"id": [3], "item": ["rye"]}))
table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audited").commit()
describe()`)
		require.True(t, strings.HasSuffix(before, "[1, 2]\n[1, 2, 3]\n"), before)
		s.CLI("table", "own", "sales.orders", "analytics")
		s.CLI("table", "tag", "sales.orders", "gold", "draft")
		entry := servertest.Decode[catalog.Entry](t, s.CLI("table", "untag", "sales.orders", "draft", "--json"))
		require.Equal(t, []string{"gold"}, entry.Tags)
		require.EqualValues(t, "analytics", entry.Owner)

		refusals := run(`
catalog.drop_table("sales.orders")
refuses(exceptions.NoSuchTableError, catalog.load_table, "sales.orders")
refuses(exceptions.TableAlreadyExistsError, catalog.create_table, "sales.orders", rows.schema)`)
		first := newest()
		assert.Contains(t, refusals, first)

		s.Args = []string{"--retention", "1s"} // which moves no deadline that is already set
		s.Restart()
		assert.Regexp(t, `Recoverable +yes`, s.CLI("show", first))
		s.CLI("restore", first)
		assert.Equal(t, entry, servertest.Decode[catalog.Entry](t, s.CLI("table", "show", "sales.orders", "--json")))
		assert.Equal(t, before, run(`
describe()
catalog.purge_table("sales.orders")`))

		second := newest()
		s.Await(second, ledger.Purged)
		assert.NoDirExists(t, folder(entry))
		assert.Empty(t, openDatabase(t, url).rowsOf(entry.EntityID))
		s.CreateTable("sales", "orders")
		assert.Regexp(t, `(?s)sales\.orders.*PURGED.*History.*DELETED.*PURGE_STARTED.*PURGED.*Receipt.*Removed +2 +data files`, s.CLI("show", second))
	})
}
