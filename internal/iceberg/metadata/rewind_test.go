package metadata_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// A column of days is replaced by a partition field of the same name, and then comes back.
func TestALaterPartitionFieldGivesWayToARewoundColumn(t *testing.T) {
	past := commit(t, newTable(t, 2), addColumn(atColumn+dayColumn), useLastSchema)
	later := commit(t, past, `{"action":"set-current-schema","schema-id":0}`, partitioning(byDay))

	rewound, err := later.Rewound(past, "")
	require.NoError(t, err)
	requireAt(t, `{"source-id":2,"field-id":1000,"name":"at_day_1000","transform":"day"}`, rewound, "partition-specs", 1, "fields", 0)
	again, err := rewound.Rewound(past, "")
	require.NoError(t, err)
	assert.Same(t, rewound, again)

	undone, err := rewound.Rewound(later, "")
	require.NoError(t, err)
	requireAt(t, "1", undone, "default-spec-id")
	requireAt(t, `"at_day"`, undone, "partition-specs", 1, "fields", 0, "name")
	assert.Equal(t, []string{"ok", "ok"}, askJava(t, []*metadata.Document{rewound, undone}))
}

func TestARewindThatJavaCouldNotLoadIsRefused(t *testing.T) {
	column := func(fieldType string) string {
		return addColumn(`"id":3,"name":"day","required":false,"type":"`+fieldType+`"`) + "," + useLastSchema
	}
	past := commit(t, newTable(t, 3), column("date"))
	later := commit(t, past, column("timestamp"), partitioning(`{"source-id":3,"name":"hour","transform":"hour"}`))

	_, err := later.Rewound(past, "")
	require.ErrorIs(t, err, problem.Conflict)
	assert.ErrorContains(t, err, "partition field hour of spec 1")
}
