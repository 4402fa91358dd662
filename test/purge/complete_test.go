package purge_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// The catalog did not choose the location, so a file goes only if the purge found its name.
func TestEveryKindOfFileGoes(t *testing.T) {
	onEachStorage(t, nil, func(s *server) {
		at := s.files.Root().Join("t")
		s.neighbour("neighbour", at+"2")
		s.write("t", shape{at: at, commits: 2})
		s.tell("t", "delete_row", 1)
		s.tell("t", "branch_and_tag")
		s.tell("t", "add_statistics")
		s.tell("t", "append", 100)
		before := s.under(at)

		id := s.drop("t")
		require.Equal(s, before, s.under(at))
		receipt := *s.purge(id).Receipt
		assert.Empty(s, s.under(at))
		assert.NoDirExists(s, testtable.Path(at))
		assert.Equal(s, totalOf(before), removed(receipt))
		assert.Equal(s, map[string]int64{
			"data files": 103, "delete files": 1, "manifests": 104, "manifest lists": 104, "statistics files": 2, "metadata files": 108,
		}, sorts(receipt))
		assert.Empty(s, receipt.Kept)
		rows, _ := receipt.TotalRemoved(ledger.RowUnit)
		assert.Positive(s, rows)
		assert.Contains(s, strings.Join(receipt.Notes, "\n"), "out of reach")
		s.expect(http.StatusGone, http.MethodPost, "/api/v1/deletions/"+id+"/restore", "")
	})
}

func TestLeftoversGoFromALocationThatTheCatalogChose(t *testing.T) {
	onEachStorage(t, atOnce, func(s *server) {
		s.neighbour("neighbour", "")
		at := s.write("t", shape{commits: 1}).at()
		s.files.Put(s, at.Join("data", "failed-write.parquet"), "rows")
		before := s.under(at)
		receipt := s.receipt(s.drop("t"))
		assert.Empty(s, s.under(at))
		assert.Equal(s, totalOf(before), removed(receipt))
		assert.EqualValues(s, 1, sorts(receipt)["other files"])
	})
}

func TestNoSymlinkIsFollowed(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.Local(t), "", atOnce...)
	s.neighbour("neighbour", "")
	at := s.write("t", shape{commits: 1}).at()
	require.NoError(s, os.Symlink(testtable.Path(s.load("neighbour").at()), testtable.Path(at.Join("data", "link"))))
	assert.Contains(s, strings.Join(s.receipt(s.drop("t")).Notes, "\n"), "symlink")
	assert.NoDirExists(s, testtable.Path(at))
}

func TestAMissingMetadataFileIsSaid(t *testing.T) {
	onEachStorage(t, nil, func(s *server) {
		for name, at := range map[string]location{"allocated": "", "chosen": s.files.Root().Join("chosen")} {
			table := s.write(name, shape{at: at, commits: 1})
			s.files.Lose(s, table.MetadataFile)
			before := s.under(table.at())

			receipt := *s.purge(s.drop(name)).Receipt
			assert.Contains(s, receipt.Notes, "The metadata file "+string(table.MetadataFile)+" was missing, so the files that it names could not be listed.")
			if at == "" {
				assert.Empty(s, s.under(table.at()))
			} else {
				assert.Equal(s, before, s.under(at))
				assert.Equal(s, totalOf(before), kept(receipt, "does not name them"))
			}
		}
	})
}

func TestKeptFilesCanBePurgedLater(t *testing.T) {
	onEachStorage(t, atOnce, func(s *server) {
		at := s.write("t", shape{commits: 2}).at()
		before := s.under(at)
		id := s.dropOnly("t")
		assert.Equal(s, totalOf(before), kept(s.receipt(id), "did not ask for a purge"))
		require.Equal(s, before, s.under(at))
		assert.Equal(s, ledger.KeptFiles{Deletions: 1, Files: totalOf(before).files, Bytes: totalOf(before).bytes}, cli[ledger.Report](s, "check").Kept)

		s.neighbour("t", "")
		later := s.purge(id, "--files")
		assert.Empty(s, s.under(at))
		assert.Equal(s, totalOf(before), removed(*later.Receipt))
		assert.EqualValues(s, id, later.Follows)
		assert.Equal(s, later.ID, s.record(id).FollowedBy)
		assert.Zero(s, cli[ledger.Report](s, "check").Kept)
		s.refuses("kept no files", "purge", id, "--files")
	})
}

func TestRestoreLooksForTheFilesFirst(t *testing.T) {
	onEachStorage(t, []string{"--safety-copies", "off"}, func(s *server) {
		before := s.under(s.write("t", shape{commits: 2}).at())
		lost := matching(before, ".parquet")[0]
		id := s.drop("t")
		s.files.Lose(s, lost)
		s.refuses(string(lost), "restore", id)
		assert.False(s, get[ledger.Recoverability](s.lake, "/api/v1/deletions/"+id+"/recoverability").Recoverable)

		assert.True(s, cli[ledger.Record](s, "restore", id, "--force").Restoration.Forced)
		id = s.drop("t")
		s.files.Put(s, lost, before[lost])
		s.program.CLI("restore", id)
		s.readsWhole("t", 2)
	})
}

// G10.
func TestALookSaysWhatItCouldNotReach(t *testing.T) {
	t.Parallel()
	elsewhere := testtable.Local(t).Root()
	s := serve(t, testtable.Local(t), "", "--allow-location", string(elsewhere))
	s.write("t", shape{commits: 2, properties: map[string]string{"write.data.path": string(elsewhere.Join("t"))}})
	id := s.drop("t")
	assert.Regexp(s, `(?m)Recoverable +yes$`, s.program.CLI("show", id))

	s.program.Args = s.program.Args[:2]
	s.program.Restart()
	assert.Contains(s, s.program.CLI("show", id), "yes, but 2 of its files could not be looked at")
	s.program.CLI("restore", id)
	s.readsWhole("t", 2)
}
