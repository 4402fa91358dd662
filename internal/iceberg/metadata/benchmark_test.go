package metadata_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
)

func BenchmarkBuild(b *testing.B) {
	columns := make([]string, 20)
	for i := range columns {
		columns[i] = fmt.Sprintf(`{"id":%d,"name":"column_%[1]d","required":false,"type":"string"}`, i+1)
	}
	request := `{"name":"t","schema":{"type":"struct","fields":[` + strings.Join(columns, ",") + `]}}`
	for b.Loop() {
		_, err := build(request)
		require.NoError(b, err)
	}
}

// BenchmarkCommit appends a snapshot to a document that is at hand, and to one that must be parsed first.
func BenchmarkCommit(b *testing.B) {
	for _, snapshots := range []int{1, 100, 1000} {
		base, request := withSnapshots(b, 2, snapshots), updating(appending(2, snapshots+1))
		for _, parse := range []bool{false, true} {
			b.Run(fmt.Sprintf("snapshots=%d/parse=%t", snapshots, parse), func(b *testing.B) {
				for b.Loop() {
					var err error
					if parse {
						base, err = metadata.Parse(metadata.Table, base.Bytes())
						require.NoError(b, err)
					}
					_, err = send(base, request)
					require.NoError(b, err)
				}
			})
		}
	}
}
