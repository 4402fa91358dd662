package metadata

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// ErrRepeatedDialect refuses a view with two queries in one dialect. Java's client expects a type of error and words of its own for that.
var ErrRepeatedDialect = problem.Invalid.Narrow("repeated dialect")

const (
	viewHistorySize    = "version.history.num-entries"
	viewMayDropDialect = "replace.drop-dialect.allowed"
)

// viewState is a view's document, taken apart.
type viewState struct {
	head
	currentVersion, currentSchema int64
	schemas, versions, versionLog list
	unknown                       object
}

func takeView(o object) (*viewState, error) {
	v := &viewState{unknown: o}
	if err := v.take(View, o); err != nil {
		return nil, err
	}
	if err := o.take(
		need("current-version-id", &v.currentVersion), need("versions", byVersion.into(&v.versions)),
		need("schemas", bySchema.into(&v.schemas)), may("version-log", byVersion.into(&v.versionLog)),
	); err != nil {
		return nil, err
	}
	return v, v.findCurrentSchema()
}

func (v *viewState) findCurrentSchema() error {
	version := v.versions.find(v.currentVersion)
	if version == nil {
		return fmt.Errorf("the current version, %d, is not among the versions", v.currentVersion)
	}
	_, err := decodeObject(version.raw, need("schema-id", &v.currentSchema))
	if err == nil && v.schemas.find(v.currentSchema) == nil {
		err = fmt.Errorf("the current schema, %d, is not among the schemas", v.currentSchema)
	}
	return err
}

func (v *viewState) document(columns []Column) *Document {
	var w writer
	v.write(View, &w)
	w.int("current-version-id", v.currentVersion)
	w.list("schemas", v.schemas)
	w.list("versions", v.versions)
	w.list("version-log", v.versionLog)
	w.members(v.unknown)
	return &Document{
		head: v.head, kind: View, raw: w.finish(), columns: columns, snapshot: noSnapshot,
		view: func() (*viewState, error) { return v, nil },
	}
}

// A viewEdit applies one commit to a copy of a view's state. It follows Java's
// ViewMetadata.Builder.
type viewEdit struct {
	viewState
	edit
	newVersions map[int64]bool
}

var viewActions = map[string]func(*viewEdit, object) error{
	"add-schema": func(e *viewEdit, u object) error {
		_, err := e.addSchemaTo(&e.schemas, u)
		return err
	},
	"add-view-version": (*viewEdit).addVersion,
	"set-current-view-version": func(e *viewEdit, u object) error {
		chosen, err := e.choose(u, "view-version-id", e.versions, byVersion)
		if err == nil {
			set(&e.edit, &e.currentVersion, chosen.id)
		}
		return err
	},
}

func (e *viewEdit) addVersion(update object) error {
	var version object
	var id int32
	var at int64
	var namespace array[string]
	if err := update.read(need("view-version", &version)); err != nil {
		return err
	}
	if err := version.read(
		need("version-id", &id), need("timestamp-ms", &at), need("summary", new(Properties)),
		need("default-namespace", &namespace), may("default-catalog", new(string)),
	); err != nil {
		return err
	}
	if strings.ContainsRune(strings.Join(namespace, ""), 0) {
		return errors.New("default-namespace has a NUL character")
	}
	schema, err := e.choose(version, "schema-id", e.schemas, bySchema)
	if err != nil {
		return err
	}
	version.setInt("schema-id", schema.id)
	added := byVersion.numbered(version, e.versions.nextID(max(1, int64(id))))
	added.at = at
	if added.id > math.MaxInt32 {
		return fmt.Errorf("the next version-id, %d, is out of range", added.id)
	}
	if _, err := dialectsOf(added); err != nil {
		return err
	}
	if e.addOnce(&e.versions, added, byVersion) {
		e.newVersions[added.id] = true
	}
	return nil
}

// dialectsOf returns the dialects of a version's SQL, in lower case.
func dialectsOf(version *entry) ([]string, error) {
	var representations []object
	if _, err := decodeObject(version.raw, need("representations", &representations)); err != nil {
		return nil, err
	}
	if len(representations) == 0 {
		return nil, errors.New("a view version needs at least one representation")
	}
	var dialects []string
	for _, r := range representations {
		var kind, dialect string
		if err := r.read(need("type", &kind)); err != nil {
			return nil, err
		}
		if !strings.EqualFold(kind, "sql") {
			continue
		}
		if err := r.read(need("sql", new(string)), need("dialect", &dialect)); err != nil {
			return nil, err
		}
		if dialect = strings.ToLower(dialect); slices.Contains(dialects, dialect) {
			return nil, ErrRepeatedDialect.Errorf("Invalid view version: Cannot add multiple queries for dialect %s", dialect)
		}
		dialects = append(dialects, dialect)
	}
	return dialects, nil
}

// applyToView returns the view after updates. base is nil for a new view.
func applyToView(before *viewState, updates []update, base *Document) (*Document, error) {
	e := &viewEdit{viewState: *before, newVersions: map[int64]bool{}}
	e.edit = newEdit(View, &e.head)
	e.baseSchema = before.schemas.find(before.currentSchema)
	if err := run(&e.edit, e, viewActions, updates); err != nil {
		return nil, err
	}
	if base != nil && !e.changed {
		return base, nil
	}
	if err := cmp.Or(e.findCurrentSchema(), e.checkProperties(e.changedProperties(base))); err != nil {
		return nil, err
	}
	if e.currentVersion != before.currentVersion {
		if err := e.replace(before.versions.find(before.currentVersion)); err != nil {
			return nil, err
		}
	}
	if err := e.expireVersions(); err != nil {
		return nil, err
	}
	schema, err := e.schema(e.schemas.find(e.currentSchema))
	if err != nil {
		return nil, err
	}
	after := e.viewState
	return after.document(columnsOf(schema)), nil
}

// replace logs that the current version has taken the place of old, if any.
func (e *viewEdit) replace(old *entry) error {
	current, at := e.versions.find(e.currentVersion), e.now
	if e.newVersions[current.id] {
		at = current.at
	}
	e.versionLog = e.versionLog.with(byVersion.logged(current.id, at))
	if old == nil || isTrue(e.properties[viewMayDropDialect]) {
		return nil
	}
	had, err := dialectsOf(old)
	if err != nil {
		return err
	}
	has, err := dialectsOf(current)
	if err == nil && slices.ContainsFunc(had, func(dialect string) bool { return !slices.Contains(has, dialect) }) {
		err = fmt.Errorf("cannot replace view due to loss of view dialects (%s=false): it had %v, and would have %v", viewMayDropDialect, had, has)
	}
	return err
}

// expireVersions keeps the current version, those just added, and as many of
// the newest others as the view's history size allows.
func (e *viewEdit) expireVersions() error {
	size, err := e.intProperty(viewHistorySize, 10)
	if err != nil {
		return err
	}
	if size < 1 {
		return fmt.Errorf("%s must be positive but was %d", viewHistorySize, size)
	}
	keep := e.newVersions
	keep[e.currentVersion] = true
	for _, version := range slices.SortedFunc(slices.Values(e.versions), func(a, b *entry) int { return cmp.Compare(b.id, a.id) }) {
		if len(keep) < size {
			keep[version.id] = true
		}
	}
	e.versions = e.versions.without(func(version *entry) bool { return !keep[version.id] })
	e.versionLog = e.versionLog.unbroken(e.versions)
	return nil
}
