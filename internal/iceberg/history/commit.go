package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
)

// Committed accounts for a new metadata file. If the two documents cannot be
// compared it says only that, and a rewind then reads the earlier file itself.
// A caller who has lost the earlier document gives the later one for both.
func Committed(before *metadata.Document, beforeFile string, after *metadata.Document, afterFile string) Account {
	a, err := Compare(before, after)
	if err == nil {
		var u metadata.Undo
		if u, err = after.UndoTo(before); err == nil {
			a.undo, err = encodeUndo(u)
		}
	}
	if err != nil || before == after {
		a = Account{Operation: Commit, Summary: "took another metadata file", Destructive: true, RowsAfter: after.RowCount(), removes: true}
	}
	a.MetadataFile, a.Prior.MetadataFile = afterFile, beforeFile
	return a
}

// Compare says what leads from one version of a table or a view to another.
func Compare(before, after *metadata.Document) (Account, error) {
	d, err := after.DifferenceFrom(before)
	if err != nil {
		return Account{}, err
	}
	a := Account{Operation: Commit, removes: d.Expired > 0 || d.Statistics}
	if d.Expired > 0 {
		a.ExpiredBytes = max(after.BytesExpiredSince(before), 1) // where the writer gave no sizes, it still tells the day
	}
	var p, effect phrases
	if len(d.Moves) > 0 && d.Moves[0].Main() {
		main := d.Moves[0]
		if a.RowsBefore, a.RowsAfter = main.RowsBefore, main.RowsAfter; main.How == metadata.Restarted || main.How == metadata.Removed {
			a.Operation = Replace
		}
	} else {
		a.RowsAfter = after.RowCount()
		a.RowsBefore = a.RowsAfter
	}
	for _, m := range d.Moves {
		if p.move(m); m.Main() && m.How != metadata.Retuned {
			effect.add(false, "%s", strings.TrimPrefix(cmp.Or(rowsPhrase(m), "other rows"), ": "))
		} else {
			effect.move(m)
		}
	}
	var rest, properties phrases
	p.columns(d, "added")
	effect.columns(d, "brought back")
	rest.others(d)
	properties.properties(d.Set, d.Unset)
	switch {
	case d.SQL:
		a.Operation = Replace
	case len(p.said)+len(rest.said) == 0 && len(properties.said) > 0:
		a.Operation = Properties
	}
	p.said, effect.said = slices.Concat(p.said, rest.said, properties.said), slices.Concat(effect.said, rest.said, properties.said)
	a.Summary, a.effect = cmp.Or(p.String(), "changed metadata that no query reads"), effect.String()
	a.Destructive = p.destructive || rest.destructive || properties.destructive
	return a, nil
}

// Rewound words a change that a rewind makes, which is no overwrite or append, whatever its snapshot once was.
func (a Account) Rewound() string { return cmp.Or(a.effect, a.Summary) }

func rowsPhrase(m metadata.Move) string {
	switch rows := Rows(m.RowsBefore, m.RowsAfter); rows {
	case "":
		return ""
	case "1":
		return ": 1 row"
	default:
		return ": " + rows + " rows"
	}
}

func (p *phrases) move(m metadata.Move) {
	ref, on := m.Kind+" "+clip(m.Name), ""
	if !m.Main() {
		on = " on " + ref
	}
	switch rows := rowsPhrase(m); {
	case m.How == metadata.Advanced:
		p.add(m.Deletes, "%s%s%s", written(m.Operations), on, rows)
	case m.How == metadata.Restarted, m.How == metadata.Removed && m.Main():
		p.add(true, "replace%s%s", on, rows)
	case m.How == metadata.Jumped:
		p.add(true, "moved %s to another snapshot%s", ref, rows)
	case m.How == metadata.Removed:
		p.add(true, "removed %s", ref)
	case m.How == metadata.Created:
		p.add(false, "created %s", ref)
	default:
		p.add(false, "changed the retention of %s", ref)
	}
}

// written names the operations of a commit's snapshots in one word. PyIceberg overwrites by a delete and an append.
func written(operations []string) string {
	names := slices.Compact(slices.Sorted(slices.Values(operations)))
	switch word := strings.Join(names, " and "); {
	case slices.Contains(names, "overwrite") || word == "append and delete":
		return "overwrite"
	case word == "":
		return "write"
	default: // Iceberg calls a rewrite of files that changes no row "replace"
		return clip(strings.ReplaceAll(word, "replace", "compaction"))
	}
}

func (p *phrases) columns(d metadata.Difference, added string) {
	c, said := d.Columns, len(p.said)
	p.name(true, "dropped", "column", c.Dropped)
	p.name(false, added, "column", c.Added)
	for _, names := range c.Renamed {
		p.add(false, "renamed column %s to %s", clip(names[0]), clip(names[1]))
	}
	for _, column := range c.Retyped {
		p.add(false, "changed column %s to %s", clip(column[0]), clip(column[1]))
	}
	if d.Schema && len(p.said) == said {
		p.add(false, "changed the schema")
	}
}

func (p *phrases) others(d metadata.Difference) {
	if d.SQL {
		p.add(true, "replaced the query")
	}
	if d.Expired > 0 {
		p.add(true, "expired %s", counted(int64(d.Expired), "snapshot"))
	}
	if d.Added > 0 && len(d.Moves) == 0 {
		p.add(false, "added %s that no branch reads", counted(int64(d.Added), "snapshot"))
	}
	if d.Format > 0 {
		p.add(false, "upgraded to format %d", d.Format)
	}
	for _, part := range []struct {
		changed bool
		name    string
	}{
		{d.Spec, "partitioning"}, {d.Order, "sort order"}, {d.Location, "location"},
		{d.Statistics && d.Expired == 0, "statistics"}, {d.Keys && d.Added+d.Expired == 0, "encryption keys"},
	} {
		if part.changed {
			p.add(false, "changed the %s", part.name)
		}
	}
}
