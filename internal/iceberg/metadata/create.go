package metadata

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	"github.com/google/uuid"
)

const defaultFormat = 2

// Engines show these as properties, but they are views of other metadata, and
// Java does not store them when it creates a table.
var reservedProperties = []string{
	"format-version", "uuid", "snapshot-count", "current-snapshot-id", "current-snapshot-summary",
	"current-snapshot-timestamp-ms", "current-schema", "default-partition-spec", "default-sort-order",
}

var lastAddedID = json.RawMessage(strconv.Itoa(lastAdded))

// CreateTable is a CreateTableRequest.
type CreateTable struct {
	Name        string
	Location    string
	StageCreate bool
	Properties  map[string]string

	schema, spec, order json.RawMessage
}

// UnmarshalJSON reads a CreateTableRequest.
func (r *CreateTable) UnmarshalJSON(raw []byte) error {
	*r = CreateTable{spec: unpartitioned, order: unsorted}
	return decodeRequest(raw,
		need("name", &r.Name), may("location", &r.Location), may("stage-create", &r.StageCreate), may("properties", (*Properties)(&r.Properties)),
		need("schema", &r.schema), may("partition-spec", &r.spec), may("write-order", &r.order))
}

// Build returns the table's first document. As in every catalog, the fields get
// fresh ids.
func (r CreateTable) Build(id uuid.UUID, location string) (*Document, error) {
	d, err := r.build(id, location)
	return d, invalid(err)
}

func (r CreateTable) build(id uuid.UUID, location string) (*Document, error) {
	format := int64(defaultFormat)
	if text, ok := r.Properties["format-version"]; ok {
		var err error
		if format, err = strconv.ParseInt(text, 10, 32); err != nil {
			return nil, fmt.Errorf("property format-version must be 1, 2 or 3, but is %q", text)
		}
	}
	empty, err := emptyTable(format)
	if err != nil {
		return nil, err
	}
	empty.uuid, empty.location = id.String(), trimLocation(location)
	// Java's writers use gzip on tables that lack this property, taking them for old ones.
	empty.properties = map[string]string{"write.parquet.compression-codec": "zstd"}
	maps.Copy(empty.properties, withoutGCDenied(r.Properties))
	for _, key := range reservedProperties {
		delete(empty.properties, key)
	}

	e := editTable(empty)
	if err := r.addFreshSchema(e); err != nil {
		return nil, err
	}
	spec, err := decodeArrangement(r.spec)
	if err != nil {
		return nil, fmt.Errorf("partition-spec: %w", err)
	}
	for _, f := range spec.fields {
		delete(f.members, "field-id")
	}
	return applyToTable(e, []update{
		{"add-spec", object{"spec": spec.object().encode()}},
		{"add-sort-order", object{"sort-order": r.order}},
		{"set-default-sort-order", object{"sort-order-id": lastAddedID}},
	}, nil, "", func(uuid.UUID) string { return location })
}

// addFreshSchema renumbers the request's fields, and adds its schema to e.
func (r *CreateTable) addFreshSchema(e *tableEdit) error {
	schema, err := e.addSchemaTo(&e.schemas, object{"schema": r.schema})
	if err != nil {
		return err
	}
	fresh := renumbering{}
	fresh.number(schema.Fields())
	e.lastColumn = int64(len(fresh))
	if fresh.changesNothing() {
		return nil
	}
	for _, raw := range []*json.RawMessage{&r.schema, &r.spec, &r.order} {
		if *raw, err = fresh.apply(*raw, false); err != nil {
			return err
		}
	}
	e.schemas = nil
	return e.addSchema(object{"schema": r.schema})
}

// CreateView is a CreateViewRequest.
type CreateView struct {
	Name       string
	Location   string
	Properties map[string]string

	schema  json.RawMessage
	version object
}

// UnmarshalJSON reads a CreateViewRequest.
func (r *CreateView) UnmarshalJSON(raw []byte) error {
	*r = CreateView{}
	return decodeRequest(raw,
		need("name", &r.Name), may("location", &r.Location), may("properties", (*Properties)(&r.Properties)),
		need("schema", &r.schema), need("view-version", &r.version))
}

// Build returns the view's first document.
func (r CreateView) Build(id uuid.UUID, location string) (*Document, error) {
	version := object{}
	maps.Copy(version, r.version)
	version.setInt("version-id", 1)
	version["schema-id"] = lastAddedID
	empty := &viewState{head: head{format: 1, uuid: id.String(), location: trimLocation(location), properties: r.Properties}}
	d, err := applyToView(empty, []update{
		{"add-schema", object{"schema": r.schema}},
		{"add-view-version", object{"view-version": version.encode()}},
		{"set-current-view-version", object{"view-version-id": lastAddedID}},
	}, nil)
	return d, invalid(err)
}
