package catalog

import (
	"context"
	"errors"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A table's storage credentials, and its client's cleanups, reach all that is in its
// locations. So taking a location needs the right to write every table that it overlaps.

// refuseTrespass refuses a folder that overlaps what the caller may not write. It names neither that table nor its folder.
func (c *Catalog) refuseTrespass(r sqldb.Reader, f folder, rivals []claim) error {
	by := c.ledger.Caller(r.Context())
	if by.May(access.Write, access.Catalog) {
		return nil
	}
	refusal := problem.Forbidden.Errorf("location %s lies inside or around the folder of a table or a namespace that %s may not write: choose another, or give none", f.Location, by.Actor)
	if c.commons(f.Location) {
		return refusal
	}
	// An admin's table that encloses the warehouse must not keep everybody out of it.
	harmless := func(l storage.Location) bool { return f.Allocated && c.commons(l) && c.commons(f.Location.Dir()) }
	staged, err := c.stagedAt(r, f.Location)
	if err != nil {
		return err
	}
	for _, s := range staged {
		if !harmless(s.location) && !by.May(access.Write, access.Table(s.path.Namespace, s.path.Name)) {
			return refusal
		}
	}
	for _, rival := range rivals {
		empty, err := vacated(r, rival)
		switch {
		case err != nil:
			return err
		case empty || harmless(rival.Location):
		case rival.state == claimPending:
			// Whose it is will be known only once its change has committed.
			if shared := f.dataPath && rival.dataPath; !shared && c.ledger.Now().Sub(rival.changedAt) < pendingLifetime {
				return problem.Conflict.Errorf("another change is taking a location that overlaps %s: try again", f.Location)
			}
		default:
			if p, err := lastPath(r, rival.tableID); err != nil {
				return err
			} else if !by.May(access.Write, access.Table(p.Namespace, p.Name)) {
				return refusal
			}
		}
	}
	if f.Allocated { // it ends in the table's own UUID
		return nil
	}
	placed, err := sqldb.All(r, (*namespace).fields, "SELECT "+namespaceColumns+` FROM namespace_meta s WHERE s.properties LIKE '%"location":%'`)
	for _, n := range placed {
		l, malformed := storage.Parse(n.properties["location"])
		if malformed == nil && f.Location.Contains(c.files.Canonical(l)) && !by.May(access.Write, access.Namespace(n.levels)) {
			return refusal
		}
	}
	return err
}

// vacated reports whether a claim stands for no file that anybody needs. A purge leaves those that another table names.
func vacated(r sqldb.Reader, cl claim) (bool, error) {
	if cl.state != claimPurged {
		return cl.state == claimTrimming, nil
	}
	keepers, err := sqldb.Value[int64](r, "SELECT COUNT(*) FROM kept_for WHERE table_id = ?", cl.tableID)
	return keepers == 0, err
}

// stagedAt returns the staged creates at, above and below l. They have no claims yet, but their clients are writing there.
func (c *Catalog) stagedAt(r sqldb.Reader, l storage.Location) ([]neighbour, error) {
	return fileindex.Overlapping(r, c.files, l, func(n *neighbour) []any { return []any{&n.location, sqldb.AsJSON(&n.path.Namespace), &n.path.Name} },
		"SELECT location, namespace, name FROM staged_location WHERE", "location")
}

// commons reports whether l encloses the folders that [Catalog.allocate] will give to tables that do not exist yet.
func (c *Catalog) commons(l storage.Location) bool {
	root := c.files.Canonical(c.files.Root())
	return l.Contains(root) || l.Dir() == root && strings.HasSuffix(l.Base(), ".db")
}

// allowAt is [Catalog.refuseTrespass] for a location that is not being claimed.
func (c *Catalog) allowAt(ctx context.Context, f folder) error {
	if c.ledger.Caller(ctx).May(access.Write, access.Catalog) {
		return nil
	}
	r := c.db.Read(ctx)
	rivals, err := c.rivalClaims(r, "", f.Location)
	if err != nil {
		return err
	}
	return c.refuseTrespass(r, f, rivals)
}

// allowPlace refuses a namespace's location if no table could be created there, since it lies in
// the folder of one that the caller may not write. It would keep that table from being registered again.
func (c *Catalog) allowPlace(ctx context.Context, location string) error {
	if l, malformed := storage.Parse(location); malformed == nil { // else each create there is refused
		return c.allowAt(ctx, folder{Folder: tablefiles.Folder{Location: c.files.Canonical(l).Join("TABLE-UUID"), Allocated: true}})
	}
	return nil
}

// lastPath returns where a table is, or was when it was dropped. It is zero, which no grant covers, if nothing tells.
func lastPath(r sqldb.Reader, tableID string) (ledger.Path, error) {
	t, err := tableByID(r, tableID)
	if !errors.Is(err, sqldb.ErrStale) {
		return t.path, err
	}
	for _, kind := range []metadata.Kind{metadata.Table, metadata.View} {
		newestFirst, err := ledger.Generations(r, string(kind), tableID)
		if err != nil {
			return ledger.Path{}, err
		}
		if len(newestFirst) > 0 {
			return newestFirst[0].Path, nil
		}
	}
	return ledger.Path{}, nil
}
