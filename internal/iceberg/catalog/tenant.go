package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A tenant is a table whose files a client reaches by its name: a live one, a
// dropped one that Spark's PURGE is still at, or a staged create.
type tenant struct {
	id      string // of a staged create, its UUID
	staged  bool
	dropped bool
	folders []folder
}

// A visit decides which files one caller may reach through one table's name.
type visit struct {
	*Catalog
	r      sqldb.Reader
	by     ledger.Caller
	path   ledger.Path
	action access.Action

	tenants []*tenant
	// barred has, for each folder that was asked about, the other tables there that the caller may not touch.
	barred map[storage.Location][]neighbour
}

// A neighbour is another table's claim.
type neighbour struct {
	id       string
	location storage.Location
	state    claimState
	path     ledger.Path
}

func (c *Catalog) visit(ctx context.Context, p ledger.Path, action access.Action) (*visit, error) {
	v := &visit{Catalog: c, r: c.db.Read(ctx), by: c.ledger.Caller(ctx), path: p, action: action, barred: map[storage.Location][]neighbour{}}
	if err := v.by.Allow(action, access.Table(p.Namespace, p.Name)); err != nil {
		return nil, err
	}
	t, err := c.lookUp(ctx, metadata.Table, p)
	if errors.Is(err, ErrNoTable) {
		return v, nil
	} else if err != nil {
		return nil, err
	}
	folders, err := c.foldersOf(v.r, t.id)
	v.tenants = []*tenant{{id: t.id, folders: folders}}
	return v, err
}

// stagedTenants returns the staged creates of the name, the latest first. Only who may write it sees them.
func (v *visit) stagedTenants() (all []*tenant, err error) {
	if !v.by.May(access.Write, access.Table(v.path.Namespace, v.path.Name)) {
		return nil, nil
	}
	rows, err := sqldb.All(v.r, func(cl *claim) []any { return []any{&cl.tableID, &cl.Location, &cl.Allocated} },
		"SELECT table_uuid, location, allocated FROM staged_location WHERE name_key = ? ORDER BY staged_at DESC, table_uuid", tableKey(v.path))
	for _, cl := range rows {
		i := slices.IndexFunc(all, func(t *tenant) bool { return t.id == cl.tableID })
		if i < 0 {
			i, all = len(all), append(all, &tenant{id: cl.tableID, staged: true})
		}
		all[i].folders = append(all[i].folders, cl.folder)
	}
	return all, err
}

// droppedTenants returns the restorable tables that had the name, and have a location at l.
func (v *visit) droppedTenants(l storage.Location) (all []*tenant, err error) {
	claims, err := v.neighbours(l)
	for _, n := range claims {
		if n.state != claimUsed || !n.location.Contains(l) || n.path.Name != v.path.Name || !slices.Equal(n.path.Namespace, v.path.Namespace) {
			continue
		}
		s, err := v.standingOf(v.r, n.id)
		if err != nil {
			return nil, err
		}
		if s.dropped.State == ledger.Deleted && !s.details.Unregistered {
			t := &tenant{id: n.id, dropped: true}
			for _, cl := range s.claims {
				t.folders = append(t.folders, cl.folder)
			}
			all = append(all, t)
		}
	}
	return all, err
}

// admit returns the table and the folder through which the caller may reach l, and all that is below it.
func (v *visit) admit(l storage.Location) (*tenant, folder, error) {
	for _, more := range []func() ([]*tenant, error){
		func() ([]*tenant, error) { return nil, nil },
		v.stagedTenants,
		func() ([]*tenant, error) { return v.droppedTenants(l) },
	} {
		found, err := more()
		if err != nil {
			return nil, folder{}, err
		}
		for _, t := range found {
			if !slices.ContainsFunc(v.tenants, func(known *tenant) bool { return known.id == t.id }) {
				v.tenants = append(v.tenants, t)
			}
		}
		for _, t := range v.tenants {
			for _, f := range v.lendable(t) {
				if f.Location.Contains(l) {
					return t, f, v.refuseShared(t, f, l)
				}
			}
		}
	}
	return nil, folder{}, problem.Forbidden.Errorf("%s is not in a location of the table %s", l, v.path.Dotted())
}

// lendable returns a table's folders in S3, without those that lie in another of them.
func (v *visit) lendable(t *tenant) []folder {
	return slices.DeleteFunc(slices.Clone(t.folders), func(f folder) bool {
		return f.Location.IsLocal() || !v.files.Covers(f.Location) ||
			slices.ContainsFunc(t.folders, func(outer folder) bool { return outer.Location != f.Location && outer.Location.Contains(f.Location) })
	})
}

// refuseShared refuses l, which lies in a table's folder f, if the caller would reach
// there the files of another table on which they lack the same right.
func (v *visit) refuseShared(t *tenant, f folder, l storage.Location) error {
	if v.by.May(v.action, access.Catalog) {
		return nil
	}
	if v.commons(f.Location) {
		return problem.Forbidden.Errorf("the location %s is the folder of a namespace, where any new table may come to lie: give %s a location of its own", f.Location, v.path.Dotted())
	}
	barred, known := v.barred[f.Location]
	if !known {
		all, err := v.neighbours(f.Location)
		if err != nil {
			return err
		}
		barred = slices.DeleteFunc(all, func(n neighbour) bool {
			// A table around a folder that the catalog made has no files in it.
			around := f.Allocated && !f.Location.Contains(n.location)
			return n.id == t.id || around || v.by.May(v.action, access.Table(n.path.Namespace, n.path.Name))
		})
		v.barred[f.Location] = barred
	}
	for _, n := range barred {
		if !n.location.Contains(l) && !l.Contains(n.location) {
			continue
		}
		other := "another table"
		if v.by.May(access.Read, access.Table(n.path.Namespace, n.path.Name)) {
			other = n.path.Dotted()
		}
		return problem.Forbidden.Errorf("%s shares the location %s with %s, live or dropped, on which %s is not a %s, and access to the location would open that table's files: "+
			"give each team a location and a write.data.path of its own", v.path.Dotted(), f.Location, other, v.by.Actor, v.action.Role())
	}
	return nil
}

// neighbours returns the tables that have, or have left, files at, above or below l.
func (v *visit) neighbours(l storage.Location) ([]neighbour, error) {
	all, err := fileindex.Overlapping(v.r, v.files, l, func(n *neighbour) []any {
		return []any{&n.id, &n.location, &n.state, &n.path.Name, sqldb.AsJSON(&n.path.Namespace)}
	}, `SELECT c.table_id, c.location, c.state, t.name, s.levels FROM location_claim c LEFT JOIN table_meta t ON t.table_id = c.table_id
		LEFT JOIN namespace_meta s ON s.namespace_id = t.namespace_id WHERE`, "c.location")
	all = slices.DeleteFunc(all, func(n neighbour) bool {
		return n.state == claimPurged || n.state == claimTrimming || n.state == claimPending
	})
	for i := 0; err == nil && i < len(all); i++ {
		if n := &all[i]; n.path.Name == "" {
			var s standing
			s, err = v.standingOf(v.r, n.id)
			n.path = s.dropped.Path
		}
	}
	return all, err
}

// A Loan is keys to one table's files.
type Loan struct {
	storage.Keys
	// Prefix begins every location that they open. It is empty if the table has none in S3, and then there are no keys.
	Prefix string
}

// Lend returns keys to the files of a live or staged table, which write only if the caller may.
// A stagedUUID picks one of several staged creates. The server has --s3-access vend.
func (c *Catalog) Lend(ctx context.Context, p ledger.Path, stagedUUID string) (loan Loan, err error) {
	action := access.Read
	if c.ledger.May(ctx, access.Write, string(metadata.Table), p) {
		action = access.Write
	}
	v, err := c.visit(ctx, p, action)
	if err == nil && (len(v.tenants) == 0 || stagedUUID != "") {
		v.tenants, err = v.stagedTenants()
		v.tenants = slices.DeleteFunc(v.tenants, func(t *tenant) bool { return t.id != cmp.Or(stagedUUID, t.id) })
	}
	if err != nil {
		return loan, err
	} else if len(v.tenants) == 0 {
		return loan, noSuch(metadata.Table, p)
	}
	var folders []storage.Location
	lent := v.lendable(v.tenants[0])
	for _, f := range lent {
		folders, loan.Prefix = append(folders, f.Location), cmp.Or(loan.Prefix, string(f.Location))
		for !strings.HasPrefix(string(f.Location), loan.Prefix) {
			loan.Prefix = loan.Prefix[:strings.LastIndexByte(strings.TrimSuffix(loan.Prefix, "/"), '/')+1]
		}
	}
	if len(folders) > 0 {
		loan.Keys, err = c.Delegate.Vendor.Keys(ctx, v.by.Actor, folders, action == access.Write, func() error {
			for _, f := range lent {
				if err := v.refuseShared(v.tenants[0], f, f.Location); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return loan, err
}

// Sign signs a client's read, listing or write of a table's files. The server has --s3-access sign.
func (c *Catalog) Sign(ctx context.Context, p ledger.Path, req storage.Request) (storage.Signed, error) {
	action := access.Write
	if req.Operation == storage.OpRead || req.Operation == storage.OpList {
		action = access.Read
	}
	v, err := c.visit(ctx, p, action)
	if err != nil {
		return storage.Signed{}, err
	}
	t, f, err := v.admit(req.Target)
	switch {
	case err != nil || action == access.Read:
	case t.dropped: // A restore must find its files as they were.
		err = problem.Forbidden.Errorf("the table %s has been dropped, so its files cannot be written: restore it first", p.Dotted())
	default:
		err = c.cancelDeferred(ctx, req.Target)
	}
	if err != nil {
		return storage.Signed{}, err
	}
	return c.Delegate.Signer.Sign(ctx, req, f.Location)
}

// keysCannotDelete reports whether a table has files that only the server can remove, since it vends keys to a bucket without versioning.
func (c *Catalog) keysCannotDelete(ctx context.Context, claims []claim) (bool, error) {
	for _, cl := range claims {
		if c.Delegate.Vendor != nil && !cl.Location.IsLocal() && c.files.Covers(cl.Location) {
			if deletable, err := c.Delegate.Vendor.Deletable(ctx, cl.Location); err != nil || !deletable {
				return err == nil, err
			}
		}
	}
	return false, nil
}
