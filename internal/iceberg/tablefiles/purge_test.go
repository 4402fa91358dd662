package tablefiles_test

import (
	"bytes"
	"compress/gzip"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

type (
	location = storage.Location
	backend  = testtable.Storage
	spec     = testtable.Spec
)

func scope(table testtable.Table, at location, allocated bool) tablefiles.Scope {
	return tablefiles.Scope{MetadataFile: table.MetadataFile, Folders: []tablefiles.Folder{{Location: at, Allocated: allocated}}}
}

// purge also checks that the plan foretold the receipt, and changed nothing.
func purge(t *testing.T, s backend, sc tablefiles.Scope) ledger.Receipt {
	t.Helper()
	before := s.Sizes(t, s.Root())
	plan, err := tablefiles.Plan(t.Context(), s.Warehouse, sc)
	require.NoError(t, err)
	require.Equal(t, before, s.Sizes(t, s.Root()))

	receipt, err := tablefiles.Purge(t.Context(), s.Warehouse, sc, ledger.Receipt{}, nil)
	require.NoError(t, err)
	assert.Equal(t, plan.Removed, receipt.Removed)
	assert.Equal(t, kept(plan), kept(receipt))
	assert.ElementsMatch(t, plan.Notes, receipt.Notes)
	return receipt
}

// kept returns how many files stayed for each reason.
func kept(r ledger.Receipt) map[string]int {
	counts := map[string]int{}
	for _, k := range r.Kept {
		counts[k.Reason] += int(k.Count)
	}
	return counts
}

func tallies(table testtable.Table) []ledger.Tally {
	var r ledger.Receipt
	for _, f := range table.Files {
		r.Remove(ledger.Tally{What: f.What, Unit: ledger.FileUnit, Count: 1, Bytes: f.Size})
	}
	return r.Removed
}

func remaining(t *testing.T, s backend, l location) []location {
	t.Helper()
	return slices.Sorted(maps.Keys(s.Sizes(t, l)))
}

func TestPurgeRemovesEveryKindOfFile(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		for name, shape := range map[string]spec{
			"empty":                 {},
			"format 1":              {Format: 1, Commits: 2, FilesPerCommit: 2},
			"format 1, no lists":    {Format: 1, Commits: 2, FilesPerCommit: 2, Inline: true},
			"format 2":              {Format: 2, Commits: 3, FilesPerCommit: 2, Deletes: true, Statistics: true},
			"format 3":              {Format: 3, Commits: 2, FilesPerCommit: 2, Deletes: true, Statistics: true},
			"expired, past the log": {Commits: 5, FilesPerCommit: 1, Statistics: true, Overwrite: true, LogLength: 2},
		} {
			t.Run(name, func(t *testing.T) {
				shape.Location = s.Root().Join(name)
				table := s.Table(t, shape)
				// In a folder that was not allocated, only the metadata can lead to a file.
				receipt := purge(t, s, scope(table, shape.Location, false))
				assert.ElementsMatch(t, tallies(table), receipt.Removed)
				assert.Empty(t, receipt.Kept)
				require.Len(t, receipt.Notes, 1)
				assert.Contains(t, receipt.Notes[0], "out of reach")
				assert.Empty(t, remaining(t, s, s.Root()))
				assert.NoDirExists(t, testtable.Path(shape.Location))
			})
		}
	})
}

func TestPurgeReadsEachFileOnce(t *testing.T) {
	s := testtable.Local(t)
	at := s.Root().Join("t")
	table := s.Table(t, spec{Location: at, Commits: 4, FilesPerCommit: 600, Deletes: true})
	var mu sync.Mutex
	var reads []location
	counted := s.Intercepted(func(op string, l location, do func() error) error {
		if op == "read" {
			mu.Lock()
			reads = append(reads, l)
			mu.Unlock()
		}
		return do()
	})
	receipt, err := tablefiles.Purge(t.Context(), counted, scope(table, at, true), ledger.Receipt{}, nil)
	require.NoError(t, err)
	assert.ElementsMatch(t, slices.Concat(table.Of("manifests"), table.Of("manifest lists"), []location{table.MetadataFile}), reads)
	assert.ElementsMatch(t, tallies(table), receipt.Removed)
}

func TestLeftoversGoOnlyFromAnAllocatedPlace(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		ours, theirs := s.Root().Join("t"), s.Root().Join("shared")
		table := s.Table(t, spec{Location: ours, DataAt: theirs, Commits: 1, FilesPerCommit: 2})
		s.Put(t, ours.Join("data", "failed write"), "12345")
		data := table.Of("data files")[0]
		s.Put(t, data.Dir().Join("."+data.Base()+".crc"), "crc")
		stay := []location{s.Put(t, theirs.Join("notes.txt"), "x"), s.Put(t, s.Root().Join("t2", "f"), "x")}

		sc := scope(table, ours, true)
		sc.Folders = append(sc.Folders, tablefiles.Folder{Location: theirs}, tablefiles.Folder{Location: ours.Join("data")})
		receipt := purge(t, s, sc)
		assert.Equal(t, stay, remaining(t, s, s.Root()))
		assert.ElementsMatch(t, append(tallies(table), ledger.Tally{What: "other files", Unit: ledger.FileUnit, Count: 2, Bytes: 8}), receipt.Removed)
		require.Len(t, receipt.Kept, 1)
		assert.Equal(t, []string{string(stay[0])}, receipt.Kept[0].Examples)
	})
}

func TestPurgeReadsViewsAndGzippedMetadata(t *testing.T) {
	s := testtable.Local(t)
	at := s.Root().Join("t")
	table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 1})
	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	_, err := z.Write([]byte(s.Contents(t, at)[table.MetadataFile]))
	require.NoError(t, err)
	require.NoError(t, z.Close())
	s.Put(t, table.MetadataFile, zipped.String())
	purge(t, s, scope(table, at, false))
	assert.Empty(t, remaining(t, s, at))

	view := s.Put(t, at.Join("metadata", "v.json"), `{"view-uuid":"u","format-version":1,"location":"`+string(at)+`","versions":[]}`)
	receipt := purge(t, s, scope(testtable.Table{MetadataFile: view}, at, false))
	assert.Equal(t, "metadata files", receipt.Removed[0].What)
	assert.Empty(t, remaining(t, s, at))
}
