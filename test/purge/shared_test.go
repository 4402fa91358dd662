package purge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/server/api"
)

var noGC = map[string]string{"gc.enabled": "false"}

// G8.
func TestARegisteredTwinOutlivesThePurge(t *testing.T) {
	onEachStorage(t, []string{"--retention", "1s"}, func(s *server) {
		table := s.write("t", shape{commits: 2})
		before := s.under(table.at())
		s.program.CLI("pause")
		id := s.drop("t")
		s.register("twin", table.MetadataFile)
		s.program.CLI("resume")
		assert.Equal(s, totalOf(before), kept(s.receipt(id), "another live or restorable table"))
		s.readsWhole("twin", 2)

		assert.Equal(s, totalOf(before), kept(s.receipt(s.drop("twin")), "not adopted"))
		require.Equal(s, before, s.under(table.at()))

		s.register("twin", table.MetadataFile)
		s.program.CLI("adopt", "db.twin")
		assert.Equal(s, totalOf(before), removed(s.receipt(s.drop("twin"))))
		assert.Empty(s, s.under(table.at()))
	})
}

func TestARestorableTwinKeepsTheFiles(t *testing.T) {
	onEachStorage(t, nil, func(s *server) {
		s.register("twin", s.write("t", shape{commits: 1}).MetadataFile)
		twin := s.drop("twin")
		assert.Zero(s, removed(*s.purge(s.drop("t"), "--files").Receipt))
		s.program.CLI("restore", twin)
		s.readsWhole("twin", 1)
	})
}

func TestATableInsideAnotherSurvivesIt(t *testing.T) {
	onEachStorage(t, atOnce, func(s *server) {
		at := s.write("outer", shape{commits: 1}).at()
		inner := at.Join("data", "inner")
		s.neighbour("inner", inner)
		s.receipt(s.drop("outer"))
		assert.Equal(s, s.under(inner), s.under(at))
		s.readsWhole("inner", 1)
	})
}

func TestGCDisabledAndOutsideFilesStay(t *testing.T) {
	onEachStorage(t, atOnce, func(s *server) {
		at := s.write("frozen", shape{commits: 1, properties: noGC}).at()
		before := s.under(at)
		assert.Equal(s, totalOf(before), kept(s.receipt(s.drop("frozen")), "gc.enabled=false"))

		outside := matching(before, ".parquet")
		own := s.write("t", shape{commits: 1}).at()
		s.addFiles("t", outside)
		receipt := s.receipt(s.drop("t"))
		assert.Equal(s, total{1, int64(len(before[outside[0]]))}, kept(receipt, "outside the table's own locations"))
		assert.Empty(s, s.under(own))
		assert.Equal(s, before, s.under(at))
	})
}

// Spark's snapshot procedure makes such a table.
func TestFilesThatAGCDisabledTableBorrowsStay(t *testing.T) {
	onEachStorage(t, atOnce, func(s *server) {
		at := s.write("source", shape{commits: 2}).at()
		lent := matching(s.under(at), ".parquet")
		s.write("copy", shape{properties: noGC})
		s.addFiles("copy", lent)

		id := s.drop("source")
		assert.EqualValues(s, 2, kept(s.receipt(id), "db.copy").files)
		assert.Equal(s, lent, matching(s.under(at), ""))
		s.readsWhole("copy", 2)

		s.receipt(s.drop("copy"))
		s.until("the files go by themselves", func() bool { return s.record(id).FollowedBy != "" })
		s.receipt(string(s.record(id).FollowedBy))
		assert.Empty(s, s.under(at))
	})
}

func TestAnUnregisteredLocationIsSpared(t *testing.T) {
	onEachStorage(t, nil, func(s *server) {
		table := s.write("t", shape{commits: 1})
		before := s.under(table.at())
		s.register("twin", table.MetadataFile)
		s.post(tables+"/twin/unregister", "")
		unregistered := string(get[api.Deletions](s.lake, "/api/v1/deletions").Deletions[0].ID)

		assert.Equal(s, totalOf(before), kept(*s.purge(unregistered, "--files").Receipt, "unregistered"))
		assert.Equal(s, totalOf(before), kept(*s.purge(s.drop("t"), "--files").Receipt, "unregistered"))
		assert.Equal(s, before, s.under(table.at()))
	})
}

func (l *lake) addFiles(name string, files []location) {
	l.Helper()
	l.tell(name, "add_files", files)
}
