package tablefiles_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/tablefiles"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/ledger/queue"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

var errInjected = errors.New("injected")

// G6. The folder is not allocated, so a file that the metadata no longer leads to is lost for good.
func TestWhatRemainsIsReachableAfterAnyFailure(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		outside := s.Put(t, s.Root().Join("outside"), "theirs")
		for _, landed := range []bool{false, true} { // whether the failing call takes effect
			for n := int64(1); ; n++ {
				at := s.Root().Join(fmt.Sprint(landed, n))
				table := s.Table(t, spec{
					Location: at, Commits: 2, FilesPerCommit: 1, Statistics: true,
					Overwrite: !landed, LogLength: 1, Borrowed: []location{outside},
				})
				var calls atomic.Int64
				faulty := s.Intercepted(func(_ string, _ location, do func() error) error {
					switch {
					case calls.Add(1) != n:
						return do()
					case landed:
						_ = do()
					}
					return errInjected
				})
				sc := scope(table, at, false)
				sofar, err := tablefiles.Purge(t.Context(), faulty, sc, ledger.Receipt{}, nil)
				if calls.Load() < n {
					require.NoError(t, err)
					require.Greater(t, n, int64(15))
					break
				}
				require.ErrorIs(t, err, errInjected, "call %d", n)

				left := s.Sizes(t, at)
				reachable := table.Reachable(func(l location) bool { _, ok := left[l]; return ok })
				require.Len(t, reachable, len(left), "call %d", n)

				receipt, err := tablefiles.Purge(t.Context(), s.Warehouse, sc, sofar, nil)
				require.NoError(t, err)
				require.Empty(t, s.Sizes(t, at), "call %d", n)
				assert.ElementsMatch(t, tallies(table), receipt.Removed, "call %d", n)
				assert.Len(t, receipt.Notes, 1, "call %d: %s", n, notes(receipt))
				if landed { // Otherwise the snapshot that named it has expired.
					assert.Equal(t, map[string]int{"outside the table's own locations": 1}, kept(receipt), "call %d", n)
				}
			}
		}
	})
}

func TestTwoPurgesAtOnceEndAsOne(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		at := s.Root().Join("t")
		table := s.Table(t, spec{Location: at, Commits: 4, FilesPerCommit: 10, Deletes: true})
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() {
				_, err := tablefiles.Purge(t.Context(), s.Warehouse, scope(table, at, false), ledger.Receipt{}, nil)
				assert.NoError(t, err)
			})
		}
		both.Wait()
		assert.Empty(t, remaining(t, s, s.Root()))
		assert.Empty(t, purge(t, s, scope(table, at, false)).Removed)
	})
}

func TestUnreadableIsNotEmpty(t *testing.T) {
	s := testtable.Local(t)
	for _, what := range []string{"manifests", "manifest lists", "metadata files"} {
		for how, damage := range map[string]func(string) string{
			"emptied":   func(string) string { return "" },
			"cut short": func(c string) string { return c[:len(c)-5] },
			"replaced":  func(string) string { return `{"format-version": 4}` },
		} {
			at := s.Root().Join(what, how)
			table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 1})
			victim := table.Of(what)[len(table.Of(what))-1]
			s.Put(t, victim, damage(s.Contents(t, at)[victim]))

			sc := scope(table, at, true)
			_, err := tablefiles.Purge(t.Context(), s.Warehouse, sc, ledger.Receipt{}, nil)
			require.ErrorContains(t, err, string(victim), how)
			assert.Len(t, remaining(t, s, at), len(table.Files))

			sc.KeepAll = "not requested"
			assert.Contains(t, notes(purge(t, s, sc)), string(victim)+" was not read")
		}
	}
}

func TestAManifestCutBetweenBlocksIsDamaged(t *testing.T) {
	s := testtable.Local(t)
	at := s.Root().Join("t")
	table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 1})
	manifest := table.Of("manifests")[0]
	content := s.Contents(t, at)[manifest]
	marker := content[len(content)-16:] // It ends the header and each block.
	s.Put(t, manifest, content[:strings.Index(content, marker)+len(marker)])

	_, err := tablefiles.Purge(t.Context(), s.Warehouse, scope(table, at, false), ledger.Receipt{}, nil)
	require.ErrorContains(t, err, string(manifest))
	assert.EqualValues(t, 1, look(t, s, table).Count)
}

// A panic in a reader's goroutine would end the server each time that the purge resumed.
func TestNoDamageToAManifestPanics(t *testing.T) {
	s := testtable.Local(t)
	at := s.Root().Join("t")
	table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 3, Columns: 2})
	whole, random, noticed := s.Contents(t, at), rand.New(rand.NewPCG(1, 2)), 0
	for _, victim := range slices.Concat(table.Of("manifests"), table.Of("manifest lists")) {
		for range 200 {
			content := []byte(whole[victim])
			content[len(content)-1-random.IntN(1+random.IntN(len(content)))] = byte(random.Int())
			s.Put(t, victim, string(content))
			noticed += min(1, int(look(t, s, table).Count))
		}
		s.Put(t, victim, whole[victim])
	}
	assert.Greater(t, noticed, 100)
}

func TestMissingCountsAsDoneAndIsSaid(t *testing.T) {
	testtable.OnEachStorage(t, func(t *testing.T, s backend) {
		for what, want := range map[string]string{
			"data files":     "already gone: 1.",
			"manifests":      "was missing, so the files that it names could not be listed",
			"metadata files": "was missing, so the files that it names could not be listed",
		} {
			at := s.Root().Join(what)
			table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 2})
			s.Lose(t, table.Of(what)[len(table.Of(what))-1])

			receipt := purge(t, s, scope(table, at, true))
			assert.Contains(t, notes(receipt), want)
			removed, _ := receipt.TotalRemoved(ledger.FileUnit)
			assert.EqualValues(t, len(table.Files)-1, removed)
			assert.Empty(t, remaining(t, s, at))
		}
	})
}

func TestPurgeLooksAgain(t *testing.T) {
	s := testtable.Local(t)
	at := s.Root().Join("t")
	table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 1})

	deaf := s.Intercepted(func(op string, _ location, do func() error) error {
		if strings.HasPrefix(op, "remove") {
			return nil
		}
		return do()
	})
	sofar, err := tablefiles.Purge(t.Context(), deaf, scope(table, at, true), ledger.Receipt{}, nil)
	require.ErrorContains(t, err, "files keep appearing")
	require.ErrorIs(t, err, queue.ErrEndless)
	assert.Empty(t, sofar.Removed)

	// A writer that was slow lands a file just as the last one goes.
	late := s.Intercepted(func(op string, l location, do func() error) error {
		err := do()
		if op == "remove files from" && len(s.Sizes(t, at)) == 0 && l == table.MetadataFile.Dir() {
			s.Put(t, at.Join("data", "late"), "x")
		}
		return err
	})
	receipt, err := tablefiles.Purge(t.Context(), late, scope(table, at, true), sofar, nil)
	require.NoError(t, err)
	assert.Contains(t, receipt.Removed, ledger.Tally{What: "other files", Unit: ledger.FileUnit, Count: 1, Bytes: 1})
	assert.NoDirExists(t, testtable.Path(at))
}

func TestProgressCanStopAPurge(t *testing.T) {
	t.Parallel()
	s := testtable.Local(t)
	at := s.Root().Join("t")
	table := s.Table(t, spec{Location: at, Commits: 1, FilesPerCommit: 3})
	told := make(chan struct{})
	slow := s.Intercepted(func(op string, l location, do func() error) error {
		if op == "remove files from" && l == table.MetadataFile.Dir() {
			<-told
			return errors.New("too late")
		}
		return do()
	})
	_, err := tablefiles.Purge(t.Context(), slow, scope(table, at, true), ledger.Receipt{}, func(r ledger.Receipt) error {
		if removed, _ := r.TotalRemoved(ledger.FileUnit); removed < 3 {
			return nil
		}
		assert.EqualValues(t, len(table.Files), r.Expected)
		close(told)
		return errInjected
	})
	require.ErrorIs(t, err, errInjected)
	assert.Len(t, remaining(t, s, at), len(table.Files)-3)
}
