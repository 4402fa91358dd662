package tablefiles_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func look(t *testing.T, s backend, table testtable.Table) tablefiles.Missing {
	t.Helper()
	missing, err := tablefiles.Verify(t.Context(), s.Warehouse, table.MetadataFile)
	require.NoError(t, err)
	return missing
}

func TestVerifyNamesWhatIsMissing(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		for _, files := range []int{2, 30} { // Many files are listed; few are looked for one by one.
			at := s.Root().Join(fmt.Sprint(files))
			table := s.Table(t, spec{
				Location: at, Commits: 1, FilesPerCommit: files, Deletes: true,
				Borrowed: []location{"gs://elsewhere/f", s.Put(t, at+"-beside", "x")},
			})
			require.Equal(t, tablefiles.Missing{Unchecked: 1}, look(t, s, table))

			lost := []location{table.Of("delete files")[0], table.Of("data files")[files-1]}
			s.Lose(t, lost...)
			assert.Equal(t, tablefiles.Missing{Count: 2, Examples: []string{string(lost[0]), string(lost[1])}, Unchecked: 1, Data: look(t, s, table).Data}, look(t, s, table))
			assert.Regexp(t, `^2 of its \d+ data files are missing$`, look(t, s, table).Describe())

			s.Lose(t, table.Of("data files")...)
			assert.EqualValues(t, files+1, look(t, s, table).Count)

			list := s.Put(t, table.Of("manifest lists")[0], "rubbish")
			assert.Equal(t, []string{string(list) + " (damaged)"}, look(t, s, table).Examples)

			s.Lose(t, table.MetadataFile)
			assert.Equal(t, tablefiles.Missing{Count: 1, Lists: 1, Examples: []string{string(table.MetadataFile)}}, look(t, s, table))
		}
	})
}

func TestVerifyNeedsOnlyTheCurrentSnapshot(t *testing.T) {
	s := testtable.Local(t)
	table := s.Table(t, spec{Location: s.Root().Join("t"), Commits: 2, FilesPerCommit: 1, Overwrite: true})
	s.Lose(t, table.Of("data files")[0], table.Of("manifests")[0], table.Of("metadata files")[0])
	assert.Zero(t, look(t, s, table))
}

func TestVerifyFailsWhenItCannotLook(t *testing.T) {
	s := testtable.Local(t)
	for commits, want := range []int64{1, 20} {
		table := s.Table(t, spec{Location: s.Root().Join(fmt.Sprint(commits)), Commits: commits, FilesPerCommit: 50})
		for n := int64(1); n <= want+1; n++ {
			var calls atomic.Int64
			_, err := tablefiles.Verify(t.Context(), s.Intercepted(func(_ string, _ location, do func() error) error {
				if calls.Add(1) == n {
					return errInjected
				}
				return do()
			}), table.MetadataFile)
			assert.Equal(t, n <= want, err != nil, "call %d of %d: %v", n, want, err)
		}
	}
}
