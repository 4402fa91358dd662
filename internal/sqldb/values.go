package sqldb

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"reflect"
	"time"
)

// Null returns an argument that is NULL when s is empty.
func Null[S ~string](s S) sql.NullString { return sql.NullString{String: string(s), Valid: s != ""} }

// JSON stores what it points at as JSON text, as an argument or a field to
// scan. JSON's null is NULL.
type JSON[T any] struct{ V *T }

// AsJSON returns the [JSON] for v.
func AsJSON[T any](v *T) JSON[T] { return JSON[T]{v} }

// Value implements [driver.Valuer].
func (j JSON[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(j.V)
	if err != nil || string(text) == "null" {
		return nil, err
	}
	return string(text), nil
}

// Scan implements [sql.Scanner].
func (j JSON[T]) Scan(src any) error {
	var text sql.NullString
	if err := text.Scan(src); err != nil || !text.Valid {
		return err
	}
	return json.Unmarshal([]byte(text.String), j.V)
}

func (db *DB) statement(query string, args []any) (Statement, error) {
	s := Statement{SQL: db.dialect.bind(query), Args: make([]any, len(args))}
	for i, arg := range args {
		v, err := driver.DefaultParameterConverter.ConvertValue(arg)
		if err != nil {
			return s, fmt.Errorf("argument %d of %q: %w", i+1, query, err)
		}
		switch v := v.(type) {
		case time.Time:
			if !v.IsZero() {
				s.Args[i] = v.UnixMicro()
			}
		case bool:
			s.Args[i] = int64(0)
			if v {
				s.Args[i] = int64(1)
			}
		default:
			s.Args[i] = v
		}
	}
	return s, nil
}

// scanners adapts fields, in place, to the way that values are stored.
func scanners(fields []any) []any {
	for i, f := range fields {
		if _, ok := f.(sql.Scanner); !ok {
			fields[i] = field{f}
		}
	}
	return fields
}

// A field points at a time, or at a value whose kind is string, bool or integer.
type field struct{ p any }

func (f field) Scan(src any) error {
	v := reflect.ValueOf(f.p).Elem()
	if src == nil {
		v.SetZero()
		return nil
	}
	if v.Kind() == reflect.String {
		var text sql.NullString
		err := text.Scan(src)
		v.SetString(text.String)
		return err
	}
	var n sql.NullInt64
	if err := n.Scan(src); err != nil {
		return err
	}
	switch t, isTime := f.p.(*time.Time); {
	case isTime:
		*t = time.UnixMicro(n.Int64).UTC()
	case v.Kind() == reflect.Bool:
		v.SetBool(n.Int64 != 0)
	default:
		v.SetInt(n.Int64)
	}
	return nil
}
