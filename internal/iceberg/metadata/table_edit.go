package metadata

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// A tableEdit applies one commit to a copy of a table's state. It follows
// Java's TableMetadata.Builder, whose results clients predict.
type tableEdit struct {
	tableState
	edit
	partitionIDs     *partitionIDs // see usedPartitionIDs
	newSnapshots     map[int64]bool
	loggedSnapshots  int // lines that the commit has added to the snapshot log
	removedSnapshots bool
	addsSnapshots    bool // an update of the commit does, perhaps one that is still to come
}

var tableActions = map[string]func(*tableEdit, object) error{
	"add-schema":     (*tableEdit).addSchema,
	"add-spec":       (*tableEdit).addSpec,
	"add-sort-order": (*tableEdit).addOrder,
	"set-current-schema": func(e *tableEdit, u object) error {
		return e.setDefault(&e.currentSchema, u, "schema-id", e.schemas, bySchema)
	},
	"set-default-spec": func(e *tableEdit, u object) error {
		return e.setDefault(&e.defaultSpec, u, "spec-id", e.specs, bySpec)
	},
	"set-default-sort-order": func(e *tableEdit, u object) error {
		return e.setDefault(&e.defaultOrder, u, "sort-order-id", e.orders, byOrder)
	},
	"remove-schemas": func(e *tableEdit, u object) error {
		return e.removeUnused(&e.schemas, u, "schema-ids", e.currentSchema)
	},
	"remove-partition-specs": func(e *tableEdit, u object) error {
		return e.removeUnused(&e.specs, u, "spec-ids", e.defaultSpec)
	},

	"add-snapshot":        (*tableEdit).addSnapshot,
	"remove-snapshots":    (*tableEdit).removeSnapshots,
	"set-snapshot-ref":    (*tableEdit).setRef,
	"remove-snapshot-ref": (*tableEdit).removeRef,

	"set-statistics": func(e *tableEdit, u object) error {
		return e.setStatistics(&e.statistics, u, "statistics", checkBlobs)
	},
	"set-partition-statistics": func(e *tableEdit, u object) error {
		return e.setStatistics(&e.partitionStatistics, u, "partition-statistics", func(object) error { return nil })
	},
	"remove-statistics": func(e *tableEdit, u object) error {
		return e.removeStatistics(&e.statistics, u)
	},
	"remove-partition-statistics": func(e *tableEdit, u object) error {
		return e.removeStatistics(&e.partitionStatistics, u)
	},

	"add-encryption-key":    (*tableEdit).addKey,
	"remove-encryption-key": (*tableEdit).removeKey,
}

func editTable(base *tableState) *tableEdit {
	e := &tableEdit{tableState: *base, newSnapshots: map[int64]bool{}}
	e.refs = maps.Clone(base.refs)
	e.edit = newEdit(Table, &e.head)
	e.baseSchema = base.schemas.find(base.currentSchema)
	// A replica whose clock is behind must not put the logs out of order.
	e.now = max(e.now, base.lastUpdated)
	return e
}

// emptyTable is what the updates of a create start from.
func emptyTable(format int64) (*tableState, error) {
	return &tableState{
		head: head{format: format}, lastPartition: firstPartitionID - 1,
		currentSnapshot: noSnapshot, refs: map[string]ref{},
	}, Table.checkFormat(format)
}

func (e *tableEdit) addSchema(update object) error {
	var last int32
	if err := update.read(may("last-column-id", &last)); err != nil {
		return err
	}
	schema, err := e.addSchemaTo(&e.schemas, update)
	if err != nil {
		return err
	}
	set(&e.edit, &e.lastColumn, max(e.lastColumn, int64(last), int64(schema.HighestFieldID())))
	return nil
}

func (e *tableEdit) setDefault(current *int64, update object, key string, entries list, by layout) error {
	chosen, err := e.choose(update, key, entries, by)
	if err == nil {
		set(&e.edit, current, chosen.id)
	}
	return err
}

func (e *tableEdit) removeUnused(entries *list, update object, key string, current int64) error {
	var ids []int64
	if err := update.read(need(key, &ids)); err != nil {
		return err
	}
	if slices.Contains(ids, current) {
		return fmt.Errorf("cannot remove %d, which is the current one", current)
	}
	e.remove(entries, among(ids))
	return nil
}

func (e *tableEdit) addKey(update object) error {
	if e.format < 3 {
		return errors.New("encryption keys need format version 3")
	}
	added, err := byKey.accept(update, "encryption-key", checkEncryptionKey)
	if err == nil && !slices.ContainsFunc(e.keys, func(old *entry) bool { return old.name == added.name }) {
		e.keys, e.changed = e.keys.with(added), true
	}
	return err
}

func checkEncryptionKey(key object) error {
	key.dropNulls("properties")
	var encoded string
	if err := key.read(need("encrypted-key-metadata", &encoded), may("encrypted-by-id", new(string)), may("properties", new(Properties))); err != nil {
		return err
	}
	// Go's decoder skips line ends, and Java's fails on them.
	if _, err := base64.StdEncoding.DecodeString(encoded); err != nil || strings.ContainsAny(encoded, "\r\n") {
		return errors.New("encrypted-key-metadata is not in base64")
	}
	return nil
}

func (e *tableEdit) removeKey(update object) error {
	var id string
	if err := update.read(need("key-id", &id)); err != nil {
		return err
	}
	e.remove(&e.keys, func(key *entry) bool { return key.name == id })
	return nil
}

// applyToTable returns the table after updates. base is nil for a new table.
func applyToTable(e *tableEdit, updates []update, base *Document, baseFile string, locate func(uuid.UUID) string) (*Document, error) {
	before := e.tableState
	e.addsSnapshots = slices.ContainsFunc(updates, func(u update) bool { return u.action == "add-snapshot" })
	if err := run(&e.edit, e, tableActions, updates); err != nil {
		return nil, err
	}
	if base != nil && !e.changed {
		return base, nil
	}
	if e.uuid == "" {
		e.uuid = uuid.NewString()
	}
	if base == nil {
		if err := e.completeNew(locate); err != nil {
			return nil, err
		}
	}

	if err := e.checkTableProperties(e.changedProperties(base)); err != nil {
		return nil, err
	}

	var columns []Column
	current := e.schemas.find(e.currentSchema)
	if base != nil && current == e.baseSchema && slices.Equal(e.specs, before.specs) && e.defaultSpec == before.defaultSpec && e.defaultOrder == before.defaultOrder {
		columns = base.columns
	} else {
		schema, err := e.schema(current)
		if err == nil {
			err = e.checkArrangements(schema, &before)
		}
		if err != nil {
			return nil, err
		}
		columns = columnsOf(schema)
	}

	if err := e.tidySnapshotLog(); err != nil {
		return nil, err
	}
	if err := e.logPrevious(baseFile); err != nil {
		return nil, err
	}
	e.lastUpdated = e.now
	after := e.tableState // a copy, so that the document does not keep the edit alive
	return after.document(columns), nil
}

// completeNew supplies what the updates of a create may leave out.
func (e *tableEdit) completeNew(locate func(uuid.UUID) string) error {
	if e.location == "" {
		e.location = trimLocation(locate(uuid.MustParse(e.uuid)))
	}
	if len(e.specs) == 0 {
		e.specs = list{{raw: unpartitioned}}
	}
	if e.orders.find(e.defaultOrder) == nil {
		e.orders = e.orders.with(&entry{raw: unsorted})
	}
	if e.specs.find(e.defaultSpec) == nil {
		return errors.New("there is no default partition spec")
	}
	return nil
}

func (e *tableEdit) logPrevious(file string) error {
	keep, err := e.intProperty("write.metadata.previous-versions-max", 100)
	if err != nil || file == "" {
		return err
	}
	var w writer
	w.int("timestamp-ms", e.lastUpdated)
	w.string(byFile.name, file)
	log := e.metadataLog.with(&entry{raw: w.finish(), at: e.lastUpdated, name: file})
	e.metadataLog = log[max(0, len(log)-max(keep, 1)):]
	return nil
}
