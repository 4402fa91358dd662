package purge_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// G8: no race ends with a live table whose files are gone.
func TestClaims(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*replica){
		"a registration comes at each step of a purge": registrationDuringPurge,
		"a purge comes at each step of a registration": purgeDuringRegistration,
		"registrations and purges run at once":         registrationsRacePurges,
		"a location being purged is refused":           purgingLocationIsRefused,
		"a staged table's files were purged":           stagedFilesWerePurged,
		"a crashed server's claim lapses":              crashedClaimLapses,
		"a twin names files where it has no claim":     twinNamesUnclaimedFiles,
		"a twin has moved away altogether":             twinMovedAway,
		"an order does not speak for another table":    orderSparesAnotherTablesFiles,
	} {
		for _, engine := range testserver.Engines {
			t.Run(name+"/"+engine, func(t *testing.T) {
				t.Parallel()
				test(newReplica(t, testtable.Local(t), engine))
			})
		}
	}
}

// settleTwin checks that a registration either got the whole table or was refused, and clears up.
func settleTwin(r *replica, s specimen, id string, answer servertest.Response) (registered bool) {
	r.Helper()
	r.pass(time.Minute)
	r.work()
	r.receipt(id)
	if registered = answer.Status == http.StatusOK; registered {
		require.Equal(r, s.files, r.under(s.at))
		r.post("/api"+tables+"/twin/adopt", "")
		r.drop("twin")
		r.work()
	} else {
		require.Contains(r, []int{http.StatusBadRequest, http.StatusConflict}, answer.Status, answer.Body)
	}
	require.Empty(r, r.under(s.at))
	return registered
}

func registrationDuringPurge(r *replica) {
	s, other, outcomes := r.specimen(1), r.another(), map[bool]bool{}
	for n := int64(1); ; n++ {
		id := r.dropAgain(s)
		var answer servertest.Response
		reached, err := r.workUpset(n, func(do func() error) error {
			answer = other.tryRegister("twin", s.MetadataFile)
			return do()
		})
		require.NoError(r, err)
		if !reached {
			break
		}
		outcomes[settleTwin(r, s, id, answer)] = true
	}
	assert.Len(r, outcomes, 2)
}

func purgeDuringRegistration(r *replica) {
	s, other, outcomes := r.specimen(1), r.another(), map[bool]bool{}
	for n := 1; n <= 3 || len(outcomes) < 2; n++ { // Some calls may be to the mark.
		id, calls := r.dropAgain(s), 0
		other.intercept(func(_ string, _ location, do func() error) error {
			err := do()
			if calls++; calls == n {
				assert.NoError(r, r.ledger.Step(r.Context()))
			}
			return err
		})
		answer := other.tryRegister("twin", s.MetadataFile)
		require.GreaterOrEqual(r, calls, n, "each side should have won by now: %v", outcomes)
		outcomes[settleTwin(r, s, id, answer)] = true
	}
}

func registrationsRacePurges(r *replica) {
	s, other := r.specimen(1), r.another()
	for n := range 15 {
		id := r.dropAgain(s)
		var purge sync.WaitGroup
		purge.Go(func() { assert.NoError(r, r.ledger.Step(r.Context())) })
		for range n { // a head start for the purge that scales with the engine
			r.record(id)
		}
		answer := other.tryRegister("twin", s.MetadataFile)
		purge.Wait()
		settleTwin(r, s, id, answer)
	}
}

func purgingLocationIsRefused(r *replica) {
	at, other := r.create("t").at(), r.another()
	r.create("mover")
	r.drop("t")
	attempt := func(status int) {
		for i, l := range []location{at, at.Join("inside"), at.Dir()} {
			spelled := servertest.JSON(l)
			assert.Equal(r, status, other.send(http.MethodPost, tables, creation(fmt.Sprint("new", i), l)).Status, l)
			if status == http.StatusOK {
				continue
			}
			for _, update := range []string{
				`{"action": "set-location", "location": ` + spelled + `}`,
				`{"action": "set-properties", "updates": {"write.data.path": ` + spelled + `}}`,
			} {
				assert.Equal(r, status, other.send(http.MethodPost, tables+"/mover", `{"requirements": [], "updates": [`+update+`]}`).Status, update)
			}
		}
	}
	var once sync.Once
	r.intercept(func(op string, _ location, do func() error) error {
		if op == "list" {
			once.Do(func() { attempt(http.StatusConflict) })
		}
		return do()
	})
	r.work()
	once.Do(func() { r.Error("the purge listed nothing") })
	attempt(http.StatusOK)
}

// A staged table has no claim until its commit, by when its client has written the files.
func stagedFilesWerePurged(r *replica) {
	at := r.create("t").at()
	r.drop("t")
	r.tell("staged", "stage", at.Join("inside"))
	r.work()
	assert.Contains(r, ask[string](r.lake, "staged", "commit_staged"), "location that was purged")
	r.expect(http.StatusNotFound, http.MethodGet, tables+"/staged", "")

	r.tell("staged", "stage", at.Join("inside"))
	assert.Empty(r, ask[string](r.lake, "staged", "commit_staged"))
	r.readsWhole("staged", 1)
}

func crashedClaimLapses(r *replica) {
	at := r.create("t").at()
	require.NoError(r, r.db.Update(r.Context(), func(tx *sqldb.Tx) error {
		tx.Exec("INSERT INTO location_claim (table_id, location, state, allocated, changed_at) VALUES ('crashed', ?, 'pending', 0, ?)", at, r.ledger.Now())
		return nil
	}))
	id := r.drop("t")
	for _, wait := range []time.Duration{0, 10 * time.Minute} {
		r.pass(wait)
		r.work()
		require.Equal(r, ledger.Purging, r.record(id).State)
		require.NotEmpty(r, r.under(at))
	}
	r.pass(time.Minute)
	r.work()
	r.receipt(id)
	assert.Empty(r, r.under(at))
}

func twinNamesUnclaimedFiles(r *replica) {
	root := r.files.Root()
	change := func(update string) location {
		r.post(tables+"/t", `{"requirements": [], "updates": [`+update+`]}`)
		return r.load("t").MetadataFile
	}
	first := r.write("t", shape{commits: 1, properties: map[string]string{"write.data.path": string(root.Join("data"))}}).at()
	r.register("twin", change(`{"action": "remove-properties", "removals": ["write.data.path"]}`))
	change(`{"action": "set-location", "location": ` + servertest.JSON(root.Join("moved")) + `}`)

	id := r.drop("t")
	r.work()
	assert.EqualValues(r, 1, kept(r.receipt(id), "db.twin").files-int64(len(r.under(first))))
	r.readsWhole("twin", 1)
}

// A table that was imported after a move has no claim where its older files are.
func twinMovedAway(r *replica) {
	old := r.write("t", shape{commits: 1})
	r.post(tables+"/t", `{"requirements": [], "updates": [{"action": "set-location", "location": `+servertest.JSON(r.files.Root().Join("moved"))+`}]}`)
	moved := r.load("t").MetadataFile
	r.dropOnly("t")
	r.work()
	r.register("imported", moved)

	r.adopt("earlier", old.MetadataFile)
	id := r.drop("earlier")
	r.work()
	assert.Positive(r, kept(r.receipt(id), "db.imported").files)
	r.readsWhole("imported", 1)
}

// Trino's unregister_table is a drop that keeps the files.
func orderSparesAnotherTablesFiles(r *replica) {
	at := r.write("t", shape{commits: 1}).at()
	own := r.under(at)
	id := r.dropOnly("t")
	r.write("t", shape{at: at, commits: 1})
	theirs := r.under(at)
	for file := range own {
		delete(theirs, file)
	}
	r.dropOnly("t")
	r.work()

	r.expect(http.StatusAccepted, http.MethodPost, "/api/v1/deletions/"+id+"/purge", `{"files": true}`)
	r.work()
	assert.Equal(r, theirs, r.under(at))
}
