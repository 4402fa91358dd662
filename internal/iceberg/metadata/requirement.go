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

var viewRequirements = map[string]func(requirement, *viewState) error{
	"assert-view-uuid": func(r requirement, v *viewState) error { return r.checkUUID("view UUID", v.uuid) },
}

var tableRequirements = map[string]func(requirement, *tableState) error{
	assertCreate:             func(requirement, *tableState) error { return failed("table already exists") },
	"assert-table-uuid":      func(r requirement, t *tableState) error { return r.checkUUID("UUID", t.uuid) },
	"assert-ref-snapshot-id": func(r requirement, t *tableState) error { return r.checkRef(t.refs) },
	"assert-last-assigned-field-id": func(r requirement, t *tableState) error {
		return r.checkID("last-assigned-field-id", "last assigned field id", t.lastColumn)
	},
	"assert-current-schema-id": func(r requirement, t *tableState) error {
		return r.checkID("current-schema-id", "current schema", t.currentSchema)
	},
	"assert-last-assigned-partition-id": func(r requirement, t *tableState) error {
		return r.checkID("last-assigned-partition-id", "last assigned partition id", t.lastPartition)
	},
	"assert-default-spec-id": func(r requirement, t *tableState) error {
		return r.checkID("default-spec-id", "default partition spec", t.defaultSpec)
	},
	"assert-default-sort-order-id": func(r requirement, t *tableState) error {
		return r.checkID("default-sort-order-id", "default sort order", t.defaultOrder)
	},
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
