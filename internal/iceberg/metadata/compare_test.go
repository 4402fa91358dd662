package metadata_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"
	"github.com/stretchr/testify/require"
)

// A history invents commits that any catalog should accept.
type history struct {
	*rand.Rand
	format, snapshots, partitions int
	columns                       []string
	live                          []int
	head                          int
}

func (h *history) next() string {
	pick := 0
	if len(h.live) > 0 {
		pick = h.live[h.IntN(len(h.live))]
	}
	switch choice := h.IntN(12); {
	case choice == 0:
		id := len(h.columns) + 1
		h.columns = append(h.columns, fmt.Sprintf(`{"id":%d,"name":"c%[1]d","required":false,"type":%q}`, id, []string{"int", "string", "decimal(9, 2)"}[h.IntN(3)]))
		return fmt.Sprintf(`{"action":"add-schema","schema":{"type":"struct","schema-id":%d,"fields":[%s]}},{"action":"set-current-schema","schema-id":-1}`,
			id-2, strings.Join(h.columns, ","))
	case choice == 1 && h.format > 1:
		h.partitions++
		return fmt.Sprintf(`{"action":"add-spec","spec":{"spec-id":%d,"fields":[{"source-id":1,"field-id":%d,"name":"p%[1]d","transform":"bucket[%[1]d]"}]}},
			{"action":"set-default-spec","spec-id":-1}`, h.partitions, 999+h.partitions)
	case choice == 2:
		return fmt.Sprintf(`{"action":"add-sort-order","sort-order":{"order-id":1,"fields":[{"source-id":%d,"transform":"identity","direction":"asc","null-order":"nulls-last"}]}},
			{"action":"set-default-sort-order","sort-order-id":-1}`, 1+h.IntN(len(h.columns)))
	case choice == 3:
		return fmt.Sprintf(`{"action":"set-properties","updates":{"k%d":"%d"}},{"action":"remove-properties","removals":["k%d"]}`, h.IntN(4), h.Int(), h.IntN(4))
	case choice == 4 && pick != 0:
		return setRef("tag", fmt.Sprint("tag", h.IntN(3)), pick)
	case choice == 5 && pick != 0:
		h.head = pick
		return setRef("branch", "main", pick)
	case choice == 6 && pick != h.head:
		h.live = slices.DeleteFunc(h.live, func(id int) bool { return id == pick })
		return fmt.Sprintf(`{"action":"remove-snapshots","snapshot-ids":[%d]}`, pick)
	case choice == 7 && pick != 0:
		return fmt.Sprintf(`{"action":"set-partition-statistics","partition-statistics":{"snapshot-id":%d,"statistics-path":"s%d","file-size-in-bytes":1}}`, pick, h.Int())
	case choice == 8 && pick != 0:
		// iceberg-go, unlike Java, refuses to remove a ref that is not there.
		return setRef("tag", "tag0", pick) + `,{"action":"remove-snapshot-ref","ref-name":"tag0"}`
	}
	h.snapshots++
	h.head, h.live = h.snapshots, append(h.live, h.snapshots)
	return appending(h.format, h.head)
}

// comparableForm returns metadata as iceberg-go writes it, less what depends on the clock.
func comparableForm(t *testing.T, m table.Metadata) map[string]any {
	raw, err := json.Marshal(m)
	require.NoError(t, err)
	form := tree(t, raw).(map[string]any)
	delete(form, "last-updated-ms")
	delete(form, "metadata-log")
	if form["snapshot-log"] != nil {
		form["snapshot-log"] = each(t, raw, "snapshot-log", "snapshot-id")
	}
	if files, ok := form["partition-statistics"].([]any); ok {
		slices.SortFunc(files, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
	return form
}

func TestRandomCommitsAgreeWithIcebergGo(t *testing.T) {
	for seed := range 30 {
		h := history{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), format: 1 + seed%3, columns: []string{
			`{"id":1,"name":"id","required":true,"type":"long"}`, `{"id":2,"name":"at","required":false,"type":"timestamp"}`}}
		ours := newTable(t, h.format)
		theirs, err := table.ParseMetadataBytes(ours.Bytes())
		require.NoError(t, err)
		for step := range 30 {
			updates := h.next()
			where := fmt.Sprintf("seed %d, step %d: %s", seed, step, updates)
			var decoded table.Updates
			require.NoError(t, json.Unmarshal([]byte("["+updates+"]"), &decoded), where)
			theirs, err = table.UpdateTableMetadata(theirs, decoded, "")
			require.NoError(t, err, where)

			ours, err = send(ours, updating(updates))
			require.NoError(t, err, where)
			read, err := table.ParseMetadataBytes(ours.Bytes())
			require.NoError(t, err, where)
			require.Equal(t, comparableForm(t, theirs), comparableForm(t, read), where)
		}
	}
}

func TestIcebergGoReadsOurViews(t *testing.T) {
	read, err := view.ParseMetadataBytes(commit(t, newView(t), replacingView("select 2", "spark", "trino")).Bytes())
	require.NoError(t, err)
	require.Equal(t, "select 2", read.CurrentVersion().Representations[1].Sql)
	require.Len(t, read.VersionLog(), 2)
}
