package blobs

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// cannotHoldID matches the CQL types that have no room for a blob's id.
var cannotHoldID = regexp.MustCompile(`^(tinyint|smallint|int|bigint|counter|float|double|decimal|boolean|date|time|timestamp|duration|inet)$`)

// sources returns the tables that refer to blobs. A table comes before the one
// that James's migrations move its rows to, so a scan cannot miss a moving row.
func sources(layout *keyspace.Layout) []*keyspace.Table {
	return slices.DeleteFunc(slices.Clone(layout.Tables), func(t *keyspace.Table) bool { return len(t.Blobs) == 0 })
}

// references calls visit with each id in each source. A blob is needed if a
// message or an attachment refers to it: a queue keeps the rows of mail that it
// has sent, whose blobs James may have removed.
func references(ctx context.Context, s *keyspace.Scanner, visit func(id string, needed bool) error) error {
	for _, t := range sources(s.Layout) {
		err := s.Scan(ctx, t, strings.Join(t.Blobs, ", "), func(row keyspace.Row) error {
			for _, column := range t.Blobs {
				if id := row.Text(column); id != "" {
					if err := visit(id, t.Role == keyspace.Content); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// refuseUnknownSources fails if a table, or a column of a known source, may
// refer to blobs without being counted.
func refuseUnknownSources(ctx context.Context, s *keyspace.Session, ignored []string) error {
	columns, err := s.All(ctx, keyspace.CQL("SELECT table_name, column_name, type FROM system_schema.columns WHERE keyspace_name = ?", s.Keyspace()))
	if err != nil {
		return err
	}
	var suspects []string
	for _, column := range columns {
		table, name := column.Text("table_name"), column.Text("column_name")
		known := s.Layout.Table(table)
		switch {
		case cannotHoldID.MatchString(column.Text("type")), keyspace.Own(table): // which may be newer than the layout
		case slices.ContainsFunc(ignored, func(i string) bool { return strings.EqualFold(strings.TrimSpace(i), table) }):
		case known == nil, len(known.Blobs) > 0 && strings.Contains(name, "blob") && !slices.Contains(known.Blobs, name):
			suspects = append(suspects, table)
		}
	}
	if suspects = slices.Compact(suspects); len(suspects) > 0 {
		return problem.Conflict.Errorf("nothing was removed: keyspace %s may refer to blobs in a way that is not known, in table %s; "+
			"if a table refers to none in the default bucket, name it with --ignore-table", s.Keyspace(), strings.Join(suspects, ", "))
	}
	return nil
}
