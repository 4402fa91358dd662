package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// abandon removes the metadata files that a change wrote before it failed with cause, and returns
// what its caller is to be told. After an unknown outcome they stay, since a row may point at them.
func (c *Catalog) abandon(ctx context.Context, cause error, tables ...*newTable) error {
	if errors.Is(cause, problem.Unknown) || len(tables) == 0 {
		return cause
	}
	ctx = context.WithoutCancel(ctx)
	var err error
	if slices.ContainsFunc(tables, func(t *newTable) bool { return time.Since(t.writtenAt) > commitTime/3 }) {
		claims := pendingClaims{id: c.ledger.NewEntityID()}
		defer c.cancelClaim(ctx, claims)
		var untaken []*newTable
		if untaken, err = c.untaken(ctx, claims.id, tables); err == nil && len(untaken) < len(tables) {
			// A client that is told of a failure deletes the files that it has written.
			cause = problem.Unknown.Errorf("the change was so slow that reprieve reconcile took its metadata file for a lost one, so some or all of it may have been made")
		}
		tables = untaken
	}
	if err == nil {
		_, err = c.files.Remove(ctx, filesOf(tables))
	}
	if err != nil {
		c.log.WarnContext(ctx, "cannot remove the metadata file of a failed change", "error", err)
	}
	return cause
}

func filesOf(tables []*newTable) (files []storage.Location) {
	for _, t := range tables {
		if l, err := storage.Parse(t.MetadataFile); err == nil {
			files = append(files, l)
		}
	}
	return files
}

// untaken returns the tables whose new files [Catalog.Reconcile] has not taken. It
// claims the files first, so that it cannot take them later: see [claimState].
func (c *Catalog) untaken(ctx context.Context, claimID string, tables []*newTable) (all []*newTable, err error) {
	err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
		for _, file := range filesOf(tables) {
			c.insertClaims(tx, claimID, []folder{fileClaim(c.files.Canonical(file))}, claimTrimming)
		}
		return nil
	})
	for i := 0; i < len(tables) && err == nil; i++ {
		var taken bool
		if taken, err = c.reconciled(c.db.Read(ctx), claimID, tables[i]); !taken {
			all = append(all, tables[i])
		}
	}
	return all, err
}

// reconciled reads the claims before the versions, since the claim on a file ends only once it has been taken.
func (c *Catalog) reconciled(r sqldb.Reader, claimID string, t *newTable) (bool, error) {
	file := c.canonical(t.MetadataFile)
	if file == "" {
		return false, nil
	}
	rivals, err := c.rivalClaims(r, claimID, file)
	if claimed := slices.ContainsFunc(rivals, func(cl claim) bool { return cl.Location == file }); err != nil || claimed {
		return claimed, err
	}
	which, id := "= ?", t.id
	if t.version == 0 { // an unknown table is registered under an id of its own
		which, id = "IN (SELECT table_id FROM table_meta WHERE table_uuid = ?)", t.doc.UUID()
	}
	versions, err := sqldb.Values[string](r, "SELECT metadata_location FROM table_version WHERE table_id "+which, id)
	return slices.ContainsFunc(versions, func(version string) bool { return c.canonical(version) == file }), err
}

// fileClaim is for one file, and says nothing of the folder that it is in.
func fileClaim(file storage.Location) (f folder) {
	f.Location, f.OwnedSince, f.dataPath = file, time.Now(), true
	return f
}
