package jamestest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// DumpAll returns every row of the keyspace as a line, sorted. A line is the
// table's name and then its cells. Ids are spelt out, and other cells are
// quoted bytes, so a search for ASCII text finds it in any column.
func (k *Keyspace) DumpAll() []string {
	k.t.Helper()
	return k.dump(func(*keyspace.Table) bool { return true })
}

// Dump is DumpAll less what a purge is meant to leave: blobs, subscriptions,
// quota counters that are zero, the ledger's mark and the extension's heartbeats.
func (k *Keyspace) Dump() []string {
	k.t.Helper()
	lines := k.dump(func(t *keyspace.Table) bool {
		return t.Owner != keyspace.Blob && t.Table != "subscription" && t.Table != keyspace.MarkTable && t.Table != keyspace.ExtensionTable
	})
	return slices.DeleteFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "currentquota messagecount=0 ") && strings.HasSuffix(line, " storage=0") ||
			strings.HasPrefix(line, "quotacurrentvalue currentvalue=0 ")
	})
}

func (k *Keyspace) dump(wanted func(*keyspace.Table) bool) []string {
	k.t.Helper()
	tables := k.Session.Layout.Tables
	lines := make([][]string, len(tables))
	var group errgroup.Group
	group.SetLimit(8)
	for i, table := range tables {
		if !wanted(table) {
			continue
		}
		group.Go(func() error {
			rows, err := k.Session.All(k.t.Context(), keyspace.CQL("SELECT * FROM "+table.Table))
			for _, row := range rows {
				lines[i] = append(lines[i], spell(table, row))
			}
			return err
		})
	}
	require.NoError(k.t, group.Wait())
	return slices.Sorted(slices.Values(slices.Concat(lines...)))
}

func spell(table *keyspace.Table, row keyspace.Row) string {
	var line strings.Builder
	line.WriteString(table.Table)
	for _, column := range slices.Sorted(maps.Keys(row.Cells())) {
		switch table.Columns[column] {
		case "uuid", "timeuuid":
			fmt.Fprintf(&line, " %s=%s", column, row.ID(column))
		case "int", "bigint", "counter", "timestamp":
			fmt.Fprintf(&line, " %s=%d", column, row.Int(column))
		case "boolean":
			fmt.Fprintf(&line, " %s=%t", column, row.Bool(column))
		default:
			fmt.Fprintf(&line, " %s=%q", column, row.Text(column))
		}
	}
	return line.String()
}

// Grep returns the lines of a dump that contain the text.
func Grep(lines []string, text string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.Contains(line, text) })
}
