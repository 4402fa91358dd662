package metadata

import (
	"fmt"
	"strings"
)

const assertCreate = "assert-create"

// A requirement is something that a commit takes for granted. Its failures are
// worded as Java's, because clients and their tests look at the words.
type requirement struct {
	kind    string
	members object
}

func failed(format string, args ...any) error {
	return ErrRequirement.Errorf("Requirement failed: "+format, args...)
}

func (r requirement) read(members ...member) error {
	if err := r.members.read(members...); err != nil {
		return fmt.Errorf("%s: %w", r.kind, err)
	}
	return nil
}

func (r requirement) checkView(v *viewState) error {
	if r.kind != "assert-view-uuid" {
		return fmt.Errorf("%s: a view has no such requirement", r.kind)
	}
	return r.checkUUID("view UUID", v.uuid)
}

func (r requirement) checkTable(t *tableState) error {
	switch r.kind {
	case assertCreate:
		return failed("table already exists")
	case "assert-table-uuid":
		return r.checkUUID("UUID", t.uuid)
	case "assert-ref-snapshot-id":
		return r.checkRef(t.refs)
	case "assert-last-assigned-field-id":
		return r.checkID("last-assigned-field-id", "last assigned field id", t.lastColumn)
	case "assert-current-schema-id":
		return r.checkID("current-schema-id", "current schema", t.currentSchema)
	case "assert-last-assigned-partition-id":
		return r.checkID("last-assigned-partition-id", "last assigned partition id", t.lastPartition)
	case "assert-default-spec-id":
		return r.checkID("default-spec-id", "default partition spec", t.defaultSpec)
	case "assert-default-sort-order-id":
		return r.checkID("default-sort-order-id", "default sort order", t.defaultOrder)
	}
	return fmt.Errorf("%s: a table has no such requirement", r.kind)
}

func (r requirement) checkUUID(what, actual string) error {
	var expected string
	if err := r.read(need("uuid", &expected)); err != nil {
		return err
	}
	if !strings.EqualFold(expected, actual) {
		return failed("%s does not match: expected %s != %s", what, actual, expected)
	}
	return nil
}

func (r requirement) checkID(key, what string, actual int64) error {
	var expected int64
	if err := r.read(need(key, &expected)); err != nil {
		return err
	}
	if expected != actual {
		return failed("%s changed: expected id %d != %d", what, expected, actual)
	}
	return nil
}

// checkRef reads a snapshot-id that is absent as one that is null: the ref must not exist.
func (r requirement) checkRef(refs map[string]ref) error {
	var name string
	var expected *int64
	if err := r.read(need("ref", &name), may("snapshot-id", &expected)); err != nil {
		return err
	}
	switch actual, exists := refs[name]; {
	case exists && expected == nil:
		return failed("%s %s was created concurrently", actual.kind, name)
	case exists && *expected != actual.snapshot:
		return failed("%s %s has changed: expected id %d != %d", actual.kind, name, *expected, actual.snapshot)
	case !exists && expected != nil:
		return failed("branch or tag %s is missing, expected %d", name, *expected)
	}
	return nil
}
