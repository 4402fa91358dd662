package tablefiles_test

import (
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

func TestEveryFileStays(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		for reason, arrange := range map[string]func(*spec, *tablefiles.Scope){
			"not requested": func(_ *spec, sc *tablefiles.Scope) { sc.KeepAll = "not requested" },
			"the table has gc.enabled=false": func(shape *spec, _ *tablefiles.Scope) {
				shape.Properties = map[string]string{"gc.enabled": "FALSE"}
			},
			// The twin has no claim on where the data is, but it may read the same metadata.
			"a twin is there": func(shape *spec, sc *tablefiles.Scope) {
				shape.DataAt = shape.Location + "-data"
				sc.Folders = append(sc.Folders, tablefiles.Folder{Location: shape.DataAt})
				sc.Spared = []tablefiles.Spared{{Location: shape.Location, Reason: "a twin is there"}}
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
		sc.Spared = []tablefiles.Spared{{Location: inner, Reason: "in use by inner"}}
		receipt := purge(t, s, sc)
		assert.Equal(t, before, s.Contents(t, s.Root()))
		assert.Equal(t, map[string]int{"in use by inner": 1}, kept(receipt))
		assert.Contains(t, notes(receipt), string(inner))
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
			sc.Borrowers = []tablefiles.Borrower{{MetadataFile: borrower.MetadataFile, Reason: "shared"}}
			receipt := purge(t, s, sc)
			assert.Equal(t, 2, kept(receipt)["shared"])
			data := slices.DeleteFunc(remaining(t, s, at), func(l location) bool { return table.Files[l].What != "data files" })
			assert.Equal(t, lent, data)
			if allocated {
				assert.Equal(t, lent, remaining(t, s, at))
			}

			sc.Borrowers = nil
			purge(t, s, sc)
			assert.Empty(t, remaining(t, s, at), name)
		}
	})
}

func TestNothingGoesWhileABorrowerCannotBeRead(t *testing.T) {
	s := testtable.Local(t)
	at := s.Root().Join("t")
	table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 1})
	borrower := s.Table(t, spec{Location: at + "-copy", Commits: 1, Borrowed: table.Of("data files")})
	sc := scope(table, at, true)
	sc.Borrowers = []tablefiles.Borrower{{MetadataFile: borrower.MetadataFile, Reason: "shared with copy"}}

	for _, harm := range []func(){
		func() { s.Put(t, borrower.Of("manifests")[0], "") },
		func() { s.Lose(t, borrower.MetadataFile) },
	} {
		harm()
		_, err := tablefiles.Purge(t.Context(), s.Warehouse, sc, ledger.Receipt{}, nil)
		require.ErrorContains(t, err, "shared with copy")
		assert.Len(t, remaining(t, s, at), len(table.Files))
	}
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
