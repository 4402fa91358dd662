package ledger

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// An admin of a namespace does there what a catalog admin does, but undoes nothing
// that a catalog admin has ordered. The audit trail says which of the two gave an order.

// CatalogAdmin reports whether the caller is an admin of everything, and not only by grants.
func (l *Ledger) CatalogAdmin(ctx context.Context) bool {
	return l.Caller(ctx).May(access.Manage, access.Catalog)
}

// delegated is the audit trail's column of that name, for the caller's events.
func (l *Ledger) delegated(ctx context.Context) sql.NullInt64 {
	return sql.NullInt64{Int64: 1, Valid: !l.CatalogAdmin(ctx)}
}

// heldByCatalogAdmin reports who placed a hold that is in force, given its id or that of its deletion.
func heldByCatalogAdmin(r sqldb.Reader, id ID) (bool, error) {
	delegated, err := sqldb.Value[bool](r, "SELECT delegated FROM entity_deletion_audit WHERE deletion_id = ? AND event_type IN (?, ?) ORDER BY revision DESC LIMIT 1",
		id, EventHeld, EventNamespaceHeld)
	return !delegated, err
}

// mayEndHold refuses to let an admin of a namespace end a catalog admin's hold.
func (l *Ledger) mayEndHold(r sqldb.Reader, id ID, h *Hold) error {
	if l.CatalogAdmin(r.Context()) {
		return nil
	}
	theirs, err := heldByCatalogAdmin(r, id)
	if err == nil && theirs {
		err = problem.Forbidden.Errorf("%s was placed by a catalog admin, and only a catalog admin can end or change it", h)
	}
	return err
}

// placesHold reports whether a request for a hold changes h, which has no reason unless it is in force.
// A catalog admin's always makes it theirs, or they would trust a hold that others can end.
func (l *Ledger) placesHold(r sqldb.Reader, id ID, h *Hold, reason string) (bool, error) {
	if h.Reason == "" {
		return true, nil
	}
	if h.Reason != reason {
		return true, l.mayEndHold(r, id, h)
	}
	theirs, err := heldByCatalogAdmin(r, id)
	return !theirs && l.CatalogAdmin(r.Context()), err
}

// Delegable is [Data] that has a say in what an admin of a namespace may purge.
type Delegable interface {
	// Delegate returns the retention of an earlier name that only a catalog admin may
	// cut short, or refuses an order for its data that only a catalog admin may give.
	Delegate(sqldb.Reader, Record) (inherited time.Duration, err error)
}

// RuledRetention returns the retention of an entity if a rule sets it, and 0 if it is the server's default.
func (l *Ledger) RuledRetention(p *policy.Policy, entityType string, at Path) time.Duration {
	terms, rules := p.Explain(l.PolicyEntity(entityType, at))
	if _, ruled := rules["retention"]; !ruled {
		return 0
	}
	return time.Duration(terms.Retention)
}

// mayPurgeNow refuses to let an admin of a namespace cut short a retention that a
// catalog admin has set, by a rule or by an extension.
func (l *Ledger) mayPurgeNow(db sqldb.Reader, t *Type, r Record, req PurgeRequest) (err error) {
	if l.CatalogAdmin(db.Context()) {
		return nil
	}
	if err := refuseKeptByCatalogAdmin(db, r); err != nil {
		return err
	}
	req.applyTo(t, &r)
	var inherited time.Duration
	if d, ok := t.Data.(Delegable); ok {
		if inherited, err = d.Delegate(db, r); err != nil {
			return err
		}
	}
	now := l.now()
	if r.State != Deleted || !now.Before(r.RetentionExpiresAt) {
		return nil
	}
	p, err := l.Policy(db)
	if err != nil {
		return err
	}
	until, err := ExtendedUntil(db, r.EntityType, r.EntityID)
	why := "a catalog admin's extension"
	if byRule := l.RuledRetention(p, r.EntityType, r.Path); byRule > 0 && r.DeletedAt.Add(byRule).After(until) {
		until, why = r.DeletedAt.Add(byRule), "a catalog admin's retention rule"
	}
	if inherited > 0 && r.DeletedAt.Add(inherited).After(until) {
		until, why = r.DeletedAt.Add(inherited), "the retention of an earlier name"
	}
	if err == nil && now.Before(until) {
		until = slices.MinFunc([]time.Time{until, r.RetentionExpiresAt}, time.Time.Compare)
		err = problem.Forbidden.Errorf("%s keeps deletion %s until %s, and only a catalog admin can purge it sooner", why, r.ID, until.Format(time.RFC3339))
	}
	return err
}

// ExtendedUntil returns the latest deadline of an entity's deletions that a catalog admin has extended, or zero.
// Those that were restored count too, or a restore would shed the extension.
func ExtendedUntil(db sqldb.Reader, entityType, entityID string) (time.Time, error) {
	return sqldb.Value[time.Time](db, `SELECT MAX(d.retention_expires_at) FROM entity_deletion d JOIN entity_deletion_audit a ON a.deletion_id = d.deletion_id
		WHERE d.entity_id = ? AND d.entity_type = ? AND a.event_type = ? AND a.delegated IS NULL`, entityID, entityType, EventExtended)
}

// refuseKeptByCatalogAdmin refuses a deletion that a catalog admin purged with the order to keep its data.
func refuseKeptByCatalogAdmin(db sqldb.Reader, r Record) error {
	if r.State != Purged || !r.DataOrdered || r.PurgeData {
		return nil
	}
	theirs, err := sqldb.Value[bool](db, "SELECT COUNT(*) FROM entity_deletion_audit WHERE deletion_id = ? AND event_type = ? AND delegated IS NULL", r.ID, EventPurgeStarted)
	if err == nil && theirs {
		err = problem.Forbidden.Errorf("a catalog admin said to keep the files of deletion %s, and only a catalog admin can purge them", r.ID)
	}
	return err
}

// allowOn is [Ledger.Allow] for a deletion. It tells a caller who may not read the deletion nothing of it.
func (l *Ledger) allowOn(ctx context.Context, action access.Action, r *Record) error {
	switch by := l.Caller(ctx); {
	case by.May(access.Read, l.Target(r.EntityType, r.Path)):
		return by.Allow(action, l.Target(r.EntityType, r.Path))
	case by.May(access.Read, access.Catalog):
		return problem.Forbidden.Errorf("deletion %s is one of mail, which needs the role admin", r.ID)
	default:
		return problem.Forbidden.Errorf("deletion %s lies outside the grants of %s", r.ID, by.Actor)
	}
}

// allowID is [Ledger.allowOn] for a deletion that has not been read. Where it lies never changes.
func (l *Ledger) allowID(ctx context.Context, action access.Action, id ID) error {
	if l.CatalogAdmin(ctx) {
		return nil
	}
	r, err := Read(l.db.Read(ctx), id)
	if err != nil {
		return err
	}
	return l.allowOn(ctx, action, &r)
}

// allowArrival refuses to restore r to a path that the caller may not write. It does not
// name the path, which may be where somebody else has restored the entity's namespace.
func (l *Ledger) allowArrival(ctx context.Context, r *Record, to Path) error {
	if l.May(ctx, access.Write, r.EntityType, to) {
		return nil
	}
	return problem.Forbidden.Errorf("deletion %s would come back at a name that %s may not write: restore it into a namespace of your own", r.ID, CallerOf(ctx).Actor)
}

// manageable leaves out the readings of a namespace's name in which the caller is no admin, and refuses if none is left.
func (l *Ledger) manageable(ctx context.Context, readings []Hold) ([]Hold, error) {
	by := l.Caller(ctx)
	allowed := slices.DeleteFunc(slices.Clone(readings), func(h Hold) bool { return !by.May(access.Manage, l.heldTarget(h)) })
	if len(allowed) == 0 && len(readings) > 0 {
		return nil, by.Allow(access.Manage, l.heldTarget(readings[0]))
	}
	return allowed, nil
}

func (l *Ledger) heldTarget(h Hold) access.Target {
	if !l.inTree(h.EntityType) {
		return access.Target{}
	}
	return access.Namespace(h.Namespace)
}

// censorRecord takes out of a deletion what it says of names that the caller may not read.
func (l *Ledger) censorRecord(ctx context.Context, r *Record) {
	l.Censor(ctx, r.Receipt)
	if done := r.Restoration; done != nil && !l.May(ctx, access.Read, r.EntityType, done.Path) {
		done.Path, done.Replaced = Path{Namespace: []string{}, Name: "a name outside your grants"}, ""
	}
}

// Censor takes out of a receipt the names of the entities that kept something, and of those files, where the caller may not read them.
// A reason that names one ends with a colon and its dotted path, and perhaps a remark in brackets.
func (l *Ledger) Censor(ctx context.Context, r *Receipt) {
	by := l.Caller(ctx)
	if r == nil || len(by.Grants) == 0 || by.May(access.Read, access.Catalog) {
		return
	}
	for i := range r.Kept {
		why, keeper, names := strings.Cut(r.Kept[i].Reason, ": ")
		dotted, _, _ := strings.Cut(keeper, " (")
		levels := strings.Split(dotted, ".")
		if last := len(levels) - 1; names && last > 0 && !by.May(access.Read, access.Table(levels[:last], levels[last])) {
			r.Kept[i].Reason, r.Kept[i].Examples = why+": one outside your grants", nil
		}
	}
}
