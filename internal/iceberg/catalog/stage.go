package catalog

import (
	"context"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// stagedLifetime is how long a staged create is remembered. One that commits
// later owns none of the files that its client wrote meanwhile.
const stagedLifetime = 7 * 24 * time.Hour

// stage answers a staged create. The table takes its locations now, since its client
// writes there before the commit. But until then it is no table, and keeps no purge out.
func (c *Catalog) stage(ctx context.Context, p ledger.Path, req metadata.CreateTable) (Table, error) {
	if err := c.allow(ctx, access.Write, p); err != nil {
		return Table{}, err
	}
	nc, err := c.draft(ctx, metadata.Table, p, req.Location, req.Build)
	if err != nil {
		return Table{}, err
	}
	for i, f := range nc.claims.folders {
		if f.Allocated {
			err = c.allowAt(ctx, f)
		} else {
			err = c.takeFolder(ctx, &pendingClaims{}, &nc.claims.folders[i])
		}
		if err != nil {
			return Table{}, err
		}
	}
	err = c.db.Update(ctx, func(tx *sqldb.Tx) error {
		for _, f := range nc.claims.folders {
			tx.Exec("INSERT INTO staged_location (table_uuid, location, allocated, owned_since, staged_at, name_key, namespace, name) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
				nc.doc.UUID(), f.Location, f.Allocated, f.OwnedSince, c.ledger.Now(), tableKey(p), sqldb.AsJSON(&p.Namespace), p.Name)
		}
		return nil
	})
	if err != nil {
		return Table{}, err
	}
	// DuckDB writes its first manifests here, and makes no folder itself.
	dir, err := storage.Parse(metadataDir(nc.doc))
	if err == nil {
		err = c.files.MakeDir(ctx, dir)
	}
	// No DenyGC: the client would commit the property back as its own.
	return Table{Document: nc.doc}, err
}

// A staging is what is remembered of a staged create. The zero value is none.
type staging struct {
	folders []folder
	at      time.Time
}

// resumeStaged gives the folders of a table's first commit what they were staged with.
// The client chooses the UUID and the location, so neither proves anything by itself.
func (c *Catalog) resumeStaged(ctx context.Context, doc *metadata.Document, folders []folder) (staged staging, err error) {
	staged.folders, err = sqldb.All(c.db.Read(ctx), func(f *folder) []any { return []any{&f.Location, &f.Allocated, &f.OwnedSince, &staged.at} },
		"SELECT location, allocated, owned_since, staged_at FROM staged_location WHERE table_uuid = ? ORDER BY location", doc.UUID())
	if err != nil {
		return staged, err
	}
	for i := range folders {
		for _, s := range staged.folders {
			if f := &folders[i]; s.Location.Contains(f.Location) {
				f.Allocated, f.OwnedSince = s.Allocated, s.OwnedSince
				if s.Allocated { // It had no files then, should another table have come inside since.
					f.OwnedSince = time.UnixMicro(1)
				}
			}
		}
	}
	if own := &folders[0]; staged.at.IsZero() && doc.UUID() != "" && strings.HasSuffix(own.Location.Base(), "-"+doc.UUID()) {
		own.Allocated, err = tablefiles.Empty(ctx, c.files, own.Location)
	}
	return staged, err
}

// end lets only one table have what a staged create took.
func (s staging) end(tx *sqldb.Tx, uuid string) {
	for _, f := range s.folders {
		tx.ExecOne(ErrOvertaken, "DELETE FROM staged_location WHERE table_uuid = ? AND location = ?", uuid, f.Location)
	}
}

func (c *Catalog) expireStaged(ctx context.Context) error {
	return c.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("DELETE FROM staged_location WHERE staged_at < ?", c.ledger.Now().Add(-stagedLifetime))
		return nil
	})
}
