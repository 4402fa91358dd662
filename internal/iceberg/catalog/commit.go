package catalog

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprieve-project/reprieve/internal/iceberg/fileindex"
	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// maxCommitRuns bounds how often a commit is applied to a newer version of its table.
const maxCommitRuns = 100

// MaxTransaction is the most tables that one transaction may change.
const MaxTransaction = 1000

// ErrOvertaken says that a table changed between a commit's read and its write.
var ErrOvertaken = errors.New("another change came first")

// A Commit is a change to one table or view.
type Commit struct {
	Path   ledger.Path
	Change metadata.Change
	// base, if set, is the only metadata file that the change may be applied to.
	base string
}

// A prepared commit has its new metadata file written, and waits for the transaction.
type prepared struct {
	*newTable       // whose row has the new file, and the old version
	base      Table // zero for the commit of a staged create
	written   bool  // false if the commit changes nothing
	staged    staging
}

// Commit changes a table or a view. If another commit comes first, it is applied
// again for as long as its requirements hold.
func (c *Catalog) Commit(ctx context.Context, kind metadata.Kind, commit Commit) (Table, error) {
	if err := c.allow(ctx, access.Write, commit.Path); err != nil {
		return Table{}, err
	}
	return c.onceTable(ctx, kind, commit.Path, func() (Table, error) { return c.commit(ctx, kind, []Commit{commit}) })
}

// CommitAll changes several tables, all or none.
func (c *Catalog) CommitAll(ctx context.Context, commits []Commit) error {
	if len(commits) > MaxTransaction {
		return problem.Invalid.Errorf("the transaction changes %d tables, more than the limit of %d", len(commits), MaxTransaction)
	}
	seen := map[string]bool{}
	for _, commit := range commits {
		if err := c.allow(ctx, access.Write, commit.Path); err != nil {
			return err
		}
		if seen[tableKey(commit.Path)] {
			return problem.Invalid.Errorf("the transaction changes %s twice", commit.Path.Dotted())
		}
		seen[tableKey(commit.Path)] = true
	}
	if len(commits) == 0 {
		return nil
	}
	_, err := once(ctx, c, func() (Table, error) { return c.commit(ctx, metadata.Table, commits) })
	return err
}

// commit returns the first of the tables, as it leaves it.
func (c *Catalog) commit(ctx context.Context, kind metadata.Kind, commits []Commit) (Table, error) {
	done, err := c.commitLocks.lock(ctx, commits)
	if err != nil {
		return Table{}, err
	}
	defer done()
	for run := 1; ; run++ {
		table, err := c.tryCommit(ctx, kind, commits)
		if !errors.Is(err, ErrOvertaken) {
			return table, err
		}
		if run == maxCommitRuns {
			return Table{}, metadata.ErrRequirement.Errorf("Commit failed: %d other commits came first; try again", run)
		}
		time.Sleep(rand.N(time.Duration(run) * 2 * time.Millisecond))
	}
}

func (c *Catalog) tryCommit(ctx context.Context, kind metadata.Kind, commits []Commit) (result Table, err error) {
	var all []*prepared
	defer func() { err = c.giveUp(ctx, err, all) }()
	var changes []fileindex.Change
	for _, commit := range commits {
		p, err := c.prepare(ctx, kind, commit)
		if err != nil {
			return Table{}, err
		}
		all = append(all, p)
		if p.written {
			change, err := c.write(ctx, p)
			if err != nil {
				return Table{}, err
			}
			changes = append(changes, change)
		}
	}
	if result = all[0].table(); len(all) == 1 && !all[0].written && !keyed(ctx) {
		return result, nil
	}
	slices.SortFunc(all, func(a, b *prepared) int { return strings.Compare(a.id, b.id) }) // the lock order
	err = c.index.Update(ctx, changes, func(tx *sqldb.Tx) error {
		c.remember(tx, outcome[Table]{Value: result})
		for _, p := range all {
			if err := c.apply(tx, p); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return Table{}, refuseCreate(err)
	}
	for _, p := range all {
		c.trimMetadata(ctx, p)
	}
	return result, nil
}

// write claims any new locations of a commit, writes its metadata file, and returns what the file index must be told.
func (c *Catalog) write(ctx context.Context, p *prepared) (change fileindex.Change, err error) {
	if err := c.claimFolders(ctx, p); err != nil {
		return change, err
	}
	if err := c.writeDocument(ctx, p.newTable, p.base.MetadataFile); err != nil {
		return change, err
	}
	change, err = c.indexChange(p.id, p.MetadataFile, p.doc, p.base.Document)
	if change.New { // Without a record of the staging, any purge may have come since.
		change.Since = cmp.Or(p.staged.at, time.UnixMicro(1))
	}
	return change, err
}

// giveUp takes back what [Catalog.write] did for commits that have failed with cause, if
// they have. It returns what their caller is to be told.
func (c *Catalog) giveUp(ctx context.Context, cause error, all []*prepared) error {
	if cause == nil {
		return nil
	}
	var written []*newTable
	for _, p := range all {
		c.cancelClaim(ctx, p.claims)
		if !p.writtenAt.IsZero() {
			written = append(written, p.newTable)
		}
	}
	return c.abandon(ctx, cause, written...)
}

// refuseCreate words a taken name as the failure of a staged create's requirement.
func refuseCreate(err error) error {
	if taken := new(ledger.NameTakenError); errors.As(err, &taken) && taken.Holder == (ledger.Holder{EntityType: string(metadata.Table), EntityID: taken.Holder.EntityID}) {
		return metadata.ErrRequirement.Errorf("Requirement failed: table already exists: %s", taken.Path.Dotted())
	}
	return refuseName(string(metadata.Table), err)
}

// prepare works out a commit's document.
func (c *Catalog) prepare(ctx context.Context, kind metadata.Kind, commit Commit) (*prepared, error) {
	p, change := &prepared{}, commit.Change
	var err error
	if kind == metadata.Table && change.Creates() {
		if p.newTable, err = c.checkNewName(ctx, kind, commit.Path); err != nil {
			return nil, refuseCreate(err)
		}
	} else {
		p.newTable = &newTable{}
		if p.row, p.base, err = c.load(ctx, kind, commit.Path); err != nil {
			return nil, err
		}
		if commit.base != "" && commit.base != p.base.MetadataFile {
			return nil, metadata.ErrRequirement.Errorf("Commit failed: another commit came first")
		}
		p.denyGC = p.base.DenyGC
	}
	p.doc, err = change.Apply(kind, p.base.Document, p.base.MetadataFile, func(id uuid.UUID) string { return c.allocate(p.namespace, p.path.Name, id) })
	if p.written = p.doc != p.base.Document; err == nil && p.written && p.base.Document != nil {
		err = c.refuseReplacement(c.db.Read(ctx), &p.row, p.base.Document, p.doc)
	}
	return p, err
}

func (c *Catalog) claimFolders(ctx context.Context, p *prepared) (err error) {
	if p.base.Document != nil && slices.Equal(spelledFolders(p.doc), spelledFolders(p.base.Document)) {
		return nil
	}
	if p.base.Document != nil {
		p.claims, err = c.claimNewFolders(ctx, p.id, p.doc)
		return err
	}
	folders, err := c.folders(p.doc)
	if err != nil {
		return err
	}
	if p.staged, err = c.resumeStaged(ctx, p.doc, folders); err != nil {
		return err
	}
	p.claims, err = c.beginClaim(ctx, folders)
	return err
}

// apply points a table's rows at its new metadata file.
func (c *Catalog) apply(tx *sqldb.Tx, p *prepared) error {
	switch {
	case p.base.Document == nil:
		p.staged.end(tx, p.doc.UUID())
		if len(p.staged.folders) > 0 {
			c.inheritDeferred(tx, p.doc.UUID(), p.id)
		}
		return c.insert(tx, p.newTable)
	case !p.written:
		p.lock(tx, ErrOvertaken) // its requirements must hold when the others commit
		return nil
	}
	p.update(tx, ErrOvertaken, "metadata_location = ?, table_uuid = ?, gc_disabled = ?, row_count = ?, byte_count = ?, measured = 1, version = version + 1",
		p.MetadataFile, p.doc.UUID(), gcDisabled(p.doc), p.doc.RowCount(), p.doc.ByteCount())
	c.insertVersion(tx, p.id, p.version+1, p.MetadataFile)
	c.journal.Add(tx, p.id, p.unsynced)
	if columns := p.doc.Columns(); !slices.Equal(columns, p.base.Document.Columns()) {
		replaceColumns(tx, p.id, columns)
	}
	c.confirmClaim(tx, p.id, p.claims)
	if !p.doc.GCEnabled() {
		c.ledger.Changed(tx) // A database that forgot this commit would purge the files that it borrows.
	}
	tx.After(func() { c.documents.Put(p.id, p.MetadataFile, p.doc) })
	after := p.row
	after.version++
	return c.record(tx, after, history.Committed(p.base.Document, p.base.MetadataFile, p.doc, p.MetadataFile))
}

// claimNewFolders claims the locations of a document that its table has not had.
func (c *Catalog) claimNewFolders(ctx context.Context, tableID string, doc *metadata.Document) (pendingClaims, error) {
	folders, err := c.folders(doc)
	if err != nil {
		return pendingClaims{}, err
	}
	r := c.db.Read(ctx)
	had, err := c.foldersOf(r, tableID)
	if err != nil {
		return pendingClaims{}, err
	}
	// It needs no claim to move into its own data path, but its orphan cleanup then looks there.
	if base := folders[0].Location; slices.ContainsFunc(had, func(f folder) bool { return f.dataPath && f.Location == base }) {
		rivals, err := c.rivalClaims(r, tableID, base)
		if err == nil {
			err = c.refuseHeld(r, base, rivals)
		}
		if err != nil {
			return pendingClaims{}, err
		}
	}
	return c.beginClaim(ctx, uncovered(folders, had))
}
