package rewind

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

// An arrangement decides who ends up with each name.
type arrangement struct {
	all  []*entity
	byID map[string]*entity
	// holders has the id of the live holder of each name that the rewind has a use for, or "".
	holders map[string]string
}

func key(namespace bool, p ledger.Path) string { return ledger.NameKey(fmt.Sprint(namespace), p) }

// arrange leaves out the entities that cannot be put back, and those that would be in their way.
func (w *Rewinder) arrange(ctx context.Context, all []*entity) error {
	a := arrangement{all: all, byID: map[string]*entity{}, holders: map[string]string{}}
	ask := func(namespace bool, p ledger.Path) (err error) {
		if _, asked := a.holders[key(namespace, p)]; !asked {
			a.holders[key(namespace, p)], err = w.catalog.Holder(ctx, namespace, p)
		}
		return err
	}
	for _, e := range all {
		if a.byID[e.now.EntityID] = e; !e.arrives() {
			continue
		}
		err := ask(e.namespace(), e.want.path)
		if parent := e.want.path.Namespace; err == nil && len(parent) > 0 {
			err = ask(true, pathOf(parent))
		}
		if err != nil {
			return err
		}
	}
	for _, e := range slices.DeleteFunc(slices.Clone(all), func(e *entity) bool { return !e.arrives() }) {
		a.succeed(e)
	}
	for a.leaveOutBlocked() { // each round may block others
	}
	return nil
}

// succeed settles things between e and whatever has taken its name since.
func (a arrangement) succeed(e *entity) {
	successor := a.byID[a.holders[key(e.namespace(), e.want.path)]]
	switch {
	case e.namespace() && successor != nil:
		// A namespace is only a name and properties. So its successor stands in for
		// it, and nothing that is in there has to move out of the way.
		if successor.want = (state{live: true, path: e.want.path, properties: e.want.properties}); e.purged {
			successor.want.properties = successor.now.Properties
		}
		if !e.live() {
			e.want.live = false
		} else if samePath(e.want.path, successor.now.Path) {
			e.want.path = e.now.Path
		}
	case e.purged:
		if e.leftOut = "it has been purged"; successor != nil && successor.leftOut == "" {
			successor.leftOut = "it took the name of a " + e.now.EntityType + " that has been purged, and dropping it would leave nothing there"
		}
	case e.namespace() && e.live():
		e.leftOut = "it was restored under another name, and a namespace cannot be renamed"
	}
}

// leaveOutBlocked reports whether it has left out any more.
func (a arrangement) leaveOutBlocked() (more bool) {
	restored, occupied := map[string]bool{}, map[string]bool{}
	for _, e := range a.all {
		if p, live := e.ends(); live && len(p.Namespace) > 0 {
			occupied[key(true, pathOf(p.Namespace))] = true
		}
		if e.namespace() && e.arrives() {
			restored[key(true, e.want.path)] = true
		}
	}
	for _, e := range a.all {
		switch p := e.want.path; {
		case e.leftOut != "":
			continue
		case e.namespace() && e.live() && !e.want.live && occupied[key(true, e.now.Path)]:
			e.leftOut = "it holds something that stays"
		case !e.arrives():
		case a.staysTaken(e.namespace(), p):
			e.leftOut = "its name, " + p.Dotted() + ", has been taken by something that this rewind leaves alone"
		case len(p.Namespace) > 0 && !restored[key(true, pathOf(p.Namespace))] && !a.staysTaken(true, pathOf(p.Namespace)):
			e.leftOut = "its namespace, " + strings.Join(p.Namespace, ".") + ", is gone: restore or create that first"
		}
		if e.leftOut == "" {
			continue
		}
		more = true
		// What would only have made room for it stays too.
		if s := a.byID[a.holders[key(e.namespace(), e.want.path)]]; e.want.live && s != nil && s.leftOut == "" {
			s.leftOut = "it has the name of a " + e.now.EntityType + " that cannot be put back"
		}
	}
	return more
}

// staysTaken reports whether a name's present holder still has it after the rewind.
func (a arrangement) staysTaken(namespace bool, p ledger.Path) bool {
	id := a.holders[key(namespace, p)]
	holder := a.byID[id]
	if holder == nil {
		return id != ""
	}
	at, live := holder.ends()
	return live && samePath(at, p)
}
