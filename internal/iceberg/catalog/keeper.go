package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A standing says what has become of a table, and so whether it keeps the files that it names.
type standing struct {
	name   string
	claims []claim
	// metadataFile is the table's current one, or its last.
	metadataFile string
	// dropped is the deletion that took the table, and latest that or the last one to follow it.
	// Both are zero while the table is live.
	dropped, latest ledger.Record
	details         details
	// succeeded says that the table lived on under another row, which has been purged with its files.
	succeeded bool
}

func (s *standing) state() claimState {
	if len(s.claims) == 0 {
		return claimPurged
	}
	return s.claims[0].state
}

func (c *Catalog) standingOf(r sqldb.Reader, tableID string) (s standing, err error) {
	if s.claims, err = c.claimsOf(r, tableID); err != nil || s.state() == claimPurged {
		return s, err
	}
	if t, err := tableByID(r, tableID); err == nil {
		s.name, s.metadataFile = t.path.Dotted(), t.MetadataFile
	} else if !errors.Is(err, sqldb.ErrStale) {
		return s, err
	}
	for _, kind := range []metadata.Kind{metadata.Table, metadata.View} {
		newestFirst, err := ledger.Generations(r, string(kind), tableID)
		if err != nil {
			return s, err
		}
		if len(newestFirst) == 0 || newestFirst[0].State == ledger.Restored {
			continue
		}
		s.latest = newestFirst[0]
		s.dropped = newestFirst[slices.IndexFunc(newestFirst, func(d ledger.Record) bool { return d.Follows == "" })]
		if s.details, err = detailsOf(s.dropped); err != nil {
			return s, err
		}
		s.name, s.metadataFile = s.dropped.Dotted(), s.details.MetadataFile
		s.succeeded, err = sqldb.Value[bool](r, "SELECT COUNT(*) FROM succeeded_deletion WHERE deletion_id = ?", s.dropped.ID)
		return s, err
	}
	return s, nil
}

// keepers decides, for one purge, which other tables keep files from it (G8: shared data survives).
type keepers struct {
	*Catalog
	tableID string
	details details

	known map[string]*standing
	// met are the tables that have kept something, or could have.
	met map[string]bool
}

func (c *Catalog) newKeepers(tableID string) *keepers {
	return &keepers{Catalog: c, tableID: tableID, known: map[string]*standing{}, met: map[string]bool{}}
}

func (k *keepers) standing(r sqldb.Reader, tableID string) (*standing, error) {
	if k.known[tableID] == nil {
		s, err := k.standingOf(r, tableID)
		if err != nil {
			return nil, err
		}
		k.known[tableID] = &s
	}
	return k.known[tableID], nil
}

// precedes reports whether another table is an earlier life of the one being purged: it was
// overwritten by it, or it had left when an admin adopted this one.
func (k *keepers) precedes(s *standing) bool {
	return s.dropped.ID != "" && (s.details.SupersededBy == k.tableID ||
		s.details.UUID != "" && s.details.UUID == k.details.UUID && k.details.AdoptedAt.After(s.dropped.DeletedAt))
}

// keeper describes the table that has a say in the fate of l, or returns "" if it has none.
func (k *keepers) keeper(r sqldb.Reader, tableID string, l storage.Location) (who string, err error) {
	s, err := k.standing(r, tableID)
	switch {
	case err != nil:
		return "", err
	case s.state() == claimUsed && s.dropped.ID == "":
		who = s.name
	case s.state() == claimUsed:
		who = fmt.Sprintf("%s (deletion %s)", s.name, s.dropped.ID)
	case s.state() != claimKept && s.state() != claimUnregistered, s.succeeded, k.precedes(s):
		return "", nil
	case s.state() == claimUnregistered:
		who = fmt.Sprintf("%s (unregistered by deletion %s, so it may be another catalog's)", s.name, s.dropped.ID)
	// Its own files stay for good, but whoever purged it had no more use for those that it borrowed.
	case s.details.GCDisabled && s.latest.PurgeData && !slices.ContainsFunc(s.claims, func(cl claim) bool { return cl.Location.Contains(l) }):
		return "", nil
	default:
		who = fmt.Sprintf("%s (dropped by deletion %s, which kept its files)", s.name, s.dropped.ID)
	}
	k.met[tableID] = true
	return who, nil
}

// namedByOthers is [tablefiles.Scope.NamedByOthers].
func (k *keepers) namedByOthers(ctx context.Context, files []storage.Location) (map[storage.Location]string, error) {
	r := k.db.Read(ctx)
	namers, err := k.index.Namers(r, files, k.tableID)
	reasons := map[storage.Location]string{}
	for l, tables := range namers {
		for _, id := range tables {
			who, err := k.keeper(r, id, l)
			switch {
			case err != nil:
				return nil, err
			case who == "":
				continue
			case k.known[id].state() == claimUsed:
				reasons[l] = "another live or restorable table names them: " + who
			default:
				reasons[l] = "a table that has left the catalog names them: " + who
			}
			break // When this one has gone, the purge asks again.
		}
	}
	return reasons, err
}

// waitFor records the keepers on whose end the purge of r goes on.
func (k *keepers) waitFor(tx *sqldb.Tx, r ledger.Record) {
	tx.Exec("DELETE FROM kept_for WHERE table_id = ?", k.tableID)
	for _, id := range slices.Sorted(maps.Keys(k.met)) {
		tx.Exec("INSERT INTO kept_for (keeper_id, table_id, deletion_id) VALUES (?, ?, ?)", id, k.tableID, r.ID)
	}
}

// wakeWaiting has the purges that kept files for a table look at them again.
func (c *Catalog) wakeWaiting(tx *sqldb.Tx, keeperID string) {
	waiting, _ := sqldb.Values[ledger.ID](tx, "SELECT deletion_id FROM kept_for WHERE keeper_id = ? ORDER BY table_id", keeperID) // A failure fails tx.
	for _, id := range waiting {
		c.ledger.RecheckKept(tx, id, 0)
	}
}

// succeed ends the say of a purged table's earlier lives.
func (k *keepers) succeed(tx *sqldb.Tx) {
	for _, id := range slices.Sorted(maps.Keys(k.known)) {
		if s := k.known[id]; k.precedes(s) && !s.succeeded {
			tx.Exec("DELETE FROM succeeded_deletion WHERE deletion_id = ?", s.dropped.ID)
			tx.ExecOne(sqldb.ErrStale, "INSERT INTO succeeded_deletion (deletion_id) VALUES (?)", s.dropped.ID)
			k.ledger.RecheckKept(tx, s.latest.ID, 0)
			k.wakeWaiting(tx, id)
		}
	}
}

// unreadableTables lists the tables whose files are not all known.
func (c *Catalog) unreadableTables(ctx context.Context) (all []ledger.Finding, err error) {
	r := c.db.Read(ctx)
	unreadable, err := c.index.Unreadables(r)
	for _, u := range unreadable {
		s, err := c.standingOf(r, u.TableID)
		if err != nil {
			return nil, err
		} else if s.state() == claimPurged || s.succeeded {
			continue
		}
		all = append(all, ledger.Finding{Problem: u.Cause + "; until it can be read, no purge removes a file from this table's locations", Subject: s.name})
	}
	return all, err
}
