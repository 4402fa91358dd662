package james

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// hideMailboxes is the hide step of a mailbox and of a user.
func hideMailboxes(ctx context.Context, s step) error {
	_, begun, err := s.job.Load(ctx, hideKey)
	if err != nil {
		return err
	}
	// What someone else has deleted must not come back if this step is undone.
	if !begun {
		live, err := s.store.Live(ctx, s.covered()...)
		if err != nil {
			return err
		}
		for _, box := range s.Mailboxes {
			if live[box.ID].Name != box.Name {
				return problem.Conflict.Errorf("mailbox %q was renamed or deleted meanwhile", box.Name)
			}
		}
		if err := save(ctx, s.job, hideKey, true); err != nil {
			return err
		}
	}
	if err := s.store.Unlink(ctx, s.User, s.covered(), s.at); err != nil {
		return err
	}
	if err := s.revoke(ctx, s.Grants); err != nil {
		return err
	}
	return announceMailboxes(ctx, s.store, s.User, s.Mailboxes, false)
}

func unhideMailboxes(ctx context.Context, s step) error {
	if _, begun, err := s.job.Load(ctx, hideKey); err != nil || !begun {
		return err
	}
	live, err := s.store.Live(ctx, s.covered()...)
	if err != nil {
		return err
	}
	for _, box := range s.Mailboxes {
		// One that is still there is written too, in case its removal is only late.
		if now, exists := live[box.ID]; exists {
			box.Name = now.Name
		}
		err := s.store.Link(ctx, box, s.at)
		if errors.Is(err, store.ErrNameTaken) {
			// James has re-created the name, and the mail must be somewhere.
			box.Name += "-" + s.id()
			err = s.store.Link(ctx, box, s.at.Add(time.Microsecond))
		}
		if err != nil && !errors.Is(err, store.ErrChanged) {
			return err
		}
	}
	if err := s.grant(ctx, s.Grants); err != nil {
		return err
	}
	if err := s.recount(ctx); err != nil {
		return err
	}
	return announceMailboxes(ctx, s.store, s.User, s.Mailboxes, false)
}

// A restorePlan is what a restore sets out to bring back, and so what its undoing takes away.
type restorePlan struct {
	Mailboxes []store.Mailbox `json:"mailboxes"`
	Grants    []store.Grant   `json:"grants"`
	Name      string          `json:"name"`
	Note      string          `json:"note"`
	// Placeholders have the names of some of those mailboxes, and give way.
	Placeholders []store.Mailbox `json:"placeholders,omitempty"`
}

func (c restorePlan) ids() []keyspace.ID { return details{Mailboxes: c.Mailboxes}.covered() }

func restoreMailboxes(ctx context.Context, s step) error {
	c, begun, err := load[restorePlan](ctx, s.job, restoreKey)
	if err != nil {
		return err
	}
	if !begun {
		if c, err = s.planRestore(ctx); err != nil {
			return err
		}
		if err := save(ctx, s.job, restoreKey, c); err != nil {
			return err
		}
	}
	if len(c.Placeholders) > 0 { // one that James has rewritten stays, and then its name is refused below
		if err := s.store.Unlink(ctx, s.User, details{Mailboxes: c.Placeholders}.covered(), s.at); err != nil && !errors.Is(err, store.ErrChanged) {
			return err
		}
	}
	for _, box := range c.Mailboxes {
		box.User = s.User
		if s.Adopted != nil {
			if err := s.store.Rebuild(ctx, box.ID, s.Adopted.Former, s.at); err != nil {
				return err
			}
		}
		if err := s.store.Link(ctx, box, s.at); err != nil {
			return err
		}
	}
	if err := s.grant(ctx, c.Grants); err != nil {
		return err
	}
	late, err := s.dismiss(ctx, c.Placeholders)
	if err != nil {
		return err
	}
	if len(late) > 0 {
		c.Note = strings.TrimSpace(c.Note + " Mail that arrived during the restore is in " + strings.Join(late, ", ") + ".")
	}
	s.job.Restoration.Path, s.job.Restoration.Note = pathOf(s.User, c.Name), c.Note
	// James's own recomputation, or another purge, may have released the quota.
	if err := s.recount(ctx, c.ids()...); err != nil {
		return err
	}
	if err := NoteQuota(ctx, s.store, s.User, &s.job.Restoration); err != nil {
		return err
	}
	return announceMailboxes(ctx, s.store, s.User, c.Mailboxes, false)
}

func unrestoreMailboxes(ctx context.Context, s step) error {
	c, begun, err := load[restorePlan](ctx, s.job, restoreKey)
	if err != nil || !begun {
		return err
	}
	// A mailbox that its user has renamed by now stays, and the purge will keep it.
	if err := s.store.Unlink(ctx, s.User, c.ids(), s.at); err != nil && !errors.Is(err, store.ErrChanged) {
		return err
	}
	if _, err := s.dismiss(ctx, c.Placeholders); err != nil {
		return err
	}
	if err := s.revoke(ctx, c.Grants); err != nil {
		return err
	}
	if err := s.store.Release(ctx, s.id(), s.User); err != nil {
		return err
	}
	if err := announceMailboxes(ctx, s.store, s.User, c.Mailboxes, false); err != nil {
		return err
	}
	return s.job.Discard(ctx, restoreKey)
}

// as returns the name that the restore asks for, if any.
func (s step) as() (string, error) {
	req := s.job.Record.RestoreRequest
	if req.Namespace != nil && !slices.Equal(req.Namespace, s.job.Record.Namespace) {
		return "", problem.Invalid.Errorf("mail can be restored only to its own user, %s", s.User)
	}
	if req.Name == s.job.Record.Name {
		return "", nil
	}
	return req.Name, nil
}

// planRestore refuses a restore before it has changed anything.
func (s step) planRestore(ctx context.Context) (c restorePlan, err error) {
	as, err := s.as()
	if err != nil {
		return c, err
	}
	if c.Name = s.job.Record.Name; as != "" {
		if c.Name, err = s.mail.NewName(as); err != nil {
			return c, err
		}
	}
	live, err := s.store.Live(ctx, s.covered()...)
	if err != nil {
		return c, err
	}
	for _, box := range s.Mailboxes {
		if _, exists := live[box.ID]; exists {
			c.Note = "James had already brought a mailbox back, which keeps its name."
			continue
		}
		if as != "" {
			if box.Name, err = s.mail.NewName(s.rename(box.Name, c.Name)); err != nil {
				return c, err
			}
		}
		if err := s.claim(ctx, box, &c); err != nil {
			return c, err
		}
		c.Mailboxes = append(c.Mailboxes, box)
	}
	c.Grants, err = s.missingGrants(ctx)
	return c, err
}

// rename moves a tree to a new root. A user's INBOX becomes that root, and the
// other mailboxes its children.
func (s step) rename(name, root string) string {
	switch {
	case s.job.Record.EntityType == MailboxType:
		return root + strings.TrimPrefix(name, s.Mailboxes[0].Name)
	case name == inbox:
		return root
	}
	return root + s.mail.config.Delimiter + name
}

// missingGrants leaves out the rights that an owner has set anew, and those on
// mailboxes that are gone for good.
func (s step) missingGrants(ctx context.Context) ([]store.Grant, error) {
	if len(s.Grants) == 0 {
		return nil, nil
	}
	held, err := s.store.Shared(ctx, s.User)
	if err != nil {
		return nil, err
	}
	live, err := s.store.Live(ctx, mailboxesOf(s.Grants)...)
	if err != nil {
		return nil, err
	}
	var retained map[keyspace.ID]ledger.ID
	if len(live) < len(s.Grants) {
		if retained, err = s.mail.retained(ctx, ""); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Grants), func(g store.Grant) bool {
		_, exists := live[g.Mailbox]
		return !exists && retained[g.Mailbox] == "" || slices.Contains(mailboxesOf(held), g.Mailbox)
	}), nil
}

func mailboxesOf(grants []store.Grant) []keyspace.ID {
	ids := make([]keyspace.ID, len(grants))
	for i, g := range grants {
		ids[i] = g.Mailbox
	}
	return ids
}

func (s step) grant(ctx context.Context, grants []store.Grant) error {
	for _, g := range grants {
		if err := s.store.Grant(ctx, s.User, g, s.at); err != nil {
			return err
		}
	}
	return nil
}

func (s step) revoke(ctx context.Context, grants []store.Grant) error {
	for _, g := range grants {
		if err := s.store.Revoke(ctx, s.User, g.Mailbox, s.at); err != nil {
			return err
		}
	}
	return nil
}
