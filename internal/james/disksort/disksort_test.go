package disksort

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSortsLikeMemory(t *testing.T) {
	for name, limit := range map[string]int{"in memory": 0, "one merge": 4000, "merges of merges": 40} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("TMPDIR", dir)
			random := rand.New(rand.NewPCG(1, 2))
			s := Sorter{limit: limit}
			defer s.Close()
			var want []string
			for range 2 { // records may be added after a reading
				for range 5000 {
					r := make(Record, random.IntN(14))
					for i := range r {
						r[i] = byte(random.IntN(2))
					}
					s.Add(r)
					want = append(want, string(r))
				}
				var got []string
				require.NoError(t, s.Each(t.Context(), func(r Record) error { got = append(got, string(r)); return nil }))
				slices.Sort(want)
				require.Equal(t, want, got)
			}
			assert.LessOrEqual(t, len(s.runs), fanIn)
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Empty(t, left, "what a kill would leave")
		})
	}
}

func TestLostRecordsAreAnError(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	s := Sorter{limit: 1}
	defer s.Close()
	s.Add(Record("lost"))
	assert.ErrorContains(t, s.Each(t.Context(), func(Record) error { return nil }), "TMPDIR")
}

func TestFieldsComeBack(t *testing.T) {
	r := Record{}.ID([16]byte{1}).Text("é\x00").Int(-1 << 40).Text("").Byte(7)
	assert.Equal(t, [16]byte{1}, r.NextID())
	assert.Equal(t, "é\x00", r.NextText())
	assert.Equal(t, int64(-1<<40), r.NextInt())
	assert.Empty(t, r.NextText())
	assert.Equal(t, byte(7), r.NextByte())
	assert.Empty(t, r)
}
