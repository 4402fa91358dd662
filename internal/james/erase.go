package james

import (
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// The entity types of what a sweep finds. An erasure takes those whose user is known.
const (
	DeadMailboxType = "dead_mailbox" // what is left of a mailbox that James has deleted
	LooseRowsType   = "loose_rows"   // a batch of other leftovers
)

var sweptTypes = []string{DeadMailboxType, LooseRowsType}

// An Erasure says what the erasure of a user has set going.
type Erasure struct {
	// Deletion takes what the user still had. Its receipt lists what remains elsewhere.
	Deletion ledger.Record `json:"deletion"`
	// Earlier lists the user's other deletions: each is purged now, unless it had ended, and loses its names.
	Earlier []ledger.ID `json:"earlier"`
	// Held lists those that a hold keeps. They are untouched.
	Held []ledger.Record `json:"held"`
	// Unattributed lists the deletions in which a sweep has put messages of no known user. They are untouched too.
	Unattributed []ledger.ID `json:"unattributed"`
}

// An erasure is what the purge of an erased user does beyond that of a deleted one.
type erasure struct {
	// Nameless lists mailboxes of which James has left a name but no row.
	Nameless []keyspace.ID `json:"nameless,omitempty"`
	Held     []ledger.ID   `json:"held,omitempty"`
	// UserHeld says that one of those is a deletion of the whole user, whose subscriptions then stay too.
	UserHeld bool `json:"user_held,omitempty"`
	// Active lists the earlier deletions that had not ended.
	Active []ledger.ID `json:"active,omitempty"`
	// Unattributed is how many deletions [Erasure.Unattributed] lists.
	Unattributed int `json:"unattributed,omitempty"`
}

// Erase deletes a user and purges that deletion now, with all of the user's
// earlier ones but those under a hold. Their records lose the names in them.
// After a failure, calling it again finishes the work. A hold on the user refuses it all.
func (m *Mail) Erase(ctx context.Context, user string) (Erasure, error) {
	result := Erasure{Earlier: []ledger.ID{}, Held: []ledger.Record{}}
	a, err := m.account(ctx, user)
	if err != nil {
		return result, err
	}
	if err := m.ledger.MayDestroy(ctx, UserType); err != nil {
		return result, err
	}
	if hold, err := m.ledger.HoldAt(m.db.Read(ctx), UserType, pathOf(a.user, wholeUser)); err != nil {
		return result, err
	} else if hold != nil {
		return result, ledger.ErrHeld.Errorf("nothing was erased, because of %s: end that hold first", hold)
	}
	if err := m.adoptNow(ctx, func(box store.Mailbox) bool { return box.User == a.user }); err != nil {
		return result, err
	}
	d, err := a.everything(ctx)
	if err != nil {
		return result, err
	}
	d.Erasure = &erasure{}
	if err := m.findEarlier(ctx, a.user, d.Erasure, &result); err != nil {
		return result, err
	}
	if result.Unattributed, err = m.unattributed(ctx); err != nil {
		return result, err
	}
	d.Erasure.Unattributed = len(result.Unattributed)
	traces, err := a.traces(ctx, d.Erasure)
	if err != nil {
		return result, err
	}
	if !traces && len(d.Grants)+len(result.Earlier)+len(result.Held) == 0 {
		return result, problem.NotFound.Errorf("neither the keyspace nor the ledger has anything of a user %q%s", a.user, unattributedHint(result.Unattributed))
	}
	if result.Deletion, err = m.recordUser(ctx, d); err != nil {
		return result, err
	}
	if result.Deletion, err = m.purgeAndBlank(ctx, result.Deletion.ID); err != nil {
		return result, err
	}
	for _, id := range result.Earlier {
		if _, err := m.purgeAndBlank(ctx, id); err != nil {
			return result, fmt.Errorf("the erasure is not complete, so ask for it again: %w", err)
		}
	}
	return result, nil
}

// unattributed returns the deletions in which a sweep has put messages whose user it could not tell.
func (m *Mail) unattributed(ctx context.Context) ([]ledger.ID, error) {
	ids := []ledger.ID{}
	for r, err := range m.ledger.All(ctx, ledger.Filter{States: []ledger.State{ledger.Deleted}, EntityTypes: sweptTypes}) {
		if err != nil {
			return nil, err
		}
		if ownerless(r) {
			ids = append(ids, r.ID)
		}
	}
	return ids, nil
}

func unattributedHint(ids []ledger.ID) string {
	if len(ids) == 0 {
		return ""
	}
	return fmt.Sprintf(", but a sweep has put mail of no known user in %s, such as %s", english.Plural(len(ids), "deletion", ""), ids[0])
}

func (m *Mail) findEarlier(ctx context.Context, user string, e *erasure, result *Erasure) error {
	for r, err := range m.ledger.All(ctx, ledger.Filter{EntityTypes: append([]string{DeadMailboxType}, Types...), Namespace: user}) {
		switch {
		case err != nil:
			return err
		case r.Covered():
			result.Held, e.Held = append(result.Held, r), append(e.Held, r.ID)
			e.UserHeld = e.UserHeld || r.EntityType == UserType
		default:
			result.Earlier = append(result.Earlier, r.ID)
			if r.State.Active() {
				e.Active = append(e.Active, r.ID)
			}
		}
	}
	// A rescue names the user who got the mail, whoever had it before.
	for r, err := range m.ledger.All(ctx, ledger.Filter{States: []ledger.State{ledger.Restored}, EntityTypes: sweptTypes}) {
		if err != nil {
			return err
		}
		if r.Restoration != nil && slices.Equal(r.Restoration.Namespace, []string{user}) && !slices.Contains(result.Earlier, r.ID) {
			result.Earlier = append(result.Earlier, r.ID)
		}
	}
	return nil
}

// traces reports whether the user has any name or subscription.
func (a account) traces(ctx context.Context, e *erasure) (bool, error) {
	paths, err := a.store.Paths(ctx, a.user)
	for _, p := range paths {
		if !slices.ContainsFunc(a.mailboxes, func(box store.Mailbox) bool { return box.ID == p.Mailbox }) {
			e.Nameless = append(e.Nameless, p.Mailbox)
		}
	}
	if err != nil || len(paths) > 0 || a.store.Layout.Table("subscription") == nil {
		return len(paths) > 0, err
	}
	_, subscribed, err := a.store.One(ctx, keyspace.CQL("SELECT mailbox FROM subscription WHERE user = ? LIMIT 1", a.user))
	return subscribed, err
}

// purgeAndBlank purges first: a record that has lost its names cannot be found for a second attempt.
func (m *Mail) purgeAndBlank(ctx context.Context, id ledger.ID) (ledger.Record, error) {
	if _, err := m.ledger.Purge(ctx, ledger.Ref{ID: id}, ledger.PurgeRequest{Reason: "erasure"}); err != nil {
		if r, _ := m.ledger.Get(ctx, id); r.State != ledger.Purged && r.State != ledger.Restored {
			return r, err
		}
	}
	return m.ledger.Erase(ctx, id)
}
