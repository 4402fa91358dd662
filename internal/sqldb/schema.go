package sqldb

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"text/template"
)

// A Schema is one package's tables, as a series of migrations.
//
// Each migration is a file migrations/NNN_name.sql, numbered from 1. It is a
// text/template over the methods of [ddl], and a statement in it ends with a
// semicolon at the end of a line. Where DDL does not roll back, a killed
// migration is run again from its start, so a statement that moves data must
// be safe to repeat.
type Schema struct {
	Name  string
	Files fs.FS
}

func (s Schema) versionTable() string { return s.Name + "_schema_version" }

// ddl is the part of a dialect that migrations use.
type ddl struct {
	indexedPart           string
	key, text, table      string
	roomy                 string
	partialIndexes        bool
	dropIndex, appendOnly string
}

// Key is the type of indexed text of up to n bytes, compared byte for byte.
func (d ddl) Key(n int) string { return strings.ReplaceAll(d.key, "{n}", strconv.Itoa(n)) }

// Text is the type of text of any length.
func (d ddl) Text() string { return d.text }

// Options ends a CREATE TABLE.
func (d ddl) Options() string { return d.table }

// Roomy ends the CREATE TABLE of rows that are updated all at once. With room for
// their new versions on the same page, PostgreSQL leaves the indexes alone.
func (d ddl) Roomy() string { return d.table + d.roomy }

// Sparse ends a CREATE INDEX that need not hold the rows where column is NULL.
func (d ddl) Sparse(column string) string {
	if !d.partialIndexes {
		return ""
	}
	return " WHERE " + column + " IS NOT NULL"
}

// DropIndex is the statement that drops an index.
func (d ddl) DropIndex(table, index string) string {
	return strings.NewReplacer("{table}", table, "{index}", index).Replace(d.dropIndex)
}

// Indexed is how an index names a column of type Text. MySQL indexes only the start of one.
func (d ddl) Indexed(column string) string { return column + d.indexedPart }

// AppendOnly is the statements that make the database refuse UPDATE and DELETE
// on a table, given the columns of its primary key.
func (d ddl) AppendOnly(table string, key ...string) string {
	var same []string
	for _, column := range key {
		same = append(same, column+" = NEW."+column)
	}
	return strings.NewReplacer("{table}", table, "{same key}", strings.Join(same, " AND ")).Replace(d.appendOnly)
}

// A migration is one file of a schema, for one engine.
type migration struct {
	version    int64
	name       string
	statements []string
}

var (
	comment      = regexp.MustCompile(`(?m)^\s*--.*\n`)
	statementEnd = regexp.MustCompile(`;\r?\n`)
)

func (s Schema) migrations(d *Dialect) ([]migration, error) {
	files, err := fs.Glob(s.Files, "migrations/*.sql")
	if err != nil {
		return nil, err
	}
	var all []migration
	for i, file := range files {
		m := migration{version: int64(i + 1), name: path.Base(file)}
		if !strings.HasPrefix(m.name, fmt.Sprintf("%03d_", m.version)) {
			return nil, fmt.Errorf("migration %s of %s is out of sequence", m.name, s.Name)
		}
		t, err := template.ParseFS(s.Files, file)
		if err != nil {
			return nil, err
		}
		var text strings.Builder
		err = t.Execute(&text, struct {
			ddl
			Latched bool
		}{d.ddl, d.latched})
		if err != nil {
			return nil, err
		}
		for _, statement := range statementEnd.Split(comment.ReplaceAllString(text.String(), ""), -1) {
			if statement = strings.TrimSpace(statement); statement != "" {
				m.statements = append(m.statements, statement)
			}
		}
		all = append(all, m)
	}
	return all, nil
}
