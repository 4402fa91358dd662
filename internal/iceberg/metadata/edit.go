package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// lastAdded, in place of an id, means the one that this commit added last.
const lastAdded = -1

// An edit is a commit in progress: the part that tables and views have in common.
type edit struct {
	kind    Kind
	target  *head
	now     int64
	changed bool
	// baseSchema was the current schema before the commit. It is nil in a create.
	baseSchema *entry
	added      map[layout]int64           // the id that lastAdded stands for, in each list
	shapes     map[*entry]string          // caches shapeOf
	parsed     map[*entry]*iceberg.Schema // caches parseSchema
	indexes    map[*iceberg.Schema]*fieldIndex
}

func newEdit(kind Kind, target *head) edit {
	target.properties = cloneProperties(target.properties)
	return edit{
		kind: kind, target: target, now: time.Now().UnixMilli(),
		added: map[layout]int64{}, shapes: map[*entry]string{}, parsed: map[*entry]*iceberg.Schema{},
		indexes: map[*iceberg.Schema]*fieldIndex{},
	}
}

var commonActions = map[string]func(*edit, object) error{
	"assign-uuid":            (*edit).assignUUID,
	"upgrade-format-version": (*edit).upgradeFormat,
	"set-location":           (*edit).setLocation,
	"set-properties":         (*edit).setProperties,
	"remove-properties":      (*edit).removeProperties,
}

// run applies updates, each of which is among actions or commonActions, to editor.
func run[E any](e *edit, editor E, actions map[string]func(E, object) error, updates []update) error {
	for _, u := range updates {
		var err error
		if act, ok := actions[u.action]; ok {
			err = act(editor, u.members)
		} else {
			err = commonActions[u.action](e, u.members)
		}
		if errors.Is(err, ErrRequirement) {
			return err
		}
		if err != nil {
			return fmt.Errorf("%s: %w", u.action, err)
		}
	}
	return nil
}

// set assigns value to field, and notes whether that changes the document.
func set[T comparable](e *edit, field *T, value T) {
	e.changed = e.changed || *field != value
	*field = value
}

func (e *edit) assignUUID(update object) error {
	var id uuid.UUID
	if err := update.read(need("uuid", &id)); err != nil {
		return err
	}
	if e.target.uuid == "" {
		set(e, &e.target.uuid, id.String())
	} else if !strings.EqualFold(e.target.uuid, id.String()) {
		return fmt.Errorf("cannot reassign uuid %s", e.target.uuid)
	}
	return nil
}

func (e *edit) upgradeFormat(update object) error {
	var format int64
	if err := update.read(need("format-version", &format)); err != nil {
		return err
	}
	if format < e.target.format {
		return fmt.Errorf("cannot downgrade v%d %s to v%d", e.target.format, e.kind, format)
	}
	set(e, &e.target.format, format)
	return e.kind.checkFormat(format)
}

func (e *edit) setLocation(update object) error {
	var location string
	if err := update.read(need("location", &location)); err != nil {
		return err
	}
	if location == "" {
		return errors.New("location is empty")
	}
	set(e, &e.target.location, trimLocation(location))
	return nil
}

func (e *edit) setProperties(update object) error {
	var values Properties
	if err := update.read(need("updates", &values)); err != nil {
		return err
	}
	for key, value := range withoutGCDenied(values) {
		if old, ok := e.target.properties[key]; !ok || old != value {
			e.target.properties[key], e.changed = value, true
		}
	}
	return nil
}

func (e *edit) removeProperties(update object) error {
	var keys []string
	err := update.read(need("removals", &keys))
	for _, key := range keys {
		if _, ok := e.target.properties[key]; ok {
			delete(e.target.properties, key)
			e.changed = true
		}
	}
	return err
}

func (e *edit) intProperty(key string, fallback int) (int, error) {
	text, ok := e.target.properties[key]
	if !ok {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("property %s must be a whole number, but is %q", key, text)
	}
	return int(n), nil
}

// addOnce appends added, unless entries has one that differs at most in its id
// and time, and reports whether it did. lastAdded then stands for whichever is in the list.
func (e *edit) addOnce(entries *list, added *entry, by layout) bool {
	shape := func(of *entry) string {
		if e.shapes[of] == "" {
			e.shapes[of] = shapeOf(of.raw, by.id, "timestamp-ms")
		}
		return e.shapes[of]
	}
	for _, old := range *entries {
		if old.id == added.id || shape(old) == shape(added) {
			e.added[by] = old.id
			return false
		}
	}
	*entries, e.added[by], e.changed = entries.with(added), added.id, true
	return true
}

// choose returns the entry whose id an update gives under key.
func (e *edit) choose(update object, key string, entries list, by layout) (*entry, error) {
	var id int64
	if err := update.read(need(key, &id)); err != nil {
		return nil, err
	}
	if id == lastAdded {
		var ok bool
		if id, ok = e.added[by]; !ok {
			return nil, fmt.Errorf("%s is -1, for the last one added, but none has been added", key)
		}
	}
	chosen := entries.find(id)
	if chosen == nil {
		return nil, fmt.Errorf("unknown %s: %d", key, id)
	}
	return chosen, nil
}

// remove drops the entries that match.
func (e *edit) remove(entries *list, drop func(*entry) bool) {
	kept := entries.without(drop)
	e.changed = e.changed || len(kept) != len(*entries)
	*entries = kept
}

// addSchemaTo returns the schema of an add-schema update, which is now in schemas.
func (e *edit) addSchemaTo(schemas *list, update object) (*iceberg.Schema, error) {
	var members object
	if err := update.read(need("schema", &members)); err != nil {
		return nil, err
	}
	// Every field has this member, and counting it is far quicker than parsing.
	if n := bytes.Count(members["fields"], []byte(`"required"`)); n > maxFields {
		return nil, fmt.Errorf("the schema has %d fields, more than the limit of %d", n, maxFields)
	}
	added := bySchema.numbered(members, schemas.nextID(0))
	schema, err := e.schema(added)
	if err != nil {
		return nil, err
	}
	if err := newFault(e.reviewSchema(members, schema), e.baseSchemaFaults); err != nil {
		return nil, err
	}
	added.raw = members.encode()
	e.addOnce(schemas, added, bySchema)
	return schema, nil
}

// schemaFormat returns the table format whose types a schema may use. A view may use any.
func (e *edit) schemaFormat() int64 {
	if e.kind == View {
		return newestTableFormat
	}
	return e.target.format
}

func (e *edit) baseSchemaFaults() []error {
	schema, err := e.schema(e.baseSchema)
	if err != nil {
		return nil // there is none
	}
	members, _ := decodeObject(e.baseSchema.raw) // it has just been parsed
	return e.reviewSchema(members, schema)
}

// schema parses an entry at most once in a commit.
func (e *edit) schema(of *entry) (*iceberg.Schema, error) {
	if of == nil {
		return nil, errors.New("there is no current schema")
	}
	var err error
	if e.parsed[of] == nil {
		e.parsed[of], err = parseSchema(of.raw)
	}
	return e.parsed[of], err
}
