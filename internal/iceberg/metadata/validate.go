package metadata

import (
	"fmt"

	"github.com/google/uuid"
)

// Validate checks what [Parse] puts off: that the whole document decodes, and
// that its parts fit together. Call it on a file that someone else wrote.
func (d *Document) Validate() error {
	if _, err := uuid.Parse(d.uuid); err != nil && d.uuid != "" {
		return notMetadata(d.kind, fmt.Errorf("%s-uuid: %w", d.kind, err))
	}
	if d.kind == View {
		return nil // Parse has read all of it
	}
	t, err := d.table()
	if err != nil {
		return err
	}
	if err := t.validate(); err != nil {
		return notMetadata(Table, err)
	}
	return nil
}

func (t *tableState) validate() error {
	for _, e := range t.schemas {
		if _, err := parseSchema(e.raw); err != nil {
			return err
		}
	}
	if _, err := decodeArrangement(t.orders.find(t.defaultOrder).raw); err != nil {
		return fmt.Errorf("sort order %d: %w", t.defaultOrder, err)
	}
	snapshots := t.snapshots.ids()
	for name, r := range t.refs {
		if !snapshots[r.snapshot] {
			return fmt.Errorf("%s %s points at snapshot %d, which is not listed", r.kind, name, r.snapshot)
		}
	}
	if main, ok := t.refs[mainBranch]; ok && main.snapshot != t.currentSnapshot {
		return fmt.Errorf("the current snapshot, %d, is not the head of main, %d", t.currentSnapshot, main.snapshot)
	}
	return nil
}
