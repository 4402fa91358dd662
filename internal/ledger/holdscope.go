package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// ErrHeld is the kind of error for what a hold forbids.
var ErrHeld = problem.Conflict.Narrow("held")

// A Hold keeps a deletion or a namespace, and all that is inside it, from being destroyed (G5).
type Hold struct {
	// ID is set for a hold on a namespace, and DeletionID for one on a deletion.
	ID         ID `json:"hold_id,omitempty"`
	DeletionID ID `json:"deletion_id,omitempty"`
	// EntityType is that of the namespace, or of the deletion.
	EntityType string `json:"entity_type"`
	// Namespace is the one that is held, or else that of the deleted entity, whose name is Name.
	Namespace []string `json:"namespace"`
	Name      string   `json:"name,omitempty"`
	Reason    string   `json:"reason"`
	// PlacedAt and PlacedBy may be unset for a hold on a deletion, whose events have them.
	PlacedAt time.Time `json:"placed_at,omitzero"`
	PlacedBy string    `json:"placed_by,omitempty"`
}

// String says which hold it is, and why it was placed.
func (h *Hold) String() string {
	if h.DeletionID != "" {
		return fmt.Sprintf("the hold on deletion %s (%s)", h.DeletionID, h.Reason)
	}
	return fmt.Sprintf("the hold on %s %s (%s)", h.EntityType, strings.Join(h.Namespace, "."), h.Reason)
}

func (r *Record) ownHold() *Hold {
	return &Hold{DeletionID: r.ID, EntityType: r.EntityType, Namespace: r.Namespace, Name: r.Name, Reason: string(r.HoldReason)}
}

// HoldOn returns a hold that covers a deletion, or nil: its own, one on a deletion
// that encloses it, or one on a namespace. The last two also cover what a finished purge has kept.
func (l *Ledger) HoldOn(r sqldb.Reader, record Record) (*Hold, error) {
	if record.Held() {
		return record.ownHold(), nil
	}
	return l.holdAbove(r, &record)
}

// HoldAt returns a hold on a namespace that covers the live entity at a path, or nil.
func (l *Ledger) HoldAt(r sqldb.Reader, entityType string, p Path) (*Hold, error) {
	holds, err := l.readHolds(r)
	if err != nil {
		return nil, err
	}
	return first(holds.at(l.namespaceType(entityType), l.namespaceOf(entityType, p))), nil
}

// LockHolds keeps every hold as it is until tx ends. A transaction that decides to
// destroy something takes this lock before any other, and then asks for the hold on it.
// So a hold that has been acknowledged is seen, and one that comes later sees the decision.
func (l *Ledger) LockHolds(tx *sqldb.Tx) { l.lockHolds(tx, sqldb.Shared) }

func (l *Ledger) lockHolds(tx *sqldb.Tx, mode sqldb.LockMode) {
	if len(l.marks) > 0 || len(l.containerTypes()) > 0 { // else a hold covers one record, whose revision decides
		tx.Lock(mode, "SELECT revision FROM hold_state WHERE singleton = ?", "holds")
	}
}

// reviseHolds follows each write that changes a hold, so that every replica reads them again.
func (l *Ledger) reviseHolds(tx *sqldb.Tx) {
	tx.Exec("UPDATE hold_state SET revision = ?", l.NewEntityID())
}

// MayMove refuses to take a live entity out of a namespace that is held. Call it before tx takes any lock.
func (l *Ledger) MayMove(tx *sqldb.Tx, entityType string, from, to Path) error {
	if slices.Equal(l.namespaceOf(entityType, from), l.namespaceOf(entityType, to)) {
		return nil
	}
	l.LockHolds(tx)
	holds, err := l.readHolds(tx)
	if err != nil {
		return err
	}
	return l.staysUnder(holds.at(l.namespaceType(entityType), l.namespaceOf(entityType, from)), entityType, from, to)
}

// staysUnder refuses a move to a path that one of the holds does not cover.
func (l *Ledger) staysUnder(holds []*Hold, entityType string, from, to Path) error {
	for _, h := range holds {
		if h.DeletionID != "" || !within(l.namespaceOf(entityType, to), h.Namespace) {
			return ErrHeld.Errorf("%s %s is under %s, and cannot be moved out of it until an admin ends that hold", entityType, from.Dotted(), h)
		}
	}
	return nil
}

func within(levels, outer []string) bool {
	return len(levels) >= len(outer) && slices.Equal(levels[:len(outer)], outer)
}

func first(holds []*Hold) *Hold {
	if len(holds) == 0 {
		return nil
	}
	return holds[0]
}

// A holdSet is the holds that can cover more than one deletion, as of one revision. It never changes.
type holdSet struct {
	revision   string
	namespaces map[string]*Hold    // by namespaceKey
	accounts   map[string][]Record // the held deletions of containers, by account
	// wholeAccounts are the holds on accounts, and on their deletions.
	wholeAccounts []*Hold
	// inTree says that some namespace of a [Tree], or its deletion, is held.
	inTree bool
}

func namespaceKey(entityType string, levels []string) string {
	return hash(append([]string{entityType}, levels...)...)
}

// readHolds costs one small query, unless a hold has changed since the last call.
func (l *Ledger) readHolds(r sqldb.Reader) (*holdSet, error) {
	containers := l.containerTypes()
	if len(containers) == 0 {
		return &holdSet{}, nil
	}
	revision, err := sqldb.Value[string](r, "SELECT revision FROM hold_state")
	if known := l.holds.Load(); err != nil || known != nil && known.revision == revision {
		return known, err
	}
	set := &holdSet{revision: revision, namespaces: map[string]*Hold{}, accounts: map[string][]Record{}}
	namespaces, err := namespaceHolds(r)
	if err != nil {
		return nil, err
	}
	for _, h := range namespaces {
		set.namespaces[namespaceKey(h.EntityType, h.Namespace)] = &h
		set.inTree = set.inTree || h.EntityType == l.treeType
		if h.EntityType == l.accounts.Type {
			set.wholeAccounts = append(set.wholeAccounts, &h)
		}
	}
	w := Filter{EntityTypes: containers, Held: true}.where()
	records, err := sqldb.All(r, (*Record).fields, selectRecords+w.String(), w.args...)
	if err != nil {
		return nil, err
	}
	for _, held := range records {
		if held.EntityType == l.treeType {
			set.inTree = true
		} else {
			set.accounts[held.Namespace[0]] = append(set.accounts[held.Namespace[0]], held)
		}
		if held.EntityType == l.accounts.Type {
			set.wholeAccounts = append(set.wholeAccounts, held.ownHold())
		}
	}
	l.holds.Store(set)
	return set, nil
}

// at returns the holds on a namespace and on those above it, outermost first.
func (s *holdSet) at(namespaceType string, levels []string) (holds []*Hold) {
	for depth := 0; depth < len(levels) && len(s.namespaces) > 0; depth++ {
		if h := s.namespaces[namespaceKey(namespaceType, levels[:depth+1])]; h != nil {
			holds = append(holds, h)
		}
	}
	return holds
}

// A coverage finds the holds above any number of deletions, and reads each parent once.
type coverage struct {
	*holdSet
	ledger  *Ledger
	reader  sqldb.Reader
	parents map[Optional][]*Hold
}

func (l *Ledger) coverage(r sqldb.Reader) (coverage, error) {
	holds, err := l.readHolds(r)
	return coverage{holds, l, r, map[Optional][]*Hold{}}, err
}

func (l *Ledger) holdAbove(r sqldb.Reader, record *Record) (*Hold, error) {
	c, err := l.coverage(r)
	if err != nil {
		return nil, err
	}
	holds, err := c.above(record)
	return first(holds), err
}

// above returns the holds that cover a deletion, apart from its own. One may come twice.
func (c coverage) above(r *Record) ([]*Hold, error) {
	l := c.ledger
	holds := c.at(l.namespaceType(r.EntityType), l.namespaceOf(r.EntityType, r.Path))
	if l.accounts.has(r.EntityType) && len(r.Namespace) > 0 {
		for _, outer := range c.accounts[r.Namespace[0]] {
			if outer.ID != r.ID && l.accounts.Encloses(outer, *r) {
				holds = append(holds, outer.ownHold())
			}
		}
	}
	if len(c.wholeAccounts) > 0 && l.accounts.ownerless(r) {
		holds = append(holds, c.wholeAccounts...)
	}
	inherited, err := c.onParent(r.ParentID)
	return append(holds, inherited...), err
}

// onParent goes by ids and not by names, since a namespace can be restored under another.
func (c coverage) onParent(id Optional) (holds []*Hold, err error) {
	if known, read := c.parents[id]; read || id == "" || !c.inTree {
		return known, nil
	}
	generations, err := Generations(c.reader, c.ledger.treeType, string(id))
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(generations, func(r Record) bool { return r.State != Restored }); i >= 0 {
		parent := &generations[i]
		if holds, err = c.above(parent); parent.Held() {
			holds = append(holds, parent.ownHold())
		}
	} else if len(generations) > 0 && generations[0].Restoration != nil {
		holds = c.at(c.ledger.treeType, generations[0].Restoration.Levels())
	}
	c.parents[id] = holds
	return holds, err
}
