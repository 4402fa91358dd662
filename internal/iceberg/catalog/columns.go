package catalog

import (
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// columnsPerRow keeps a row of table_column within every engine's limit on a statement.
const columnsPerRow = 1000

// A columnRow is a row of table_column: one column, and those that follow it.
type columnRow struct {
	metadata.Column
	next []metadata.Column
}

func insertColumns(tx *sqldb.Tx, tableID string, columns []metadata.Column) {
	// PostgreSQL stores no NUL. The metadata file keeps the text as it was sent.
	text := func(s string) string { return strings.ReplaceAll(s, "\x00", "\uFFFD") }
	columns = slices.Clone(columns)
	for i, c := range columns {
		columns[i].Name, columns[i].Type, columns[i].Doc = text(c.Name), text(c.Type), text(c.Doc)
	}
	ordinal := 1
	for some := range slices.Chunk(columns, columnsPerRow) {
		c := columnRow{some[0], some[1:]}
		tx.Exec("INSERT INTO table_column (table_id, ordinal, field_id, name, column_type, required, doc, next_columns) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
			tableID, ordinal, c.ID, c.Name, c.Type, c.Required, sqldb.Null(c.Doc), sqldb.AsJSON(&c.next))
		ordinal += len(some)
	}
}

func replaceColumns(tx *sqldb.Tx, tableID string, columns []metadata.Column) {
	tx.Exec("DELETE FROM table_column WHERE table_id = ?", tableID)
	insertColumns(tx, tableID, columns)
}

func readColumns(r sqldb.Reader, where string, args ...any) ([]metadata.Column, error) {
	rows, err := sqldb.All(r, func(c *columnRow) []any {
		return []any{&c.ID, &c.Name, &c.Type, &c.Required, &c.Doc, sqldb.AsJSON(&c.next)}
	},
		"SELECT field_id, name, column_type, required, doc, next_columns FROM table_column"+where+" ORDER BY ordinal", args...)
	columns := []metadata.Column{}
	for _, row := range rows {
		columns = append(append(columns, row.Column), row.next...)
	}
	return columns, err
}
