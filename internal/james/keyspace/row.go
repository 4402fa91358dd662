package keyspace

import (
	"bytes"
	"crypto/md5" //nolint:gosec // James derives a key with it; nothing secret rests on it.
	"encoding/binary"
	"fmt"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// An ID identifies a mailbox, a message, a thread or an attachment.
type ID = gocql.UUID

// NewID returns a time-based id, as James gives to mailboxes and messages.
func NewID() ID { return gocql.TimeUUID() }

// ParseID reads an id in its text form.
func ParseID(text string) (ID, error) { return gocql.ParseUUID(text) }

// AttachmentKey returns the key under which James stores an attachment:
// Java's name-based UUID, which unlike RFC 4122's hashes no namespace.
func AttachmentKey(attachmentID string) ID {
	key := ID(md5.Sum([]byte(attachmentID))) //nolint:gosec // See the import.
	key[6] = key[6]&0x0f | 0x30
	key[8] = key[8]&0x3f | 0x80
	return key
}

// A Cell is a column's value as Cassandra encodes it; nil is null. It can be
// the value of a statement, so rows are copied without knowing their types.
type Cell []byte

// MarshalCQL implements [gocql.Marshaler].
func (c Cell) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return c, nil }

// UnmarshalCQL implements [gocql.Unmarshaler].
func (c *Cell) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	*c = bytes.Clone(data)
	return nil
}

// A Row is one row of a result. A column that is null, or that the result does
// not have, reads as the zero value: half-written rows are common.
type Row struct {
	columns []gocql.ColumnInfo
	cells   []Cell
}

func readRows(result *gocql.Iter) []Row {
	columns := result.Columns()
	rows := make([]Row, 0, result.NumRows())
	targets := make([]any, len(columns))
	for range result.NumRows() {
		cells := make([]Cell, len(columns))
		for i := range cells {
			targets[i] = &cells[i]
		}
		if !result.Scan(targets...) {
			break // Close reports why
		}
		rows = append(rows, Row{columns, cells})
	}
	return rows
}

func (r Row) index(column string) int {
	for i := range r.columns {
		if r.columns[i].Name == column {
			return i
		}
	}
	return -1
}

// Cell returns a column undecoded.
func (r Row) Cell(column string) Cell {
	if i := r.index(column); i >= 0 {
		return r.cells[i]
	}
	return nil
}

// Cells returns the columns that are not null.
func (r Row) Cells() map[string]Cell {
	cells := make(map[string]Cell, len(r.cells))
	for i, cell := range r.cells {
		if cell != nil {
			cells[r.columns[i].Name] = cell
		}
	}
	return cells
}

// Text reads a text column.
func (r Row) Text(column string) string { return string(r.Cell(column)) }

// Bool reads a boolean column.
func (r Row) Bool(column string) bool {
	cell := r.Cell(column)
	return len(cell) == 1 && cell[0] != 0
}

// Int reads an int, bigint or counter column.
func (r Row) Int(column string) int64 { return r.Cell(column).Int() }

// Int reads the cell of an int, bigint, counter or timestamp column.
func (c Cell) Int() int64 {
	switch len(c) {
	case 4:
		return int64(int32(binary.BigEndian.Uint32(c))) //nolint:gosec // Two's complement.
	case 8:
		return int64(binary.BigEndian.Uint64(c)) //nolint:gosec // Two's complement.
	}
	return 0
}

// ID reads a uuid or timeuuid column, or a text column that spells an id. It
// returns the zero id for any other text.
func (r Row) ID(column string) ID {
	i := r.index(column)
	if i < 0 {
		return ID{}
	}
	cell := r.cells[i]
	if kind := r.columns[i].TypeInfo.Type(); (kind == gocql.TypeUUID || kind == gocql.TypeTimeUUID) && len(cell) == len(ID{}) {
		return ID(cell)
	}
	if id, err := ParseID(string(cell)); err == nil {
		return id
	}
	return ID{}
}

// Decode reads a column of any type into the value that target points to.
func (r Row) Decode(column string, target any) error {
	i := r.index(column)
	if i < 0 || r.cells[i] == nil {
		return nil
	}
	if err := gocql.Unmarshal(r.columns[i].TypeInfo, r.cells[i], target); err != nil {
		return fmt.Errorf("column %s of %s: %w", column, r.columns[i].Table, err)
	}
	return nil
}

// Attachments returns the attachment ids in a row of a message table.
func (r Row) Attachments() ([]string, error) {
	var parts []struct {
		ID string `cql:"id"`
	}
	if err := r.Decode("attachments", &parts); err != nil {
		return nil, err
	}
	var ids []string
	for _, part := range parts {
		if part.ID != "" {
			ids = append(ids, part.ID)
		}
	}
	return ids, nil
}
