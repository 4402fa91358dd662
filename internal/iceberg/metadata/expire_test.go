package metadata_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
)

// Snapshot n is 10-n days old. 1 to 5 are on main, 6 branches from 2, and 7 is on no branch.
func TestExpiryHonoursRefsAndProperties(t *testing.T) {
	const day = 24 * time.Hour
	now := time.UnixMilli(1_800_000_000_000)
	var snapshots []string
	for i, parent := range []int{0, 1, 2, 3, 4, 2, 5} {
		snapshots = append(snapshots, fmt.Sprintf(`{"snapshot-id": %d, "parent-snapshot-id": %d, "sequence-number": %[1]d, "timestamp-ms": %[3]d,
			"manifest-list": "s3://b/%[1]d", "summary": {"operation": "append"}}`, i+1, parent, now.Add(-time.Duration(9-i)*day).UnixMilli()))
	}
	days := func(n int) int64 { return (time.Duration(n) * day).Milliseconds() }
	for name, c := range map[string]struct {
		age              int
		refs, properties string
		left             []int64
	}{
		"the head stays":          {age: 1, left: []int64{5}},
		"young ones stay":         {age: 6, left: []int64{4, 5, 6, 7}},
		"a tag":                   {age: 1, refs: `, "t": {"type": "tag", "snapshot-id": 2}`, left: []int64{2, 5}},
		"a tag past its own age":  {age: 1, refs: fmt.Sprintf(`, "t": {"type": "tag", "snapshot-id": 2, "max-ref-age-ms": %d}`, days(7)), left: []int64{5}},
		"a branch's own count":    {age: 1, refs: `, "b": {"type": "branch", "snapshot-id": 6, "min-snapshots-to-keep": 2}`, left: []int64{2, 5, 6}},
		"a branch's own age":      {age: 1, refs: fmt.Sprintf(`, "b": {"type": "branch", "snapshot-id": 6, "max-snapshot-age-ms": %d}`, days(30)), left: []int64{1, 2, 5, 6}},
		"the table's count":       {age: 1, properties: `"history.expire.min-snapshots-to-keep": "3"`, left: []int64{3, 4, 5}},
		"the table's longer age":  {age: 1, properties: fmt.Sprintf(`"history.expire.max-snapshot-age-ms": "%d"`, days(6)), left: []int64{4, 5, 6, 7}},
		"the table's shorter age": {age: 6, properties: `"history.expire.max-snapshot-age-ms": "1"`, left: []int64{4, 5, 6, 7}},
	} {
		doc, err := metadata.Parse(metadata.Table, fmt.Appendf(nil, `{"format-version": 2, "table-uuid": "0b6e1c3a-7d55-4a0e-9f2b-3c8d1e4f5a60", "location": "s3://b",
			"last-sequence-number": 7, "last-updated-ms": 1, "last-column-id": 0, "schemas": [{"type": "struct", "schema-id": 0, "fields": []}], "current-schema-id": 0,
			"partition-specs": [{"spec-id": 0, "fields": []}], "default-spec-id": 0, "sort-orders": [{"order-id": 0, "fields": []}], "default-sort-order-id": 0,
			"current-snapshot-id": 5, "snapshots": [%s], "refs": {"main": {"type": "branch", "snapshot-id": 5}%s}, "properties": {%s}}`,
			strings.Join(snapshots, ","), c.refs, c.properties))
		require.NoError(t, err, name)
		change, expires, err := doc.Expiry(now, time.Duration(c.age)*day)
		require.NoError(t, err, name)
		require.True(t, expires, name)
		next, err := change.Apply(metadata.Table, doc, "s3://b/0.json", nil)
		require.NoError(t, err, name)
		var after struct{ Snapshots []metadata.SnapshotFiles }
		require.NoError(t, json.Unmarshal(next.Bytes(), &after))
		var left []int64
		for _, s := range after.Snapshots {
			left = append(left, s.ID)
		}
		assert.Equal(t, c.left, left, name)
		_, expires, err = next.Expiry(now, time.Duration(c.age)*day)
		require.NoError(t, err, name)
		assert.False(t, expires, name)
	}
}
