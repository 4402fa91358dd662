package catalog

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// MaxTags is the most tags that a table may have.
const MaxTags = 100

// Contents are the rows that a table or a view owns.
type Contents struct {
	Owner ledger.Optional `json:"owner"`
	// Tags are labels in the catalog, not Iceberg's named snapshots.
	Tags    []string          `json:"tags"`
	Columns []metadata.Column `json:"columns"`
	// Versions are the latest few, newest first.
	Versions []Version `json:"versions"`
}

// A Version is one commit.
type Version struct {
	Version      int64     `json:"version"`
	MetadataFile string    `json:"metadata_location"`
	CommittedAt  time.Time `json:"committed_at"`
}

// An Entry is what the catalog itself knows of a live table or view.
type Entry struct {
	ledger.Path
	EntityType   string `json:"entity_type"`
	EntityID     string `json:"entity_id"`
	Version      int64  `json:"entity_version"`
	UUID         string `json:"uuid"`
	MetadataFile string `json:"metadata_location"`
	// OwnsFiles is false for a registered table that has not been adopted.
	OwnsFiles bool `json:"owns_files"`
	// AsRegistered says that it has been neither changed nor adopted here, so [Catalog.Refresh] loses nothing.
	AsRegistered bool `json:"as_registered"`
	Contents
}

// Entry returns the entry of the table or view that has a name.
func (c *Catalog) Entry(ctx context.Context, p ledger.Path) (Entry, error) {
	if err := c.allow(ctx, access.Read, p); err != nil {
		return Entry{}, err
	}
	r := c.db.Read(ctx)
	t, err := findTable(r, anyKind, p)
	if err != nil {
		return Entry{}, err
	}
	e := Entry{Path: p, EntityType: string(t.kind), EntityID: t.id, Version: t.version, UUID: t.UUID, MetadataFile: t.MetadataFile, OwnsFiles: !t.borrowed()}
	if e.AsRegistered, err = asRegistered(r, &t); err != nil {
		return Entry{}, err
	}
	e.Contents, err = contents(r, " WHERE table_id = ?", t.id)
	return e, err
}

// Contents returns the rows that a deletion holds, or nil if it holds no table or view.
func (c *Catalog) Contents(ctx context.Context, r ledger.Record) (*Contents, error) {
	if !HasFiles(r.EntityType) || !r.State.Active() || r.Follows != "" {
		return nil, nil
	}
	held, err := contents(c.db.Read(ctx), " WHERE table_id = ? AND deletion_id = ?", r.EntityID, r.ID)
	return &held, err
}

func contents(r sqldb.Reader, where string, args ...any) (c Contents, err error) {
	if c.Owner, err = sqldb.Value[ledger.Optional](r, "SELECT owner FROM table_owner"+where, args...); err != nil {
		return c, err
	}
	if c.Tags, err = sqldb.Values[string](r, "SELECT tag FROM table_tag"+where, args...); err != nil {
		return c, err
	}
	slices.Sort(c.Tags) // H2 alone would order them by UTF-16
	if c.Columns, err = readColumns(r, where, args...); err != nil {
		return c, err
	}
	c.Versions, err = sqldb.All(r, func(v *Version) []any { return []any{&v.Version, &v.MetadataFile, &v.CommittedAt} },
		"SELECT version, metadata_location, committed_at FROM table_version"+where+" ORDER BY version DESC", args...)
	return c, err
}

func ownerOf(r sqldb.Reader, tableID string) (string, error) {
	return sqldb.Value[string](r, "SELECT owner FROM table_owner WHERE table_id = ?", tableID)
}

func insertOwner(tx *sqldb.Tx, tableID, owner string) {
	tx.Exec("INSERT INTO table_owner (table_id, owner) VALUES (?, ?)", tableID, owner)
}

// Labels is a change to a table's owner and tags. Spaces around each are ignored.
type Labels struct {
	// Owner is nil to leave the owner, and empty for none.
	Owner      *string  `json:"owner,omitempty"`
	AddTags    []string `json:"add_tags,omitempty"`
	RemoveTags []string `json:"remove_tags,omitempty"`
}

// Label changes the owner and tags of a table or a view. A caller who is not an
// admin cannot take a table from its owner.
func (c *Catalog) Label(ctx context.Context, p ledger.Path, change Labels) error {
	if err := c.allow(ctx, access.Write, p); err != nil {
		return err
	}
	add, err := cleanLabels(change.AddTags)
	if err != nil {
		return err
	}
	remove, err := cleanLabels(change.RemoveTags)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(add, func(tag string) bool { return slices.Contains(remove, tag) }); i >= 0 {
		return problem.Invalid.Errorf("the tag %q is both added and removed", add[i])
	}
	return c.db.Update(ctx, func(tx *sqldb.Tx) error {
		t, err := findTable(tx, anyKind, p)
		if err != nil {
			return err
		}
		t.lock(tx, sqldb.ErrStale)
		return c.relabel(tx, t, Labels{change.Owner, add, remove})
	})
}

// relabel changes the labels of a table that tx has locked. A tag that is both added and removed stays.
func (c *Catalog) relabel(tx *sqldb.Tx, t row, change Labels) error {
	before, err := labelsOf(tx, t.id)
	if err != nil {
		return err
	}
	if change.Owner != nil {
		if err := c.setOwner(tx, &t, strings.TrimSpace(*change.Owner)); err != nil {
			return err
		}
	}
	for _, tag := range slices.Concat(change.AddTags, change.RemoveTags) {
		tx.Exec("DELETE FROM table_tag WHERE table_id = ? AND tag = ?", t.id, tag)
	}
	for _, tag := range change.AddTags {
		tx.Exec("INSERT INTO table_tag (table_id, tag) VALUES (?, ?)", t.id, tag)
	}
	after, err := labelsOf(tx, t.id)
	if err != nil {
		return err
	}
	if len(after.Tags) > MaxTags {
		return errTooManyTags
	}
	return c.record(tx, t, history.Relabelled(before, after)...)
}

func labelsOf(r sqldb.Reader, tableID string) (l history.Labels, err error) {
	if l.Owner, err = ownerOf(r, tableID); err == nil {
		l.Tags, err = tagsOf(r, tableID)
	}
	return l, err
}

var errTooManyTags = problem.Invalid.Errorf("a table may have at most %d tags", MaxTags)

func cleanLabels(labels []string) ([]string, error) {
	if len(labels) > MaxTags {
		return nil, errTooManyTags
	}
	var clean []string
	for _, label := range labels {
		label = strings.TrimSpace(label)
		if err := ledger.CheckName(label); err != nil {
			return nil, problem.Invalid.Errorf("bad tag: %w", err)
		}
		if !slices.Contains(clean, label) {
			clean = append(clean, label)
		}
	}
	return clean, nil
}

func (c *Catalog) setOwner(tx *sqldb.Tx, t *row, owner string) error {
	old, err := ownerOf(tx, t.id)
	if err != nil {
		return err
	}
	if old != "" && old != ledger.CallerOf(tx.Context()).Actor && c.allow(tx.Context(), access.Manage, t.path) != nil {
		return problem.Forbidden.Errorf("only %s, who owns %s, or an admin may change its owner", old, t.path.Dotted())
	}
	tx.Exec("DELETE FROM table_owner WHERE table_id = ?", t.id)
	if owner == "" {
		return nil
	}
	if err := ledger.CheckName(owner); err != nil {
		return problem.Invalid.Errorf("bad owner: %w", err)
	}
	insertOwner(tx, t.id, owner)
	return nil
}
