package tablefiles_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func notes(r ledger.Receipt) string { return strings.Join(r.Notes, "\n") }

// share says that another table names some files.
func share(sc *tablefiles.Scope, reason string, files ...location) {
	sc.Folders[0].Shared = true
	sc.NamedByOthers = func(_ context.Context, asked []location) (map[location]string, error) {
		named := map[location]string{}
		for _, l := range asked {
			if slices.Contains(files, l) {
				named[l] = reason
			}
		}
		return named, nil
	}
}

// traced returns the files that a table names.
func traced(t *testing.T, s backend, table testtable.Table) (files []location, gaps tablefiles.Gaps) {
	t.Helper()
	gaps, err := tablefiles.Trace(t.Context(), s.Warehouse, nil, tablefiles.Reach{MetadataFile: string(table.MetadataFile)}, func(ref tablefiles.Reference) error {
		files = append(files, ref.Location)
		return nil
	})
	require.NoError(t, err)
	return files, gaps
}

func TestEveryFileStays(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		for reason, arrange := range map[string]func(*spec, *tablefiles.Scope){
			"not requested": func(_ *spec, sc *tablefiles.Scope) { sc.KeepAll = "not requested" },
			"the table has gc.enabled=false": func(shape *spec, _ *tablefiles.Scope) {
				shape.Properties = map[string]string{"gc.enabled": "FALSE"}
			},
			"a damaged table is there": func(shape *spec, sc *tablefiles.Scope) {
				sc.Spared = []tablefiles.Spared{{Location: shape.Location, Reason: "a damaged table is there"}}
			},
		} {
			shape := spec{Location: s.Root().Join(reason), Commits: 2, FilesPerCommit: 1, Deletes: true}
			sc := scope(testtable.Table{}, shape.Location, true)
			arrange(&shape, &sc)
			table := s.Table(t, shape)
			sc.MetadataFile = table.MetadataFile
			before := s.Contents(t, s.Root())

			receipt := purge(t, s, sc)
			assert.Equal(t, before, s.Contents(t, s.Root()), reason)
			assert.Empty(t, receipt.Removed)
			var counted []ledger.Tally
			for _, k := range receipt.Kept {
				assert.Equal(t, reason, k.Reason)
				counted = append(counted, k.Tally)
			}
			assert.ElementsMatch(t, tallies(table), counted)
		}
	})
}

func TestFilesOutsideThePlacesStay(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		at := s.Root().Join("t")
		next := s.Put(t, s.Root().Join("t2", "f"), "theirs")
		outside := []location{next, next, at + "/../t2/f", "gs://elsewhere/f", "relative/f"}
		table := s.Table(t, spec{Location: at, Commits: 2, FilesPerCommit: 1, Borrowed: outside})

		receipt := purge(t, s, scope(table, at, true))
		assert.Equal(t, []location{next}, remaining(t, s, s.Root()))
		require.Len(t, receipt.Kept, 1)
		assert.Equal(t, "outside the table's own locations", receipt.Kept[0].Reason)
		assert.Equal(t, ledger.Tally{What: "data files", Unit: ledger.FileUnit, Count: 4, Bytes: 4 * testtable.BorrowedSize}, receipt.Kept[0].Tally)
	})
}

func TestATableInsideAnotherStays(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		at := s.Root().Join("t")
		inner := at.Join("data", "inner")
		neighbour := s.Table(t, spec{Location: inner, Commits: 1, FilesPerCommit: 2})
		table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 2, Borrowed: neighbour.Of("data files")[:1]})
		before := s.Contents(t, inner)

		sc := scope(table, at, true)
		sc.Neighbours = []tablefiles.Spared{{Location: inner, Reason: "inner may be writing it"}}
		share(&sc, "in use by inner", slices.Collect(maps.Keys(before))...)
		receipt := purge(t, s, sc)
		assert.Equal(t, before, s.Contents(t, s.Root()))
		assert.Equal(t, map[string]int{"in use by inner": 1}, kept(receipt))
	})
}

func TestBorrowedFilesStayUntilALaterPurge(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		for name, allocated := range map[string]bool{"allocated": true, "chosen": false} {
			at := s.Root().Join(name)
			table := s.Table(t, spec{Location: at, Commits: 2, FilesPerCommit: 2})
			lent := table.Of("data files")[:2]
			// Clients spell one location in several ways.
			respelled := strings.NewReplacer("s3://", "s3a://", "file://", "file:", "/data/", "//data/").Replace(string(lent[1]))
			borrower := s.Table(t, spec{Location: at + "-copy", Commits: 1, Borrowed: []location{lent[0], location(respelled)}})

			sc := scope(table, at, allocated)
			named, _ := traced(t, s, borrower)
			share(&sc, "shared", named...)
			receipt := purge(t, s, sc)
			assert.Equal(t, 2, kept(receipt)["shared"])
			data := slices.DeleteFunc(remaining(t, s, at), func(l location) bool { return table.Files[l].What != "data files" })
			assert.Equal(t, lent, data)
			if allocated {
				assert.Equal(t, lent, remaining(t, s, at))
			}

			share(&sc, "shared")
			purge(t, s, sc)
			assert.Empty(t, remaining(t, s, at), name)
		}
	})
}

func TestATraceSaysWhatItCouldNotRead(t *testing.T) {
	s := testtable.Local(t)
	table := s.Table(t, spec{Location: s.Root().Join("t"), Commits: 1, FilesPerCommit: 1})
	files, gaps := traced(t, s, table)
	assert.ElementsMatch(t, slices.Collect(maps.Keys(table.Files)), files)
	assert.Zero(t, gaps)

	manifest := s.Put(t, table.Of("manifests")[0], "")
	_, gaps = traced(t, s, table)
	assert.ErrorContains(t, gaps.Unreadable, string(manifest))
	s.Lose(t, manifest)
	_, gaps = traced(t, s, table)
	assert.Equal(t, tablefiles.Gaps{Missing: true, File: string(manifest)}, gaps)
	s.Lose(t, table.MetadataFile)
	_, gaps = traced(t, s, table)
	assert.ErrorContains(t, gaps.Lost, string(table.MetadataFile))
}

func TestACrowdedFolderIsNotListedWhole(t *testing.T) {
	s := testtable.Local(t)
	shared := s.Root().Join("shared")
	others := s.Table(t, spec{Location: s.Root().Join("others"), DataAt: shared, Commits: 1, FilesPerCommit: 3000}).Of("data files")
	table := s.Table(t, spec{Location: s.Root().Join("t"), DataAt: shared, Commits: 2, FilesPerCommit: 2, Borrowed: others[:1]})
	sc := scope(table, shared, false)
	share(&sc, "theirs", others...)
	asked, named := 0, sc.NamedByOthers
	sc.NamedByOthers = func(ctx context.Context, files []location) (map[location]string, error) {
		asked += len(files)
		return named(ctx, files)
	}
	sc.Folders = append(sc.Folders, tablefiles.Folder{Location: s.Root().Join("t"), Allocated: true})

	assert.Equal(t, 1, kept(purge(t, s, sc))["theirs"])
	assert.Equal(t, others, remaining(t, s, shared))
	assert.Less(t, asked, 50)
}

func TestPurgeFollowsNoSymlink(t *testing.T) {
	for name, allocated := range map[string]bool{"allocated": true, "chosen": false} {
		t.Run(name, func(t *testing.T) {
			s := testtable.Local(t)
			at := s.Root().Join("t")
			table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 2})
			moved := filepath.Join(testtable.Path(s.Root()), "moved")
			require.NoError(t, os.Rename(testtable.Path(at.Join("data")), moved))
			require.NoError(t, os.Symlink("../moved", testtable.Path(at.Join("data"))))

			receipt := purge(t, s, scope(table, at, allocated))
			assert.Len(t, remaining(t, s, s.Root().Join("moved")), 2)
			assert.Contains(t, notes(receipt), "symlink")
			assert.NotContains(t, notes(receipt), "already gone")
			assert.Equal(t, !allocated, slices.Contains(remaining(t, s, at), table.MetadataFile))
		})
	}

	t.Run("the location itself", func(t *testing.T) {
		s := testtable.Local(t)
		at := s.Root().Join("t")
		table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 2})
		require.NoError(t, os.Rename(testtable.Path(at), testtable.Path(at+"2")))
		require.NoError(t, os.Symlink("t2", testtable.Path(at)))

		receipt := purge(t, s, scope(table, at, true))
		assert.Len(t, remaining(t, s, at+"2"), len(table.Files))
		assert.Empty(t, receipt.Removed)
		assert.Contains(t, notes(receipt), "its files stay")
		assert.NotContains(t, notes(receipt), "already gone")
	})
}

func TestAWarehousesMarkStays(t *testing.T) {
	s := testtable.Local(t)
	at := s.Root().Join("t")
	table := s.Table(t, spec{Location: at})
	mark := s.Put(t, at.Join("staging", s.Mark().Base()), "{}")
	assert.Len(t, purge(t, s, scope(table, at, true)).Kept, 1)
	assert.Equal(t, []location{mark}, remaining(t, s, at))
}
