package james

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/store"
)

// provisioned are the mailboxes that James makes by itself when a user logs in.
var provisioned = []string{inbox, "Outbox", "Sent", "Trash", "Drafts", "Archive", "Spam"}

// claim makes sure that a mailbox can have its name back. A login of a deleted
// user makes placeholders, which give way as long as nobody has used them.
func (s step) claim(ctx context.Context, box store.Mailbox, plan *restorePlan) error {
	taken := s.store.CheckName(ctx, box)
	if !errors.Is(taken, store.ErrNameTaken) || s.job.Record.EntityType != UserType || !slices.Contains(provisioned, box.Name) {
		return taken
	}
	all, err := s.store.Mailboxes(ctx, s.User)
	i := slices.IndexFunc(all, func(other store.Mailbox) bool { return other.Name == box.Name })
	if err != nil || i < 0 {
		return cmp.Or(err, taken)
	}
	if unused, err := s.store.Unused(ctx, all[i].ID); err != nil || !unused {
		return cmp.Or(err, taken)
	}
	plan.Placeholders = append(plan.Placeholders, all[i])
	return nil
}

// dismiss is for placeholders that have given way. A delivery may have found one just before,
// so it waits for that, and gives a mailbox that now has mail a name again. It returns those names.
func (s step) dismiss(ctx context.Context, placeholders []store.Mailbox) (names []string, err error) {
	if len(placeholders) == 0 {
		return nil, nil
	}
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(s.mail.config.Settle):
	}
	live, err := s.store.Live(ctx, details{Mailboxes: placeholders}.covered()...)
	if err != nil {
		return nil, err
	}
	for _, box := range placeholders {
		unused, err := s.store.Unused(ctx, box.ID)
		if err != nil {
			return nil, err
		}
		if now, exists := live[box.ID]; exists && now.Name == box.Name || unused {
			continue
		}
		box.User, box.Name = s.User, box.Name+"-"+s.id()
		if err := s.store.Link(ctx, box, s.at.Add(time.Microsecond)); err != nil && !errors.Is(err, store.ErrChanged) {
			return nil, err
		}
		names = append(names, box.Name)
	}
	return names, announceMailboxes(ctx, s.store, s.User, placeholders, true)
}
