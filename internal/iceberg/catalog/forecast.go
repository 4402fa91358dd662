package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A Forecast is what a restore would meet.
type Forecast struct {
	// To is where the entity would be.
	To ledger.Path
	// NameTaken says that the name is another's: that of Occupant, or else a reservation.
	NameTaken bool
	Occupant  *Occupant
}

// An Occupant is a live table, view or namespace whose name a restore wants.
type Occupant struct {
	EntityType string `json:"entity_type"`
	EntityID   string `json:"entity_id"`
	ledger.Path
	ledger.Size
}

func (o Occupant) String() string {
	if size := o.SizeText(); size != "" {
		return fmt.Sprintf("%s %s (%s)", o.EntityType, o.Dotted(), size)
	}
	return o.EntityType + " " + o.Dotted()
}

// Foresee returns what a restore would meet now, and why it would be refused. It does not look at files, and
// changes nothing. If the entity's namespace is to be restored first, parent is the path that it will have.
func (c *Catalog) Foresee(ctx context.Context, r ledger.Record, req ledger.RestoreRequest, parent []string) (f Forecast, err error) {
	reader := c.db.Read(ctx)
	if err := cmp.Or(c.ledger.MayRestore(ctx, r), c.ledger.Allow(ctx, access.Write, r.EntityType, req.Target(r))); err != nil {
		return f, err
	}
	if parent == nil {
		n, err := findParent(reader, r, req)
		if err != nil {
			return f, err
		}
		parent = n.levels
	}
	f.To = ledger.Path{Namespace: append([]string{}, parent...), Name: req.Target(r).Name}
	holder, refusal := c.ledger.Foresee(ctx, r, req, f.To)
	if f.NameTaken = holder.EntityID != ""; !f.NameTaken || holder.DeletionID != "" {
		return f, refusal
	}
	f.Occupant = &Occupant{EntityType: holder.EntityType, EntityID: holder.EntityID, Path: f.To}
	if refusal == nil {
		refusal = c.RefuseProtected(ctx, holder.EntityType, f.To, Dropped)
	}
	if holder.EntityType != NamespaceType {
		t, err := tableByID(reader, holder.EntityID)
		if err != nil {
			return f, err
		}
		f.Occupant.Size = c.measure(ctx, &t)
		return f, refusal
	}
	if refusal == nil {
		refusal = checkEmpty(reader, namespace{id: holder.EntityID, levels: f.To.Levels()})
	}
	if errors.Is(refusal, problem.Conflict) {
		refusal = problem.Conflict.Errorf("namespace %s has been created again: restore what the old one held into the new one", f.To.Dotted())
	}
	return f, refusal
}

// checkEmpty refuses a namespace that holds anything live.
func checkEmpty(r sqldb.Reader, n namespace) error {
	var kind, child string
	_, _, err := sqldb.One(r, func(*struct{}) []any { return []any{&kind, &child} }, `SELECT
		(SELECT kind FROM table_meta WHERE namespace_id = ? AND deletion_id IS NULL LIMIT 1),
		(SELECT namespace_id FROM namespace_meta WHERE parent_id = ? AND deletion_id IS NULL LIMIT 1)`, n.id, n.id)
	if child != "" {
		kind = NamespaceType
	}
	if err == nil && kind != "" {
		err = ErrNotEmpty.Errorf("Namespace %s is not empty: it holds a %s", strings.Join(n.levels, "."), kind)
	}
	return err
}

// Rivals returns the entity types that compete with one for names.
func Rivals(entityType string) []string {
	if both := []string{string(metadata.Table), string(metadata.View)}; slices.Contains(both, entityType) {
		return both
	}
	return []string{entityType}
}

// ExplainAbsence adds to the error for a table or a view that is not there who dropped it, and how
// to get it back. It tells only of a deletion that the caller may see, and returns any other error as it is.
func (c *Catalog) ExplainAbsence(ctx context.Context, kind metadata.Kind, p ledger.Path, absent error) error {
	if !errors.Is(absent, ErrNoTable) && !errors.Is(absent, ErrNoView) {
		return absent
	}
	found, err := c.ledger.Namesakes(ctx, []string{string(kind)}, p, ledger.Deleted)
	if err != nil || len(found) == 0 {
		return absent
	}
	r, earlier := found[0], ""
	if len(found) > 1 {
		earlier = fmt.Sprintf(" (reprieve list shows %s of this name)", ledger.Counted(len(found)-1, "earlier deletion"))
	}
	return fmt.Errorf("%w. It was dropped by %s at %s. To get it back%s: reprieve restore %s", absent, r.DeletedBy, timeparse.Format(r.DeletedAt), earlier, r.ID)
}

// NoteRefusal is [ledger.Ledger.NoteRefusal].
func (c *Catalog) NoteRefusal(ctx context.Context, err error) { c.ledger.NoteRefusal(ctx, err) }
