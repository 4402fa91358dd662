package purge_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// A modelTable is what the model knows of a live or restorable table.
type modelTable struct {
	name     string
	state    table
	needs    []location
	deletion string // empty while it is live
	held     bool
	deadline int // in hours
}

// A model does at random what users do, and knows only which files each table needs.
type model struct {
	*replica
	random  *rand.Rand
	tables  []*modelTable
	folders []location // every location that any table has had
	ended   []string   // the deletions that are past their deadline
	hour    int
	serial  int
	story   []string
}

// G8: after each step every live or restorable table is whole, and in the end nothing that was ordered purged remains.
func TestRandomSharingLosesNothingAndKeepsNothing(t *testing.T) {
	seeds := map[bool]uint64{true: 12, false: 1}
	if testserver.Full() {
		seeds = map[bool]uint64{true: 100, false: 6}
	}
	testtable.OnEachStorage(t, func(t *testing.T, files backend) {
		for seed := range seeds[files.Root().IsLocal()] {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				fresh := testtable.Local(t)
				if !files.Root().IsLocal() {
					fresh = testtable.InBucket(t, testserver.Bucket(t))
				}
				m := &model{replica: newReplica(t, fresh, engineFor(files)), random: rand.New(rand.NewPCG(seed, 15))}
				t.Cleanup(func() {
					if t.Failed() {
						t.Log(m.story)
					}
				})
				m.run(60)
			})
		}
	})
}

func (m *model) run(steps int) {
	m.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"retention": "90m"}`)
	actions := []func(){
		m.createTable, m.createTable, m.append, m.append, m.append, m.addFiles, m.addFiles, m.relocate, m.relocate, m.registerTwin,
		m.remove, m.remove, m.restore, m.hold, m.purgeNow, m.passAnHour,
	}
	for range steps {
		actions[m.random.IntN(len(actions))]()
		m.work()
		present := m.files.Sizes(m, m.files.Root())
		for _, t := range m.tables {
			for _, file := range t.needs {
				require.Contains(m, present, file, "a file of %s", t.name)
			}
		}
	}

	// Each is ordered purged once, in no special order. What waits for another must then go by itself.
	for _, t := range m.tables {
		if t.held {
			m.post("/api/v1/deletions/"+t.deletion+"/unhold", "")
		} else if t.deletion == "" {
			t.deletion = m.drop(t.name)
		}
		m.ended = append(m.ended, t.deletion)
	}
	m.random.Shuffle(len(m.ended), func(i, j int) { m.ended[i], m.ended[j] = m.ended[j], m.ended[i] })
	for _, id := range m.ended {
		answer := m.send(http.MethodPost, "/api/v1/deletions/"+id+"/purge", `{"files": true}`)
		require.Contains(m, []int{http.StatusAccepted, http.StatusGone}, answer.Status, answer.Body)
		m.work()
	}
	require.Empty(m, m.everything())
}

func (m *model) say(format string, args ...any) {
	m.story = append(m.story, "\n"+fmt.Sprintf(format, args...))
}

func (m *model) pick(fits func(*modelTable) bool) *modelTable {
	all := slices.DeleteFunc(slices.Clone(m.tables), func(t *modelTable) bool { return !fits(t) })
	if len(all) == 0 {
		return nil
	}
	return all[m.random.IntN(len(all))]
}

func isLive(t *modelTable) bool    { return t.deletion == "" }
func isDropped(t *modelTable) bool { return t.deletion != "" }

func (m *model) newName() string {
	m.serial++
	return fmt.Sprint("t", m.serial)
}

// folder returns a new one, or one that is, lies in or holds another table's.
func (m *model) folder() location {
	if len(m.folders) == 0 || m.random.IntN(4) == 0 {
		return m.files.Root().Join("chosen", m.newName())
	}
	known := m.folders[m.random.IntN(len(m.folders))]
	if known.Dir() != m.files.Root() && m.random.IntN(5) == 0 {
		return known.Dir()
	}
	return []location{known, known.Join(m.newName())}[m.random.IntN(2)]
}

// settle records a change, unless a hold on the folder made the catalog refuse it.
func (m *model) settle(t *modelTable, answer servertest.Response) {
	if answer.Status == http.StatusConflict {
		require.Contains(m, answer.Body, "hold")
		return
	}
	require.Equal(m, http.StatusOK, answer.Status, answer.Body)
	t.state = servertest.Decode[table](m, answer.Body)
	t.needs = m.needs(t.state)
	m.folders = append(m.folders, t.state.at())
	if !slices.Contains(m.tables, t) {
		m.tables = append(m.tables, t)
	}
}

func (m *model) createTable() {
	t, at := &modelTable{name: m.newName()}, location("")
	if m.random.IntN(2) == 0 {
		at = m.folder()
	}
	m.say("create %s at %q", t.name, at)
	m.settle(t, m.send(http.MethodPost, tables, creation(t.name, at)))
}

func (m *model) appendWith(borrowed ...location) {
	if t := m.pick(isLive); t != nil {
		m.say("append to %s with %v", t.name, borrowed)
		_, updates := m.prepare(nextSnapshot(t.state, borrowed...))
		m.settle(t, m.tryCommit(t.name, updates))
	}
}

func (m *model) append() { m.appendWith() }

func (m *model) addFiles() {
	if source := m.pick(func(t *modelTable) bool { return len(t.needs) > 1 }); source != nil {
		named := contents{}
		for _, file := range source.needs {
			named[file] = ""
		}
		maps.DeleteFunc(named, func(file location, _ string) bool { return file.Dir().Base() == "metadata" })
		data := matching(named, "")
		m.appendWith(data[m.random.IntN(len(data))])
	}
}

func (m *model) relocate() {
	if t := m.pick(isLive); t != nil {
		at := m.folder()
		update := []string{moveTo(at), dataPath(at), dataPath(at), noDataPath}[m.random.IntN(4)]
		m.say("commit to %s: %s", t.name, update)
		m.settle(t, m.tryCommit(t.name, update))
	}
}

func (m *model) registerTwin() {
	if source := m.pick(func(*modelTable) bool { return true }); source != nil {
		t := &modelTable{name: m.newName()}
		m.say("register %s from %s", t.name, source.name)
		if m.settle(t, m.tryRegister(t.name, source.state.MetadataFile)); t.needs != nil && m.random.IntN(2) == 0 {
			m.say("adopt %s", t.name)
			m.post("/api"+tables+"/"+t.name+"/adopt", "")
		}
	}
}

func (m *model) remove() {
	t := m.pick(isLive)
	if t == nil {
		return
	}
	t.deadline = m.hour + 2
	switch m.random.IntN(5) {
	case 0:
		// No purge removes what was unregistered, so the table comes back and is adopted.
		m.say("unregister %s, register and adopt it", t.name)
		again := &modelTable{name: m.newName()}
		if m.settle(again, m.tryRegister(again.name, t.state.MetadataFile)); again.needs != nil {
			t.deletion = m.expect(http.StatusOK, http.MethodPost, tables+"/"+t.name+"/unregister", "").Header.Get("Reprieve-Deletion-Id")
			m.post("/api"+tables+"/"+again.name+"/adopt", "")
		}
	case 1:
		m.say("drop %s", t.name)
		t.deletion = m.dropOnly(t.name)
	default:
		m.say("drop %s with purge", t.name)
		t.deletion = m.drop(t.name)
	}
}

func (m *model) restore() {
	if t := m.pick(func(t *modelTable) bool { return isDropped(t) && !t.held }); t != nil {
		m.say("restore %s", t.name)
		m.post("/api/v1/deletions/"+t.deletion+"/restore", "")
		t.deletion = ""
	}
}

func (m *model) hold() {
	if t := m.pick(isDropped); t != nil {
		m.say("hold %s", t.name)
		m.post("/api/v1/deletions/"+t.deletion+"/hold", `{"reason": "a lawsuit"}`)
		t.held = true
	}
}

func (m *model) end(over func(*modelTable) bool) {
	m.tables = slices.DeleteFunc(m.tables, func(t *modelTable) bool {
		if over(t) {
			m.ended = append(m.ended, t.deletion)
		}
		return over(t)
	})
}

func (m *model) purgeNow() {
	if t := m.pick(func(t *modelTable) bool { return isDropped(t) && !t.held }); t != nil {
		m.say("purge %s", t.name)
		m.expect(http.StatusAccepted, http.MethodPost, "/api/v1/deletions/"+t.deletion+"/purge", "")
		m.end(func(o *modelTable) bool { return o == t })
	}
}

func (m *model) passAnHour() {
	m.say("an hour passes")
	m.hour++
	m.pass(time.Hour)
	m.end(func(t *modelTable) bool { return isDropped(t) && !t.held && t.deadline <= m.hour })
}
