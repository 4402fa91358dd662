package deletion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A Type is a kind of entity, such as a note or a customer.
type Type struct {
	// Name is stored with each deletion: up to 32 lower-case letters, digits and underscores.
	Name string
	// Root has one row for each entity.
	Root Table
	// Owned has the rows that go with an entity, in the order in which a purge
	// removes them. A transaction that adds or changes one must first lock the
	// root row, and find it live.
	Owned []Table
	// Retention is how long a deletion can be restored. Zero means 14 days.
	// Changing it moves no deadline that has been set.
	Retention time.Duration
	// Clean, if set, removes what an entity has outside these tables, such as
	// files. It runs before the rows go, so it can still read them. It runs again
	// after a failure or a crash, so it must take what is missing for done.
	Clean func(context.Context, Record) error
}

// A Table holds an entity's rows. Both names go into SQL as they are, unquoted.
type Table struct {
	Name string
	// Key is the column that has the entity's id: text, an integer or a UUID.
	Key string
}

var (
	typeName   = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)
	identifier = regexp.MustCompile(`^([A-Za-z_]\w*\.)?[A-Za-z_]\w*$`)
)

func (l *Ledger) register(ctx context.Context, t Type) error {
	switch _, taken := l.types[t.Name]; {
	case !typeName.MatchString(t.Name):
		return errors.New("a name is 1 to 32 lower-case letters, digits and underscores")
	case taken:
		return errors.New("it is declared twice")
	case t.Retention < 0 || t.Retention > timeparse.MaxDuration:
		return fmt.Errorf("the retention %s is not between 0 and 100 years", t.Retention)
	}
	var tables []ledger.Table
	for _, table := range append([]Table{t.Root}, t.Owned...) {
		if !identifier.MatchString(table.Name) || !identifier.MatchString(table.Key) {
			return fmt.Errorf("the table %q and its key %q must be plain SQL identifiers", table.Name, table.Key)
		}
		if slices.Contains(tables, ledger.Table(table)) {
			return fmt.Errorf("the table %s is listed twice", table.Name)
		}
		if _, err := readRows(l.db.Read(ctx), table, "1 = 0"); err != nil {
			return fmt.Errorf("reading the columns %s and deletion_id of %s: %w", table.Key, table.Name, err)
		}
		tables = append(tables, ledger.Table(table))
	}
	inner := ledger.Type{Name: t.Name, Rows: &ledger.Rows{Root: tables[0], Owned: tables[1:]}}
	if t.Clean != nil {
		inner.Data = cleaner(t.Clean)
	}
	t.Retention = cmp.Or(t.Retention, time.Duration(policy.Default.Retention))
	l.ledger.Register(inner)
	l.types[t.Name] = t
	return nil
}

// A cleaner is [Type.Clean] as the ledger's [ledger.Data].
type cleaner func(context.Context, Record) error

func (cleaner) Verify(context.Context, ledger.Record) error { return nil }

func (cleaner) Plan(context.Context, ledger.Record) (ledger.Receipt, error) {
	return ledger.Receipt{}, nil
}

func (c cleaner) Purge(ctx context.Context, job *ledger.Job) (ledger.Receipt, error) {
	return ledger.Receipt{}, c(ctx, export(job.Record))
}

type row struct{ key, stamp string }

func readRows(r sqldb.Reader, t Table, condition string, args ...any) ([]row, error) {
	return sqldb.All(r, func(r *row) []any { return []any{&r.key, &r.stamp} },
		"SELECT "+t.Key+", deletion_id FROM "+t.Name+" WHERE "+condition+" LIMIT 2", args...)
}
