package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// rulesEvery is how often the server looks for a change of policy.
const rulesEvery = 2 * time.Second

// followRules applies the terms that act on idle tables too, until ctx ends: safety copies, and the expiry of snapshots.
func (c *Catalog) followRules(ctx context.Context) {
	var (
		applied *policy.Policy
		due     time.Time
	)
	for tick := time.Tick(rulesEvery); ctx.Err() == nil; {
		p, err := c.ledger.CurrentPolicy(ctx)
		if err == nil && (p != applied || time.Now().After(due)) {
			err = c.ApplyRules(ctx)
			applied, due = p, time.Now().Add(scanEvery(p))
			if err != nil && ctx.Err() == nil {
				c.log.WarnContext(ctx, "cannot apply the rules on safety copies and snapshots to every table", "error", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-tick:
		}
	}
}

// scanEvery keeps a snapshot from outliving its rule by more than a tenth, or an hour.
func scanEvery(p *policy.Policy) time.Duration {
	every := time.Hour
	for _, rule := range append(slices.Clip(p.Rules), policy.Rule{Settings: p.Defaults.Settings}) {
		if age := expiryAge(rule.Settings); age > 0 {
			every = min(every, age/10)
		}
	}
	return every
}

// ApplyRules turns each live table's safety copies on or off as policy now says, and expires the snapshots that are due.
func (c *Catalog) ApplyRules(ctx context.Context) (failure error) {
	ctx = ledger.Background(ctx, c.ledger.NewEntityID())
	err := c.scanLive(ctx, "1 = 1", nil, func(t listedTable) error {
		terms, err := c.terms(c.db.Read(ctx), &t.row)
		if err == nil && c.files.HasLocalRoot() && t.copied != (terms.Settings[SafetyCopies] == On) {
			err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
				c.index.Touch(tx, t.id)
				return nil
			})
		}
		if age := expiryAge(terms.Settings); age > 0 && mayVacuum(t.row) == nil {
			if err := c.expire(ctx, t.row, age); err != nil && !errors.Is(err, problem.Conflict) && !errors.Is(err, problem.NotFound) {
				failure = fmt.Errorf("expiring snapshots of %s: %w", t.path.Dotted(), err)
			}
		}
		return err
	})
	return cmp.Or(err, failure)
}

// expire is an ordinary commit, which can be rewound. A hold, a pause or a writer who comes first leaves it to the next scan.
func (c *Catalog) expire(ctx context.Context, t row, age time.Duration) error {
	doc, err := c.document(ctx, &t)
	if err != nil {
		return err
	}
	change, expires, err := doc.Expiry(c.ledger.Now(), age)
	if err != nil || !expires {
		return err
	}
	if err := cmp.Or(c.refuseHeldTable(c.db.Read(ctx), t), c.ledger.MayDestroy(ctx, string(t.kind))); err != nil {
		return err
	}
	_, err = c.Commit(ctx, metadata.Table, Commit{Path: t.path, Change: change, base: t.MetadataFile})
	return err
}
