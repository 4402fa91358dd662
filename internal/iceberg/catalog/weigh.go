package catalog

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

const (
	// After weighing the safety copies the server rests for restFactor times as long as that took, and at least for minRest.
	restFactor = 100
	minRest    = 2 * time.Second
	// ownerLength is that of a table's id. No other folder among the copies is the catalog's.
	ownerLength = 26
)

// weighCopies records what each table's safety copies hold, until ctx ends. Clients delete files
// without telling the catalog, so only looking finds that out, and [Catalog.Usage] must not have to.
func (c *Catalog) weighCopies(ctx context.Context) {
	var saved map[string]int64
	for c.files.HasLocalRoot() && ctx.Err() == nil {
		start := time.Now()
		weights, err := c.files.WeighCopies(ctx)
		rest := max(minRest, restFactor*time.Since(start))
		if err == nil && (saved == nil || !maps.Equal(weights, saved)) {
			if err = c.saveWeights(ctx, weights); err == nil {
				saved = weights
			}
		}
		if err != nil && ctx.Err() == nil {
			c.log.WarnContext(ctx, "cannot weigh the safety copies, so their usage is out of date", "error", err)
			rest = max(rest, time.Minute)
		}
		select {
		case <-ctx.Done():
		case <-time.After(rest):
		}
	}
}

func readWeights(r sqldb.Reader) (map[string]int64, error) {
	type weight struct {
		tableID string
		bytes   int64
	}
	all, err := sqldb.All(r, func(w *weight) []any { return []any{&w.tableID, &w.bytes} }, "SELECT table_id, byte_count FROM copy_weight")
	weights := map[string]int64{}
	for _, w := range all {
		weights[w.tableID] = w.bytes
	}
	return weights, err
}

func (c *Catalog) saveWeights(ctx context.Context, weights map[string]int64) error {
	old, err := readWeights(c.db.Read(ctx))
	if err != nil {
		return err
	}
	changed := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(weights))
	changed = slices.DeleteFunc(changed, func(id string) bool { return old[id] == weights[id] || len(id) != ownerLength })
	slices.Sort(changed)
	for some := range slices.Chunk(slices.Compact(changed), 100) {
		err := c.db.Update(ctx, func(tx *sqldb.Tx) error {
			for _, id := range some {
				if tx.Exec("DELETE FROM copy_weight WHERE table_id = ?", id); weights[id] > 0 {
					tx.ExecOne(sqldb.ErrStale, "INSERT INTO copy_weight (table_id, byte_count) VALUES (?, ?)", id, weights[id])
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A share is bytes that are freed together.
type share struct {
	ledger.Holding
	Amounts
}

// copyShares divides what the safety copies of the tables that pass a test were last found to hold, by when it is freed.
func (c *Catalog) copyShares(ctx context.Context, wanted func(ledger.Path) bool) (shares []share, err error) {
	weights, err := readWeights(c.db.Read(ctx))
	if err != nil || len(weights) == 0 {
		return nil, err
	}
	tables, err := c.States(ctx, slices.Collect(maps.Keys(weights)))
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(tables, func(_ string, t State) bool { return !wanted(t.Path) })
	drops, err := c.dropsOf(ctx, tables)
	if err != nil {
		return nil, err
	}
	expiries, err := c.history.Expiries(ctx)
	if err != nil {
		return nil, err
	}
	for id, t := range tables {
		left := weights[id]
		// Without a drop or an expiry to end them, they are copies of files that the table needs, and a repair brings back.
		last := ledger.Holding{Namespace: t.Namespace}
		r, dropped := drops[t.DeletionID]
		for _, e := range expiries[id] {
			if last.Held, last.FreedAt = e.Held, e.FreedAt; !dropped || e.FreedAt.Before(r.RetentionExpiresAt) {
				n := min(left, e.Bytes)
				shares, left = append(shares, share{last, Amounts{SafetyCopyBytes: n}}), left-n
			}
		}
		if dropped {
			last = ledger.Holding{Namespace: r.Namespace, Held: r.Covered(), FreedAt: r.RetentionExpiresAt}
			if r.State == ledger.Purging || last.FreedAt.Before(c.ledger.Now()) {
				last.FreedAt = c.ledger.Now()
			}
			// What a client has deleted of a dropped table is no longer the table's to hold.
			files := last
			if !r.PurgeData {
				files.FreedAt = time.Time{}
			}
			if r.Bytes != nil {
				shares = append(shares, share{files, Amounts{DeletionBytes: -min(left, max(*r.Bytes, 0))}})
			}
		}
		shares = append(shares, share{last, Amounts{SafetyCopyBytes: left}})
	}
	return slices.DeleteFunc(shares, func(s share) bool { return s.Amounts == Amounts{} }), nil
}

// dropsOf returns the deletions of those of some tables that are dropped.
func (c *Catalog) dropsOf(ctx context.Context, tables map[string]State) (map[ledger.ID]ledger.Record, error) {
	var ids []ledger.ID
	for _, t := range tables {
		if t.DeletionID != "" {
			ids = append(ids, t.DeletionID)
		}
	}
	drops := map[ledger.ID]ledger.Record{}
	for some := range slices.Chunk(ids, 200) {
		for r, err := range c.ledger.All(ctx, ledger.Filter{IDs: some, States: []ledger.State{ledger.Deleted, ledger.Purging}}) {
			if err != nil {
				return nil, err
			}
			drops[r.ID] = r
		}
	}
	return drops, nil
}
