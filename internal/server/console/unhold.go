package console

import (
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// nearlyDue is how close a deadline must be for the end of a hold to count as a purge.
const nearlyDue = time.Minute

// overdue counts the restorable deletions that f picks and whose deadlines have passed, or nearly.
func (c *console) overdue(ctx context.Context, f ledger.Filter) (int64, error) {
	f.States, f.DueBy = []ledger.State{ledger.Deleted}, c.Ledger.Now().Add(nearlyDue)
	return c.Ledger.Count(ctx, f)
}

// overdueUnder is [console.overdue] for a deletion and all that may be inside it.
func (c *console) overdueUnder(ctx context.Context, e entry) (int64, error) {
	switch {
	case e.EntityType == catalog.NamespaceType:
		return c.overdue(ctx, ledger.Filter{EntityTypes: catalog.EntityTypes, Namespace: e.Dotted()})
	case (e.EntityType == james.UserType || e.EntityType == james.MailboxType) && len(e.Namespace) > 0:
		return c.overdue(ctx, ledger.Filter{EntityTypes: []string{e.EntityType, james.MailboxType, james.MessageType}, Namespace: e.Namespace[0]})
	}
	return c.overdue(ctx, ledger.Filter{IDs: []ledger.ID{e.ID}})
}

// confirmed reports whether a person has typed a name into a form's field for that.
func confirmed(form url.Values, name string) bool {
	return form.Has("confirm") && strings.EqualFold(plain(strings.TrimSpace(form.Get("confirm"))), strings.TrimSpace(name))
}

// confirmUnhold asks of the end of a hold that starts a purge what a purge itself asks.
func confirmUnhold(form url.Values, name string, overdue int64) error {
	if overdue == 0 || confirmed(form, name) {
		return nil
	}
	return problem.Invalid.Errorf("the hold has not ended, since that would start a purge: type the name %s to confirm", name)
}

func (c *console) unhold(ctx context.Context, o order) (ledger.Record, error) {
	n, err := c.overdueUnder(ctx, o.entry)
	if err == nil {
		err = confirmUnhold(o.form, o.Label(), n)
	}
	if err != nil {
		return ledger.Record{}, err
	}
	return c.Ledger.Unhold(ctx, o.ref, o.text("reason"))
}
