package history

import (
	"context"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// RewindWindow is the least time for which a rewind can itself be undone, whatever the retention.
const RewindWindow = 24 * time.Hour

// Terms are what the catalog knows of a subject beyond its place.
type Terms struct {
	// Window is for how long the change can be undone.
	Window time.Duration
	// Tags returns the subject's tags, and is nil for a namespace. It is called only if a subscriber needs them.
	Tags func() ([]string, error)
}

// rewindTime bounds a rewind's transaction. To swap 1,000 tables back takes tens of
// thousands of statements, for which a busy MySQL or H2 needs more than the usual limit.
const rewindTime = 10 * time.Minute

type rewindKey struct{}

// Rewinding returns a context whose changes are recorded as part of a rewind to a time.
func Rewinding(ctx context.Context, to time.Time) context.Context {
	return context.WithValue(sqldb.WithTimeLimit(ctx, rewindTime), rewindKey{}, to)
}

// Record writes changes in the transaction that makes them. Unless a subscriber
// asks for tags it reads nothing, and so costs no round trip.
func (l *Log) Record(tx *sqldb.Tx, s Subject, terms Terms, accounts ...Account) error {
	for _, a := range accounts {
		if err := l.record(tx, s, terms, a); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) record(tx *sqldb.Tx, s Subject, terms Terms, a Account) error {
	series, by := sqldb.Local(tx, l.ledger.NewSeries), ledger.CallerOf(tx.Context())
	if to, ok := tx.Context().Value(rewindKey{}).(time.Time); ok {
		a, terms.Window = a.rewinding(to), max(terms.Window, RewindWindow)
	}
	s.Namespace = append([]string{}, s.Namespace...)
	c := Change{ID: series.Next(), At: series.At, Actor: by.Actor, RequestID: by.RequestID, Subject: s, Account: a, ExpiresAt: series.At.Add(terms.Window)}
	var key string
	if a.Moves() {
		key = nameKey(s.EntityType, s.Path)
	}
	levels := home(s.EntityType, s.Path)
	tx.Exec(insertChange, c.ID, s.EntityType, s.EntityID, s.Version, c.At, c.ExpiresAt, c.Actor, c.RequestID,
		a.Operation, storable(a.Summary), a.Destructive, a.RowsBefore, a.RowsAfter, sqldb.AsJSON(&s.Namespace), s.Name,
		sqldb.Null(a.MetadataFile), sqldb.Null(a.DeletionID), sqldb.AsJSON(&a.Prior), sqldb.Null(a.undo), a.removes,
		sqldb.Null(key), rootHash(levels), lineage(levels))
	if a.ExpiredBytes > 0 {
		tx.Exec("UPDATE catalog_change SET expired_bytes = ? WHERE change_id = ?", a.ExpiredBytes, c.ID)
	}
	if from := a.Prior.Path; from != nil {
		levels := home(s.EntityType, *from)
		tx.Exec("INSERT INTO catalog_move (change_id, entity_id, namespace, name, name_key, root_hash, lineage) VALUES (?, ?,  ?, ?, ?, ?, ?)",
			c.ID, s.EntityID, sqldb.AsJSON(new(append([]string{}, from.Namespace...))), from.Name, nameKey(s.EntityType, *from), rootHash(levels), lineage(levels))
	}
	if l.Observe != nil {
		tx.After(func() { l.Observe(string(a.Operation), a.Destructive) })
	}
	return l.announce(tx, c, terms)
}

var insertChange = "INSERT INTO catalog_change (" + strings.ReplaceAll(changeColumns, "c.", "") +
	", prior_metadata, removes, name_key, root_hash, lineage) VALUES (" + sqldb.Params(strings.Count(changeColumns, ",")+6) + ")"

// DropUndo removes what was kept to undo the changes of an entity that has been
// purged: its schemas, snapshots, properties and SQL. Who did what stays.
func (l *Log) DropUndo(tx *sqldb.Tx, entityID string) {
	tx.Exec("UPDATE catalog_change SET prior_metadata = NULL, expired_bytes = NULL WHERE entity_id = ? AND prior_metadata IS NOT NULL", entityID)
}

// storable returns s in a form that every engine stores.
func storable(s string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}

// nameKey is the same for a table and a view, which share their names.
func nameKey(entityType string, p ledger.Path) string {
	if entityType != NamespaceType {
		entityType = ""
	}
	return ledger.NameKey(entityType, p)
}

// home returns the namespace that an entity is in, or is.
func home(entityType string, p ledger.Path) []string {
	if entityType == NamespaceType {
		return p.Levels()
	}
	return p.Namespace
}

func levelsHash(levels []string) string { return ledger.NameKey("", ledger.Path{Namespace: levels}) }

func rootHash(levels []string) string { return levelsHash(levels[:1]) }

// lineage lists a namespace and all that enclose it, for LIKE.
func lineage(levels []string) string {
	hashes := make([]string, len(levels))
	for i := range levels {
		hashes[i] = levelsHash(levels[:i+1])
	}
	return strings.Join(hashes, " ")
}
