package metadata

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// clockSkew is how far, in milliseconds, Java lets a table's timestamps run
// backwards before it refuses to load the table.
const clockSkew = 60_000

func (e *tableEdit) addSnapshot(update object) error {
	var members object
	var sequence int64
	var parent *int64
	added, err := bySnapshot.accept(update, "snapshot", func(o object) error {
		members = o
		return cmp.Or(o.read(may("sequence-number", &sequence), may("parent-snapshot-id", &parent)), checkSnapshot(o, e.format))
	})
	switch {
	case err != nil:
		return err
	case added.id == noSnapshot:
		return errors.New("snapshot-id is -1, which stands for no snapshot")
	case parent != nil && *parent == added.id:
		return fmt.Errorf("snapshot %d is its own parent", added.id)
	case added.at < 0:
		return fmt.Errorf("timestamp-ms is negative: %d", added.at)
	case e.snapshots.find(added.id) != nil:
		return fmt.Errorf("snapshot already exists for id: %d", added.id)
	case e.format == 1 && sequence != 0:
		return fmt.Errorf("sequence number must be 0 in v1: %d", sequence)
	case e.format > 1 && sequence <= e.lastSequence && parent != nil:
		return stale("Cannot add snapshot with sequence number %d older than last sequence number %d", sequence, e.lastSequence)
	}
	if e.format >= 3 {
		if err := e.assignRows(members); err != nil {
			return err
		}
	}
	e.lastSequence = max(e.lastSequence, sequence)
	e.snapshots, e.newSnapshots[added.id], e.changed = e.snapshots.with(added), true, true
	return nil
}

// checkSnapshot applies the rules that a snapshot must meet on its own, and
// respells members, in place, as Java would store them.
func checkSnapshot(members object, format int64) error {
	members.dropNulls("sequence-number", "parent-snapshot-id", "summary", "schema-id", "key-id", "first-row-id", "added-rows", "manifest-list", "manifests")
	var summary Properties
	var first, rows int64
	if err := members.read(
		need("timestamp-ms", new(int64)), may("summary", &summary), may("schema-id", new(int32)), may("key-id", new(string)),
		may("first-row-id", &first), member{"added-rows", &rows, members.has("first-row-id")}, may("manifests", new(array[string])),
		// Only format 1 may list the manifests in the snapshot itself.
		member{"manifest-list", new(string), format > 1 || !members.has("manifests")},
	); err != nil {
		return err
	}
	switch operation, named := summary["operation"]; {
	case first < 0 || rows < 0 || rows > math.MaxInt64-first:
		return fmt.Errorf("first-row-id %d and added-rows %d are out of range", first, rows)
	case len(summary) == 0:
		delete(members, "summary")
	case !named:
		summary["operation"] = "overwrite"
		members["summary"], _ = json.Marshal(summary) // strings always encode
	case !slices.Contains([]string{"append", "replace", "overwrite", "delete"}, operation):
		return fmt.Errorf("summary: operation is %.100q, not append, replace, overwrite or delete", operation)
	}
	return nil
}

func (e *tableEdit) assignRows(snapshot object) error {
	var first, rows int64
	switch err := snapshot.read(need("first-row-id", &first), need("added-rows", &rows)); {
	case err != nil:
		return err
	case first < e.nextRow:
		return stale("Cannot add a snapshot, first-row-id is behind table next-row-id: %d < %d", first, e.nextRow)
	}
	e.nextRow = first + rows
	return nil
}

// stale refuses a sequence number or a row id that another commit has taken,
// perhaps on another branch. The client can succeed once it has loaded the table again.
func stale(format string, args ...any) error {
	return ErrRequirement.Errorf("Validation failed, please retry: "+format, args...)
}

func (e *tableEdit) setRef(update object) error {
	var name string
	members := maps.Clone(update)
	if err := members.take(need("ref-name", &name), may("action", new(string))); err != nil {
		return err
	}
	maps.DeleteFunc(members, func(key string, _ json.RawMessage) bool { return !members.has(key) })
	r, err := decodeRef(members)
	if err == nil {
		err = checkRef(name, r, members)
	}
	if err != nil {
		return err
	}
	snapshot := e.snapshots.find(r.snapshot)
	if snapshot == nil {
		return fmt.Errorf("cannot set %s to unknown snapshot: %d", name, r.snapshot)
	}
	if string(e.refs[name].raw) == string(r.raw) {
		return nil
	}
	e.refs[name], e.changed = r, true
	if name != mainBranch || e.currentSnapshot == r.snapshot {
		return nil
	}
	e.currentSnapshot = r.snapshot

	// A rollback happens now; a new snapshot happened when it says.
	at := e.now
	if e.newSnapshots[r.snapshot] {
		at = snapshot.at
	}
	if at > e.now+clockSkew {
		return fmt.Errorf("the snapshot's timestamp, %d, is over a minute ahead of the server's, %d: check the clocks", at, e.now)
	}
	if err := checkLogOrder(e.snapshotLog, at); err != nil {
		return err
	}
	e.snapshotLog = e.snapshotLog.with(bySnapshot.logged(r.snapshot, at))
	e.loggedSnapshots++
	return nil
}

// checkLogOrder refuses a time that may not follow the lines of log.
func checkLogOrder(log list, at int64) error {
	if n := len(log); n > 0 && at < log[n-1].at-clockSkew {
		return fmt.Errorf("the snapshot's timestamp, %d, is over a minute before the last one, %d: check the clocks", at, log[n-1].at)
	}
	return nil
}

func checkRef(name string, r ref, members object) error {
	keep, snapshotAge, refAge := int32(1), int64(1), int64(1)
	switch err := members.read(may("min-snapshots-to-keep", &keep), may("max-snapshot-age-ms", &snapshotAge), may("max-ref-age-ms", &refAge)); {
	case err != nil:
		return err
	case name == "":
		return errors.New("ref-name is empty")
	case keep < 1 || snapshotAge < 1 || refAge < 1:
		return fmt.Errorf("the retention settings of %s must be positive", name)
	case r.kind == "branch":
		return nil
	case r.kind != "tag":
		return fmt.Errorf("type is %q, not branch or tag", r.kind)
	case name == mainBranch:
		return errors.New("cannot set main to a tag, it must be a branch")
	case members.has("min-snapshots-to-keep") || members.has("max-snapshot-age-ms"):
		return fmt.Errorf("tag %s cannot have a branch's retention settings", name)
	}
	return nil
}

func (e *tableEdit) removeRef(update object) error {
	var name string
	if err := update.read(need("ref-name", &name)); err != nil {
		return err
	}
	e.dropRef(name)
	return nil
}

func (e *tableEdit) dropRef(name string) {
	if _, ok := e.refs[name]; ok {
		delete(e.refs, name)
		e.changed = true
	}
	if name == mainBranch {
		e.currentSnapshot = noSnapshot
	}
}

func (e *tableEdit) removeSnapshots(update object) error {
	var ids []int64
	if err := update.read(need("snapshot-ids", &ids)); err != nil {
		return err
	}
	removed := among(ids)
	e.remove(&e.snapshots, removed)
	e.remove(&e.statistics, removed)
	e.remove(&e.partitionStatistics, removed)
	for name, r := range e.refs {
		if removed(&entry{id: r.snapshot}) {
			e.dropRef(name)
		}
	}
	e.removedSnapshots = true
	return nil
}

// tidySnapshotLog leaves only snapshots that exist, and that a reader could
// have seen as current: not those that a transaction passed through.
func (e *tableEdit) tidySnapshotLog() error {
	if e.removedSnapshots {
		e.snapshotLog = e.snapshotLog.unbroken(e.snapshots)
	}
	if len(e.newSnapshots) > 1 || len(e.newSnapshots) == 1 && !e.newSnapshots[e.currentSnapshot] {
		e.snapshotLog = e.snapshotLog.without(func(line *entry) bool {
			return e.newSnapshots[line.id] && line.id != e.currentSnapshot
		})
		// Lines that were apart are now neighbours.
		for i := max(0, len(e.snapshotLog)-e.loggedSnapshots); i < len(e.snapshotLog); i++ {
			if err := checkLogOrder(e.snapshotLog[:i], e.snapshotLog[i].at); err != nil {
				return err
			}
		}
	}
	return nil
}
