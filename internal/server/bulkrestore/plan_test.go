package bulkrestore_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
)

func second(n int) time.Time { return time.Unix(int64(n), 0) }

// deleted returns the nth deletion. Its entity's id is n, and parent is that of its namespace.
func deleted(n int, entityType, dotted string, parent int) ledger.Record {
	levels := strings.Split(dotted, ".")
	return ledger.Record{
		ID: ledger.ID(fmt.Sprintf("%03d", n)), EntityType: entityType, EntityID: fmt.Sprint(n), ParentID: ledger.Optional(fmt.Sprint(parent)),
		Path: ledger.Path{Namespace: levels[:len(levels)-1], Name: levels[len(levels)-1]}, State: ledger.Deleted, DeletedAt: second(n),
	}
}

func restoredAt(n int, r ledger.Record) ledger.Record {
	r.State, r.EndedAt, r.Restoration = ledger.Restored, second(n), &ledger.Restoration{Path: r.Path}
	return r
}

func outcomes(steps []bulkrestore.Step) string {
	var all []string
	for _, s := range steps {
		all = append(all, strings.TrimLeft(string(s.Deletion.ID), "0")+" "+string(s.Outcome))
	}
	return strings.Join(all, ", ")
}

func TestPlan(t *testing.T) {
	type records = []ledger.Record
	held, purged := deleted(9, "namespace", "sales", 0), deleted(2, "table", "sales.b", 9)
	held.HoldReason, purged.State = "lawsuit", ledger.Purged
	twice := records{deleted(1, "table", "s.a", 9), deleted(2, "view", "s.a", 9), deleted(3, "table", "s.b", 9)}
	twoNamespaces := records{deleted(1, "table", "s.a", 2), deleted(2, "namespace", "s", 0), deleted(3, "table", "s.a", 4), deleted(4, "namespace", "s", 0)}
	for _, c := range []struct {
		name   string
		chosen records
		bulkrestore.Options
		want, note string
	}{
		{"parents first, whatever the clocks said", records{deleted(1, "namespace", "s", 0), deleted(2, "namespace", "s.eu", 1), deleted(3, "table", "s.eu.a", 2)},
			bulkrestore.Options{}, "1 planned, 2 planned, 3 planned", ""},
		{"mail: the user, mailboxes last to first, messages first to last",
			records{deleted(1, "message", "u.7", 0), deleted(2, "message", "u.8", 0), deleted(3, "mailbox", "u.A/B", 0), deleted(4, "mailbox", "u.A", 0), deleted(5, "mail_user", "u.*", 0)},
			bulkrestore.Options{}, "5 planned, 4 planned, 3 planned, 1 planned, 2 planned", ""},
		{"an id given twice", records{twice[0], twice[0]}, bulkrestore.Options{}, "1 planned", ""},
		{"a table and a view are generations of one name", twice, bulkrestore.Options{}, "1 skipped, 2 skipped, 3 planned", "generation 2 of 2"},
		{"newest", twice, bulkrestore.Options{Pick: bulkrestore.Newest}, "1 unchanged, 2 planned, 3 planned", "you chose the newest"},
		{"oldest", twice, bulkrestore.Options{Pick: bulkrestore.Oldest}, "1 planned, 2 unchanged, 3 planned", "generation 1 of 2"},
		{"a namespace is no rival of a table", records{deleted(1, "table", "s.a", 9), deleted(2, "namespace", "s.a", 9)}, bulkrestore.Options{}, "2 planned, 1 planned", ""},
		{"two generations of a namespace", twoNamespaces, bulkrestore.Options{}, "4 skipped, 2 skipped, 1 skipped, 3 skipped", "its namespace, deletion 002"},
		{"a table follows the namespace that is picked", twoNamespaces, bulkrestore.Options{Pick: bulkrestore.Oldest}, "4 unchanged, 2 planned, 1 planned, 3 unchanged", ""},
		{"names collide in one namespace", records{deleted(1, "table", "x.a", 3), deleted(2, "table", "y.a", 8), deleted(3, "namespace", "x", 0), deleted(4, "table", "x.b", 3)},
			bulkrestore.Options{Moved: true}, "3 unchanged, 1 skipped, 2 skipped, 4 planned", ""},
		{"namespaces that are needed join", records{deleted(1, "table", "s.eu.a", 2)},
			bulkrestore.Options{Others: records{deleted(2, "namespace", "s.eu", 3), deleted(3, "namespace", "s", 0), deleted(4, "namespace", "other", 0)}},
			"3 planned, 2 planned, 1 planned", "added because it holds s.eu.a"},
		{"a generation outside the filter is noted", records{deleted(5, "table", "s.a", 9)}, bulkrestore.Options{Others: records{twice[0], twice[0], deleted(5, "table", "s.a", 9)}},
			"5 planned", "1 other deletion that you did not choose, the latest being 001 of 1970-01-01 00:00:01 UTC"},
		{"a filter ends no hold", records{held, deleted(1, "table", "sales.a", 9)}, bulkrestore.Options{Filtered: true}, "9 skipped, 1 skipped", "under a hold"},
		{"an id does", records{held}, bulkrestore.Options{}, "9 planned", "ends its hold"},
		{"too late", records{purged}, bulkrestore.Options{}, "2 skipped", "it is purged"},
		{"a second run swaps nothing", records{twice[0], restoredAt(5, twice[1])}, bulkrestore.Options{Filtered: true}, "1 unchanged, 2 unchanged", "002 has since been restored"},
		{"dropped again after a restore", records{restoredAt(2, twice[0]), deleted(3, "table", "s.a", 9)}, bulkrestore.Options{Filtered: true}, "1 unchanged, 3 planned", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			for range 10 {
				chosen := slices.Clone(c.chosen)
				random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
				steps := bulkrestore.Plan(chosen, c.Options)
				require.Equal(t, c.want, outcomes(steps))
				require.True(t, slices.ContainsFunc(steps, func(s bulkrestore.Step) bool { return strings.Contains(s.Note, c.note) }), "%+v", steps)
			}
		})
	}
}

func TestAFailureStopsOnlyWhatIsInsideIt(t *testing.T) {
	steps := bulkrestore.Plan([]ledger.Record{
		deleted(1, "table", "bad.in.a", 2), deleted(2, "namespace", "bad.in", 3), deleted(3, "namespace", "bad", 0),
		deleted(4, "table", "good.bad", 6), deleted(5, "table", "good.a", 6), deleted(6, "namespace", "good", 0),
	}, bulkrestore.Options{})
	var tried sync.Map
	bulkrestore.Run(t.Context(), steps, func(_ context.Context, s bulkrestore.Step) (ledger.Record, error) {
		r := s.Deletion
		tried.Store(r.EntityID, true)
		if _, ready := tried.Load(string(r.ParentID)); !ready && r.ParentID != "0" {
			t.Errorf("%s came before its parent", r.Dotted())
		}
		if r.Name == "bad" {
			return r, errors.New("the name is taken")
		}
		return restoredAt(9, r), nil
	})
	assert.Equal(t, "6 restored, 3 failed, 2 skipped, 1 skipped, 4 failed, 5 restored", outcomes(steps))
	assert.Equal(t, "the name is taken", steps[1].Note)
}

func TestAnInterruptedRunSaysWhatItDidNotTry(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	steps := bulkrestore.Plan([]ledger.Record{deleted(1, "table", "s.a", 2), deleted(2, "namespace", "s", 0)}, bulkrestore.Options{})
	bulkrestore.Run(ctx, steps, func(_ context.Context, s bulkrestore.Step) (ledger.Record, error) {
		r := s.Deletion
		interrupt()
		return restoredAt(9, r), nil
	})
	assert.Equal(t, "2 restored, 1 skipped", outcomes(steps))
}
