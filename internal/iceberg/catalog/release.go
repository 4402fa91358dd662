package catalog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// releaseChore lets go of what a table has kept for a rewind, once the window of an expiry has ended.
const releaseChore = "release"

// waitForOthers is how long a release waits for a hold or a vacuum to end, or for a failure to be mended.
const waitForOthers = 30 * time.Second

func (c *Catalog) releaseChore(ctx context.Context, tableID string, _ int64) (again time.Duration) {
	next, err := c.releaseDue(ctx, tableID)
	switch {
	case errors.Is(err, ledger.ErrPaused):
		return time.Second
	case errors.Is(err, ledger.ErrHeld), errors.As(err, new(*ledger.AlreadyDeletedError)):
		next, err = c.ledger.Now().Truncate(waitForOthers).Add(waitForOthers), nil
	case errors.Is(err, errLeft):
		err = nil
	}
	if ctx.Err() != nil {
		return 0
	}
	c.ledger.Report("purge", "release "+tableID, err)
	if err != nil {
		next = c.ledger.Now().Truncate(10 * waitForOthers).Add(10 * waitForOthers)
	}
	if next.IsZero() {
		return 0
	}
	// The time is the tag, so that the chores of many expiries become one.
	err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
		c.ledger.Schedule(tx, releaseChore, tableID, strconv.FormatInt(next.UnixMicro(), 36), next)
		return nil
	})
	if err != nil {
		return waitForOthers
	}
	return 0
}

// releaseDue does what is due for a table, and returns when there will be more.
func (c *Catalog) releaseDue(ctx context.Context, tableID string) (next time.Time, err error) {
	r := c.db.Read(ctx)
	p, err := c.pastOf(r, tableID)
	if err != nil {
		return next, err
	}
	released, restUntil, err := c.index.Released(r, tableID)
	switch {
	case err != nil || p.state() != claimUsed:
		return next, err
	case p.Held:
		return next, ledger.ErrHeld
	case p.lastEnded() <= released:
		return p.ShrinksAt, nil
	case c.ledger.Now().Before(restUntil):
		return restUntil, nil
	}
	start := time.Now()
	if err := c.release(ctx, tableID, p, released); err != nil {
		if errors.Is(err, problem.Unavailable) || errors.Is(err, problem.Conflict) {
			err = fmt.Errorf("the expired files of %s cannot be let go of: %w", p.name, err)
		}
		return next, err
	}
	// The work grows with the table, and some tables expire a snapshot every few seconds.
	return p.ShrinksAt, c.db.Update(ctx, func(tx *sqldb.Tx) error {
		c.index.SetReleased(tx, tableID, p.lastEnded(), c.ledger.Now().Add(10*time.Since(start)))
		return nil
	})
}

func (c *Catalog) release(ctx context.Context, tableID string, p past, released int64) error {
	r := c.db.Read(ctx)
	t, err := tableByID(r, tableID)
	if errors.Is(err, sqldb.ErrStale) {
		return errLeft
	} else if err != nil {
		return err
	}
	terms, err := c.terms(r, &t)
	if err != nil {
		return err
	}
	ours := mayVacuum(t) == nil
	unasked, err := c.vacuumsItself(ctx, terms, p.claims)
	if err != nil {
		return err
	}
	if ours && p.dropped.ID == "" && unasked {
		_, err := c.orderVacuum(ctx, t, p.Closable, "the window of expired snapshots has ended", vacuumOrder{})
		return err
	}
	mayDestroy := func(ledger.Receipt) error { return c.ledger.MayDestroy(ctx, string(t.kind)) }
	if err := mayDestroy(ledger.Receipt{}); err != nil {
		return err
	}
	if err := c.db.Update(ctx, func(tx *sqldb.Tx) error { return c.history.CloseWindow(tx, tableID, p.Closable) }); err != nil {
		return err
	}
	k, err := c.reckon(ctx, tableID, released, released < p.Forgotten)
	if err == nil {
		err = k.beginRelease(ctx)
	}
	if err == nil && ours && c.PurgeVersions {
		err = k.releaseVersions(ctx, mayDestroy)
	}
	if err != nil {
		return err
	}
	return k.letGo(ctx)
}

// vacuumsItself reports whether the server removes the expired files of a table with some terms and claims, unasked.
func (c *Catalog) vacuumsItself(ctx context.Context, terms policy.Terms, claims []claim) (bool, error) {
	if expiryAge(terms.Settings) > 0 {
		return true, nil
	}
	return c.keysCannotDelete(ctx, claims)
}

// releaseVersions removes the old versions of the expired files that a client has deleted.
func (k *reckoning) releaseVersions(ctx context.Context, progress func(ledger.Receipt) error) error {
	versions, err := k.oldVersions(ctx, func() (tablefiles.Scope, error) {
		if err := k.completeIndex(ctx); err != nil {
			return tablefiles.Scope{}, err
		}
		return k.expiredScope(ctx, k.census.Expired)
	})
	if err == nil && versions != nil {
		_, err = versions.Purge(ctx, k.files, ledger.Receipt{}, progress)
	}
	return err
}
