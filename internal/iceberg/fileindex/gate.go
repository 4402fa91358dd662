package fileindex

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// A purge must either see a commit's task, or have the commit see the purge. The
// rows of purge_gate decide which. A commit that adds files locks one of them for
// as long as its transaction lasts, and a purge begins by updating them all. While
// they say that the gate is open, no purge has run lately and a commit checks nothing.

// gateSlots is the number of those rows, which keeps commits from waiting for each other.
const gateSlots = 64

// lateCommit is how long the gate stays closed after a purge: a client finds a file some time before it commits.
const lateCommit = 5 * time.Minute

var errGateClosed = errors.New("a purge may be running")

// A Change is one table's part in a transaction.
type Change struct {
	TableID string
	// Folders are the table's locations after the change, its base location first.
	Folders      []storage.Location
	MetadataFile string
	Added        metadata.Addition
	// New says that the table enters the index, and Whole that it comes with a past that Added does not tell of.
	New, Whole bool
	// Replaced is the metadata file before, if there was one, and Removes says that snapshots or statistics have gone since.
	Replaced string
	Removes  bool
	// Since, if set, is when the client began to write the files.
	Since time.Time
}

func (c *Change) addsFiles() bool {
	return c.Whole || len(c.Added.Snapshots) > 0 || len(c.Added.Statistics) > 0
}

// Update is [sqldb.DB.Update] for a transaction that makes tables name files. It
// fails with a [problem.Conflict] if a running purge may remove one of them.
func (x *Index) Update(ctx context.Context, changes []Change, write func(*sqldb.Tx) error) error {
	update := func(check func(*sqldb.Tx) error) error {
		return x.db.Update(ctx, func(tx *sqldb.Tx) error {
			if err := check(tx); err != nil {
				return err
			}
			if err := write(tx); err != nil {
				return err
			}
			for _, c := range changes {
				x.note(tx, c)
			}
			return nil
		})
	}
	for _, c := range changes {
		if c.Removes && slices.ContainsFunc(c.Folders, storage.Location.IsLocal) {
			// Told that the commit is made, the client deletes the files.
			if err := x.Cover(ctx, c.TableID); err != nil {
				return err
			}
		}
	}
	slot := x.slot.Add(1) % gateSlots
	err := update(func(tx *sqldb.Tx) error {
		if slices.ContainsFunc(changes, func(c Change) bool { return c.addsFiles() && !c.Since.IsZero() }) {
			return errGateClosed // It may have closed and opened again since then.
		}
		if slices.ContainsFunc(changes, func(c Change) bool { return c.addsFiles() }) {
			tx.ExecOne(errGateClosed, "UPDATE purge_gate SET closed = closed WHERE slot = ? AND closed = 0", slot)
		}
		return nil
	})
	for errors.Is(err, errGateClosed) {
		var check func(*sqldb.Tx) error
		if check, err = x.inspect(ctx, changes, slot); err == nil {
			err = update(check)
		}
	}
	return err
}

// inspect refuses changes that name a file which a purge has removed. It returns the check for their transaction,
// which refuses them if a running purge may remove one, and fails with errGateClosed if one has finished in between.
func (x *Index) inspect(ctx context.Context, changes []Change, slot uint32) (check func(*sqldb.Tx) error, err error) {
	start, named := x.ledger.Now(), make([][]storage.Location, len(changes))
	for i, c := range changes {
		if named[i], err = x.named(ctx, c); err == nil && !c.Whole {
			err = x.tables.RefusePurged(ctx, named[i], cmp.Or(c.Since, start.Add(-lateCommit)))
		}
		if err != nil {
			return nil, err
		}
	}
	return func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE purge_gate SET closed = closed WHERE slot = ?", slot)
		running, err := sqldb.All(tx, func(f *purgedFolder) []any { return []any{&f.tableID, &f.Location, &f.Base} },
			"SELECT table_id, location, base FROM running_purge")
		for i := 0; err == nil && i < len(changes); i++ {
			err = x.refusePurged(tx, changes[i], named[i], running)
		}
		if err != nil {
			return err
		}
		if emptied, err := x.tables.Emptied(tx, slices.Concat(named...), start); err != nil || emptied {
			return cmp.Or(err, errGateClosed)
		}
		return nil
	}, nil
}

func (x *Index) note(tx *sqldb.Tx, c Change) {
	if c.New {
		tx.Exec("INSERT INTO indexed_table (table_id, home, copied) VALUES (?, ?, ?)", c.TableID, c.Folders[0], x.files.HasLocalRoot())
		if l, err := storage.Parse(c.MetadataFile); err == nil && !c.addsFiles() && !l.IsLocal() && c.Folders[0].Contains(l) {
			return
		}
	}
	x.enqueue(tx, c.TableID, work{Addition: c.Added, MetadataFile: c.MetadataFile, Replaced: c.Replaced, First: c.New, Whole: c.Whole})
	if c.Removes {
		x.tables.Removed(tx, c.TableID)
	}
}

// named reads the files that a change adds.
func (x *Index) named(ctx context.Context, c Change) (files []storage.Location, err error) {
	found := func(ref tablefiles.Reference) error {
		files = append(files, ref.Location)
		return nil
	}
	if c.Whole {
		_, err = tablefiles.Trace(ctx, x.files, nil, tablefiles.Reach{MetadataFile: c.MetadataFile}, found)
	} else {
		_, err = tablefiles.TraceAddition(ctx, x.files, nil, c.Added, found)
	}
	return files, err
}

// A Folder is one in which a purge removes files.
type Folder struct {
	Location storage.Location
	// Base is set for a table's location, and not for a mere data path. The index need
	// not have the table's files there, unless another table's location lies inside.
	Base bool
}

type purgedFolder struct {
	tableID string
	Folder
}

func (x *Index) refusePurged(r sqldb.Reader, c Change, named []storage.Location, running []purgedFolder) error {
	for _, purge := range running {
		folder := x.files.Canonical(purge.Location)
		inside := slices.DeleteFunc(slices.Clone(named), func(l storage.Location) bool { return !folder.Contains(l) })
		namers, err := x.Namers(r, inside, "")
		if err != nil {
			return err
		}
		for _, l := range inside {
			inOwnFolder := slices.ContainsFunc(c.Folders, func(own storage.Location) bool { return folder.Contains(own) && own.Contains(l) })
			if !slices.Contains(namers[l], c.TableID) && (slices.Contains(namers[l], purge.tableID) || purge.Base && !inOwnFolder) {
				return problem.Conflict.Errorf("%s is being purged or vacuumed, so no table can take it", l)
			}
		}
	}
	return nil
}

// BeginPurge refuses, from now until [Index.EndPurge], each commit that names a file which the purge
// of a table may remove. The purge's own files must be in the index by now, and it must then catch up again.
func (x *Index) BeginPurge(tx *sqldb.Tx, tableID string, folders []Folder) {
	lockGate(tx)
	tx.Exec("UPDATE purge_gate SET closed = closed + 1")
	x.EndPurge(tx, tableID)
	for _, f := range folders {
		tx.Exec("INSERT INTO running_purge (table_id, location, base) VALUES (?, ?, ?)", tableID, f.Location, f.Base)
	}
}

// EndPurge ends what [Index.BeginPurge] began.
func (x *Index) EndPurge(tx *sqldb.Tx, tableID string) {
	tx.Exec("DELETE FROM running_purge WHERE table_id = ?", tableID)
}

// lockGate comes before an update of all the gate's rows, so that two such cannot deadlock.
func lockGate(tx *sqldb.Tx) { tx.Exec("UPDATE purge_gate SET closed = closed WHERE slot = 0") }

// A gateKeeper opens the gate once it has seen no purge for [lateCommit].
type gateKeeper struct {
	*Index
	begun     int64
	idleSince time.Time
}

func (g *gateKeeper) step(ctx context.Context) error {
	const idle = "SELECT closed FROM purge_gate WHERE slot = 0 AND NOT EXISTS (SELECT 1 FROM running_purge)"
	begun, err := sqldb.Value[int64](g.db.Read(ctx), idle)
	if now := g.ledger.Now(); err != nil || begun == 0 || begun != g.begun {
		g.begun, g.idleSince = begun, now
		return err
	} else if now.Sub(g.idleSince) < lateCommit {
		return nil
	}
	return g.db.Update(ctx, func(tx *sqldb.Tx) error {
		lockGate(tx)
		still, err := sqldb.Value[int64](tx, idle)
		if still == begun {
			tx.Exec("UPDATE purge_gate SET closed = 0")
		}
		return err
	})
}
