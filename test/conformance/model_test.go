package conformance_test

import (
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// A model is what a catalog should be after some operations, one at a time. The
// state machine, the linearizability check and the soak all answer to it.
type model struct {
	yield     bool
	live      map[string]entity   // by name: "namespace" or "namespace/table"
	reserved  map[string]string   // from a name to its deletion
	deletions map[string]deletion // by id
	holds     map[string]bool     // the names of the namespaces that are held
	rules     map[string]int      // a namespace's retention in days, where a rule has set it
}

// An entity is a namespace or a table. Its token is the serial of the operation that created it.
type entity struct {
	token, parent string
	commits       int
}

type deletion struct {
	entity
	name      string
	state     ledger.State
	held, due bool
	days      int // of retention
}

func newModel(yield bool) model {
	return model{yield, map[string]entity{}, map[string]string{}, map[string]deletion{}, map[string]bool{}, map[string]int{}}
}

func (m model) clone() model {
	return model{m.yield, maps.Clone(m.live), maps.Clone(m.reserved), maps.Clone(m.deletions), maps.Clone(m.holds), maps.Clone(m.rules)}
}

func (m model) equal(o model) bool {
	return maps.Equal(m.live, o.live) && maps.Equal(m.reserved, o.reserved) && maps.Equal(m.deletions, o.deletions) &&
		maps.Equal(m.holds, o.holds) && maps.Equal(m.rules, o.rules)
}

// apply changes m, and returns what the server should answer. Only the server
// can choose the id of a drop, so that is given.
func (m model) apply(op operation, newID string) outcome {
	if op.id != "" {
		return m.applyToDeletion(op)
	}
	e, found := m.live[op.name]
	switch {
	case op.verb == "rule":
		m.rules[op.name] = op.days
		return outcome{status: http.StatusOK}
	case op.verb == "hold-namespace" && (m.holds[op.name] || m.exists(op.name)):
		m.holds[op.name] = true
		return outcome{status: http.StatusOK}
	case op.verb == "unhold-namespace" && m.holds[op.name]:
		delete(m.holds, op.name)
		return outcome{status: http.StatusOK}
	case op.verb == "unhold-namespace":
		return outcome{status: http.StatusNotFound}
	case op.verb == "create":
		return m.place(entity{token: op.serial}, op.name, http.StatusOK)
	case !found:
		return outcome{status: http.StatusNotFound}
	case op.verb == "rename" && m.escapes(op.name, op.to) && m.live[namespaceOf(op.to)].token != "":
		return outcome{status: http.StatusConflict}
	case op.verb == "rename":
		answer := m.place(e, op.to, http.StatusNoContent)
		if answer.status == http.StatusNoContent {
			delete(m.live, op.name)
		}
		return answer
	case op.verb == "drop":
		for _, child := range m.live {
			if child.parent == e.token {
				return outcome{status: http.StatusConflict}
			}
		}
		delete(m.live, op.name)
		days, ruled := m.rules[namespaceOf(op.name)]
		if !ruled {
			days = int(retention / day)
		}
		m.deletions[newID] = deletion{entity: e, name: op.name, state: ledger.Deleted, days: days, due: days == 0}
		if days > 0 {
			m.reserved[op.name] = newID
		}
		return outcome{status: http.StatusNoContent, id: newID}
	case op.verb == "commit":
		e.commits++
		m.live[op.name] = e
	}
	return outcome{status: http.StatusOK, token: e.token, commits: e.commits}
}

const day = 24 * time.Hour

func namespaceOf(name string) string {
	namespace, _, _ := strings.Cut(name, "/")
	return namespace
}

// exists reports whether a namespace has anything to hold.
func (m model) exists(namespace string) bool {
	for _, d := range m.deletions {
		if namespaceOf(d.name) == namespace && d.state.Active() {
			return true
		}
	}
	return m.live[namespace].token != ""
}

func (m model) escapes(from, to string) bool {
	return m.holds[namespaceOf(from)] && namespaceOf(from) != namespaceOf(to)
}

// parentHeld reports whether the deletion of d's namespace is held.
func (m model) parentHeld(d deletion) bool {
	for _, parent := range m.deletions {
		if parent.held && parent.token == d.parent {
			return true
		}
	}
	return false
}

func (m model) covered(d deletion) bool {
	return d.state == ledger.Deleted && (d.held || m.holds[namespaceOf(d.name)] || m.parentHeld(d))
}

// place makes e live under a name, if it may have it.
func (m model) place(e entity, name string, success int) outcome {
	if namespace, _, isTable := strings.Cut(name, "/"); isTable {
		parent, found := m.live[namespace]
		if !found {
			return outcome{status: http.StatusNotFound}
		}
		e.parent = parent.token
	}
	if _, taken := m.live[name]; taken || m.reserved[name] != "" && !m.yield {
		return outcome{status: http.StatusConflict}
	}
	delete(m.reserved, name)
	m.live[name] = e
	return outcome{status: success}
}

func (m model) applyToDeletion(op operation) outcome {
	d := m.deletions[op.id]
	status := http.StatusOK
	switch {
	case op.verb == "show":
		return outcome{status: status, state: d.state, days: d.days, held: m.covered(d)}
	case op.verb == "finish":
		if d.state != ledger.Purging && d.state != ledger.Purged {
			return outcome{}
		}
		m.release(op.id)
		d.state = ledger.Purged
	case d.state == ledger.Restored && op.verb == "restore":
	case d.state == ledger.Restored:
		status = http.StatusConflict
	case op.verb == "release":
		m.release(op.id)
	case d.state == ledger.Purging && op.verb == "purge":
		status = http.StatusAccepted
	case d.state != ledger.Deleted:
		status = http.StatusGone
	case op.verb == "purge" && !m.purgeable(d):
		status = http.StatusConflict
	case op.verb == "purge":
		d.state, status = ledger.Purging, http.StatusAccepted
	case op.verb == "restore":
		if status = m.restore(op, d); status == http.StatusOK {
			for id, child := range m.deletions {
				if d.held && child.parent == d.token && child.state == ledger.Deleted {
					child.held = true
					m.deletions[id] = child
				}
			}
			d.state, d.held = ledger.Restored, false
		}
	default:
		d.held = op.verb == "hold"
	}
	m.deletions[op.id] = d
	return outcome{status: status}
}

func (m model) restore(op operation, d deletion) int {
	name := d.name
	if namespace, _, isTable := strings.Cut(name, "/"); op.to != "" {
		name = op.to
	} else if isTable && m.live[namespace].token != d.parent {
		return http.StatusConflict // a newer namespace of the same name is not its parent
	}
	if m.escapes(d.name, name) || m.parentHeld(d) {
		return http.StatusConflict
	}
	trial := m
	trial.reserved = maps.Clone(m.reserved)
	trial.release(op.id)
	if trial.place(d.entity, name, http.StatusOK).status != http.StatusOK {
		return http.StatusConflict
	}
	m.release(op.id)
	delete(m.reserved, name)
	return http.StatusOK
}

func (m model) release(id string) {
	maps.DeleteFunc(m.reserved, func(_, holder string) bool { return holder == id })
}

func (m model) purgeable(d deletion) bool {
	for _, child := range m.deletions {
		if child.parent == d.token && child.state.Active() {
			return false
		}
	}
	return !m.covered(d)
}

// expire is the passing of every deadline.
func (m model) expire() {
	for id, d := range m.deletions {
		d.due = true
		m.deletions[id] = d
	}
}

// work ends every purge that has been asked for or is due, and returns their ids.
func (m model) work() (purged []string) {
	for range 2 { // tables, and then the namespaces that waited for them
		for id, d := range m.deletions {
			if d.state == ledger.Purging || d.state == ledger.Deleted && d.due && m.purgeable(d) {
				d.state = ledger.Purged
				m.deletions[id] = d
				m.release(id)
				purged = append(purged, id)
			}
		}
	}
	return purged
}
