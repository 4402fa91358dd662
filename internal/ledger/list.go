package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A Filter picks deletions. Zero fields pick all.
type Filter struct {
	States      []State
	EntityTypes []string
	// Namespace, written with dots, picks the namespace itself and all that is in it or nested in it.
	Namespace string
	Name      string
	// Typed says that a person gave those two, who may have added spaces or quotes, or capitals to an account.
	Typed bool
	// Search is words, in any case and order. Each is part of the dotted path or the summary, with * for any text, or the start of the id.
	Search string
	// Exclude leaves out the names and full names that match any of these patterns, in any case.
	Exclude []string
	IDs     []ID
	// DueBy picks only deletions whose deadline is no later.
	DueBy     time.Time
	DeletedBy string
	ParentID  string
	EntityID  string
	// Since and Until bound the time of deletion, and both are included.
	Since, Until time.Time
	// Held picks only deletions with a hold of their own, and Failed only those whose purge or step waits for a retry.
	Held, Failed bool
	Page

	// These are for the searches that the ledger itself makes. in is the very namespace.
	nameLike, namespaceLike, actorLike, idStart string
	in                                          []string
}

func (f Filter) where() (w where) {
	among(&w, "state", f.States)
	among(&w, "entity_type", f.EntityTypes)
	w.addIf(f.DeletedBy, "deleted_by = ?")
	w.addIf(f.EntityID, "entity_id = ?")
	w.addIf(f.ParentID, "parent_id = ?")
	w.between("deletion_id", f.Since, f.Until)
	if f.Name != "" {
		w.add("name_hash = ?", hash(f.Name))
	}
	if f.Namespace != "" {
		w.inNamespace([]string{f.Namespace}, false)
	}
	among(&w, "deletion_id", f.IDs)
	if !f.DueBy.IsZero() {
		w.add("retention_expires_at <= ?", f.DueBy)
	}
	f.narrow(&w)
	if f.Held {
		w.add("state = ? AND hold_reason IS NOT NULL", Deleted)
	}
	if f.Failed {
		w.add(active+" AND cleanup_status = ?", CleanupFailed)
	}
	return w
}

// List returns a page of deletions, newest first, and the token of the next page.
func (l *Ledger) List(ctx context.Context, f Filter) (records []Record, next string, err error) {
	w, err := l.where(ctx, f)
	if err != nil {
		return nil, "", err
	}
	db := l.db.Read(ctx)
	records, err = l.withHolds(db, func() (found []Record, err error) {
		found, next, err = page(db, f.Page, w, "deletion_id < ?", (*Record).fields, func(r Record) string { return string(r.ID) },
			selectRecords+"%s ORDER BY deletion_id DESC")
		return found, err
	})
	for i := range records {
		l.censorRecord(ctx, &records[i])
	}
	return records, next, err
}

// Count returns how many deletions f picks, on all pages.
func (l *Ledger) Count(ctx context.Context, f Filter) (int64, error) {
	w, err := l.where(ctx, f)
	if err != nil {
		return 0, err
	}
	return sqldb.Value[int64](l.db.Read(ctx), "SELECT COUNT(*) FROM entity_deletion"+w.String(), w.args...)
}

// All yields every deletion that f picks, newest first, or else one error.
func (l *Ledger) All(ctx context.Context, f Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for f.Size = MaxPageSize; ; {
			records, next, err := l.List(ctx, f)
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, r := range records {
				if !yield(r, nil) {
					return
				}
			}
			if f.Token = next; next == "" {
				return
			}
		}
	}
}

// Resolve returns the id that a person typed, if they may read that deletion. A name is never
// taken for one (G2), since it may have several generations: the error lists those that they may read.
func (l *Ledger) Resolve(ctx context.Context, typed string) (ID, error) {
	if id, ok := ParseID(typed); ok {
		return id, l.allowID(ctx, access.Read, id)
	}
	typed = strings.TrimSpace(typed)
	filters := []Filter{{Name: typed}}
	for i, c := range typed {
		if c == '.' && len(filters) < 8 {
			filters = append(filters, Filter{Namespace: typed[:i], Name: typed[i+1:]})
		}
	}
	if start := strings.ToLower(typed); idStart.MatchString(start) {
		filters = append(filters, Filter{idStart: start})
	}
	var matches []string
	for _, f := range filters {
		if f.Name+f.idStart == "" {
			continue
		}
		f.Size, f.Typed = 10, true
		records, _, err := l.List(ctx, f)
		if err != nil {
			return "", err
		}
		for _, r := range records {
			matches = append(matches, fmt.Sprintf("%s (%s %s, %s, deleted %s by %s)",
				r.ID, r.EntityType, r.Dotted(), r.State, timeparse.Format(r.DeletedAt), r.DeletedBy))
		}
	}
	if len(matches) == 0 {
		return "", ErrNoDeletion.Errorf("there is no deletion %.300q, and none has that name: list the deletions to find its id", typed)
	}
	if strings.HasPrefix(matches[0], strings.ToLower(typed)) && idStart.MatchString(strings.ToLower(typed)) {
		return "", problem.Invalid.Errorf("%q is only the start of an id; use one of these:\n  %s", typed, strings.Join(matches, "\n  "))
	}
	return "", problem.Invalid.Errorf("%q is a name, not a deletion id; use one of these:\n  %s", typed, strings.Join(matches, "\n  "))
}

// The sizes of a page.
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// A Page is part of a list. Token is empty for the first, and Size 0 for the default.
type Page struct {
	Token string
	Size  int
}

func page[T any](r sqldb.Reader, p Page, w where, after string, fields func(*T) []any, key func(T) string, query string) ([]T, string, error) {
	size := min(p.Size, MaxPageSize)
	if size <= 0 {
		size = DefaultPageSize
	}
	if p.Token != "" {
		last, ok := ParseID(p.Token)
		if !ok {
			return nil, "", problem.Invalid.Errorf("%.100q is not a page token", p.Token)
		}
		w.add(after, last)
	}
	all, err := sqldb.All(r, fields, fmt.Sprintf(query+" LIMIT %d", w.String(), size+1), w.args...)
	if len(all) <= size {
		return all, "", err
	}
	return all[:size], key(all[size-1]), nil
}

// where builds a WHERE clause.
type where struct {
	terms []string
	args  []any
}

func (w *where) add(term string, args ...any) {
	w.terms, w.args = append(w.terms, term), append(w.args, args...)
}

func (w *where) addIf(value, term string) {
	if value != "" {
		w.add(term, storable(value))
	}
}

// inNamespace picks the deletions of a namespace and of all that is in it. Unless
// exact, it takes a dot within a level and one between levels for the same.
func (w *where) inNamespace(levels []string, exact bool) {
	dotted := strings.Join(levels, ".")
	w.add("root_hash = ? AND lineage LIKE ?", rootHash(dotted), "%"+lineageEntry(dotted)+"%")
	if !exact {
		return
	}
	last := len(levels) - 1
	own, _ := json.Marshal(levels) // strings always marshal
	parent, _ := json.Marshal(levels[:last])
	w.add("(namespace LIKE ? ESCAPE '!' OR namespace = ? AND name_hash = ?)",
		likeLiteral(strings.TrimSuffix(string(own), "]"))+"%", string(parent), hash(levels[last]))
}

var likeLiteral = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_").Replace

// between bounds a column of ids by their times.
func (w *where) between(column string, since, until time.Time) {
	if !since.IsZero() {
		w.add(column+" >= ?", firstIDAt(since))
	}
	if !until.IsZero() {
		w.add(column+" < ?", firstIDAt(until.Add(time.Microsecond)))
	}
}

func among[T ~string](w *where, column string, values []T) {
	if len(values) == 0 {
		return
	}
	var args []any
	for _, v := range values {
		args = append(args, storable(string(v)))
	}
	w.add(column+" IN ("+sqldb.Params(len(args))+")", args...)
}

func (w *where) String() string {
	if len(w.terms) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(w.terms, " AND ")
}
