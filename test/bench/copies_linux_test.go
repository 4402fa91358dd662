package bench_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// BenchmarkCommitWithCopies compares the rate of commits with safety copies and without. Each commit adds a
// data file, a manifest and a manifest list, which were written beforehand.
func BenchmarkCommitWithCopies(b *testing.B) {
	const tables, rounds = 1000, 15
	var (
		sides        [2]func(round int)
		rates, waits [2][]float64
	)
	for i, copies := range []string{"on", "off"} {
		files := testtable.Local(b)
		s := servertest.Start(b, servertest.Options{DB: testserver.Database(b, "postgres"), Args: []string{"--warehouse", string(files.Root()), "--safety-copies", copies}})
		n := anyone.newNamespace(b, s.URL+"/v1", "")
		inParallel(b, tables, n.create)
		snapshots := make([]testtable.Snapshot, tables)
		for t := range snapshots {
			var loaded struct {
				Metadata struct{ Location storage.Location }
			}
			require.NoError(b, json.Unmarshal([]byte(s.Expect(http.StatusOK, http.MethodGet, strings.TrimPrefix(n.table(t), s.URL), "").Body), &loaded))
			snapshots[t].Spec = testtable.Spec{Location: loaded.Metadata.Location, FilesPerCommit: 1}
		}
		sides[i] = func(round int) {
			bodies := make([]string, tables)
			inParallel(b, tables, func(t int) error {
				next := &snapshots[t]
				next.Parent, next.ID = next.ID, next.ID+1
				written, updates, err := testtable.WriteSnapshot(b.Context(), files.Warehouse, *next)
				if err == nil {
					next.ParentList, bodies[t] = written.Of("manifest lists")[0], `{"requirements": [], "updates": [`+updates+`]}`
				}
				return err
			})
			awaitNoRows(b, s.DB, "index_task")
			syscall.Sync()
			rates[i] = append(rates[i], inParallel(b, tables, func(t int) error {
				_, err := anyone.send(http.MethodPost, n.table(t), bodies[t], http.StatusOK, "")
				return err
			}))
			waits[i] = append(waits[i], awaitNoRows(b, s.DB, "index_task"))
			links, err := filepath.Glob(testtable.Path(files.Root().Join(".reprieve-copies", "*", "*")))
			require.NoError(b, err)
			require.Equal(b, map[string]int{"on": tables * (1 + 3*(round+1))}[copies], len(links)) //nolint:testifylint // Len would print them.
		}
	}
	for round := range rounds {
		sides[round%2](round)
		sides[1-round%2](round)
	}
	compare(b, "commit", "a second", rates[0], rates[1])
	compare(b, "caught-up", "ms after the last commit", waits[0], waits[1])
}

// BenchmarkRepair times the repair of a table whose folder of 100,000 files was removed, against linking them bare.
func BenchmarkRepair(b *testing.B) {
	files := testtable.Local(b)
	s := servertest.Start(b, servertest.Options{DB: testserver.Database(b, "postgres"), Args: []string{"--warehouse", string(files.Root())}})
	n := anyone.newNamespace(b, s.URL+"/v1", "")
	at := files.Root().Join("large")
	large := files.Table(b, testtable.Spec{Location: at, Columns: columns, Commits: 50, FilesPerCommit: 2000})
	_, err := anyone.send(http.MethodPost, n.url+"/register", fmt.Sprintf(`{"name": "t0", "metadata-location": %q}`, large.MetadataFile), http.StatusOK, "")
	require.NoError(b, err)

	spare, data := b.TempDir(), slices.Sorted(slices.Values(large.Of("data files")))
	for i, l := range data {
		require.NoError(b, os.Link(testtable.Path(l), filepath.Join(spare, fmt.Sprint(i))))
	}
	timed := func(bringBack func()) float64 {
		awaitNoRows(b, s.DB, "index_task")
		require.NoError(b, os.RemoveAll(testtable.Path(at)))
		syscall.Sync()
		start := time.Now()
		bringBack()
		took := time.Since(start)
		require.Equal(b, len(data), len(files.Sizes(b, at.Join("data")))) //nolint:testifylint // Len would print them.
		return took.Seconds()
	}
	var repair, bare []float64
	for range 5 {
		bare = append(bare, timed(func() {
			for i, l := range data {
				if i == 0 || l.Dir() != data[i-1].Dir() {
					require.NoError(b, os.MkdirAll(testtable.Path(l.Dir()), 0o750))
				}
				if err := os.Link(filepath.Join(spare, fmt.Sprint(i)), testtable.Path(l)); err != nil {
					b.Fatal(err)
				}
			}
		}))
		repair = append(repair, timed(func() { s.CLI("repair", path.Base(n.url)+".t0") }))
	}
	compare(b, "repair", "s", repair, bare)
	b.ReportMetric(testserver.Megabytes(s.PID(), "VmHWM"), "peak-MB")
}
