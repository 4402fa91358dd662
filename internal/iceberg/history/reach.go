package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Removal is a commit that took snapshots or statistics out of a table.
type Removal struct {
	// Version is the table's version after the commit.
	Version int64
	// MetadataFile is the last one that had them. A rewind does not need it, and it may be gone.
	MetadataFile string
	// Removed has the snapshots and statistics files. If Unknown is set it is empty, and only MetadataFile tells.
	Removed metadata.References
	Unknown bool
	// ExpiresAt is when a rewind can no longer reach what was removed, unless the table is held.
	ExpiresAt time.Time
}

// A Reach says what a rewind can still bring back into a table, beyond what its current metadata names.
type Reach struct {
	// Open are the removals that a rewind can undo, and Ended those that it cannot, each oldest first.
	Open, Ended []Removal
	// Closable is the version up to which every window has ended. See [Log.CloseWindow].
	Closable int64
	// Forgotten is the version up to which removals may be missing from Ended, since the history is trimmed or began later.
	Forgotten int64
	// ShrinksAt is when Open next loses an element. It is zero if it is empty, or the table is held.
	ShrinksAt time.Time
	Held      bool
}

// Reach returns a table's reach, as far as its history has not been trimmed.
func (l *Log) Reach(r sqldb.Reader, tableID string) (reach Reach, err error) {
	last, found, err := latest(r, tableID)
	if err != nil || !found {
		return reach, err
	}
	if reach.Held, err = l.held(r, last); err != nil {
		return reach, err
	}
	const lastCommit = "SELECT MAX(entity_version) FROM catalog_change WHERE entity_id = ? AND metadata_location IS NOT NULL AND "
	closed, err := sqldb.Value[int64](r, lastCommit+"expires_at IS NULL", tableID)
	if reach.Closable = closed; err == nil && !reach.Held {
		var firstOpen, ended int64
		now := l.ledger.Now()
		firstOpen, err = sqldb.Value[int64](r, "SELECT MIN(entity_version) FROM catalog_change WHERE entity_id = ? AND entity_version >= ? AND expires_at > ? AND"+carries, tableID, closed, now)
		if err == nil {
			ended, err = sqldb.Value[int64](r, lastCommit+"expires_at <= ? AND entity_version <= ?", tableID, now, cmp.Or(firstOpen, math.MaxInt32))
		}
		reach.Closable = max(closed, ended)
	}
	if err != nil {
		return reach, err
	}
	oldest, _, err := sqldb.One(r, (*Change).fields, "SELECT "+changeColumns+fromChanges+" WHERE c.entity_id = ? ORDER BY c.entity_id, c.change_id LIMIT 1", tableID)
	if err != nil {
		return reach, err
	}
	if oldest.ExpiresAt.IsZero() && oldest.Version > 1 { // A trim closes the window of the first change that it leaves.
		reach.Forgotten = oldest.Version
	}
	changes, err := sqldb.All(r, (*Change).undoFields, selectUndoable+" WHERE c.entity_id = ? AND c.removes = 1", tableID)
	if err != nil {
		return reach, err
	}
	slices.SortFunc(changes, inOrder)
	for _, c := range changes {
		u, kept, err := c.Undo()
		removal := Removal{Version: c.Version, MetadataFile: c.Prior.MetadataFile, Unknown: !kept, ExpiresAt: c.ExpiresAt}
		if err == nil {
			removal.Removed, err = u.Removed()
		}
		if err != nil {
			return reach, fmt.Errorf("reading change %s: %w", c.ID, err)
		}
		if c.Version <= reach.Closable {
			reach.Ended = append(reach.Ended, removal)
		} else {
			reach.Open = append(reach.Open, removal)
		}
	}
	if len(reach.Open) > 0 && !reach.Held {
		reach.ShrinksAt, err = sqldb.Value[time.Time](r,
			"SELECT MAX(expires_at) FROM catalog_change WHERE entity_id = ? AND entity_version >= ? AND entity_version <= ? AND"+carries, tableID, closed, reach.Open[0].Version)
	}
	return reach, err
}

// CloseWindow ends for good the windows of the commits that led up to a version
// of a table, so that no rewind goes back past that version, even under a later hold.
//
// A rewind that is under way either fails, or has committed before tx does. So
// whoever destroys files closes the window first, and only then reads what the
// table names, and its [Reach].
func (l *Log) CloseWindow(tx *sqldb.Tx, tableID string, version int64) error {
	l.ledger.LockHolds(tx)
	last, found, err := latest(tx, tableID)
	if err != nil || !found {
		return err
	}
	if held, err := l.held(tx, last); err != nil {
		return err
	} else if held {
		return ledger.ErrHeld.Errorf("%s is under a hold, which keeps its window open", last.Dotted())
	}
	tx.Exec("UPDATE catalog_change SET expires_at = NULL WHERE entity_id = ? AND entity_version <= ? AND metadata_location IS NOT NULL AND expires_at IS NOT NULL",
		tableID, version)
	l.ledger.Changed(tx)
	return nil
}

// KeepOpen fails tx with otherwise if the window of a commit has been closed,
// and keeps it from being closed until tx ends. Windows close oldest first, so a
// rewind asks only about the oldest commit that it undoes.
func KeepOpen(tx *sqldb.Tx, changeID string, otherwise error) {
	tx.ExecOne(otherwise, "UPDATE catalog_change SET expires_at = expires_at WHERE change_id = ? AND expires_at IS NOT NULL", changeID)
}
