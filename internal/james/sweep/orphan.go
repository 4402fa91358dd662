package sweep

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// maxOffered bounds the messages that an error lists.
const maxOffered = 20

// choose narrows a rescue from loose rows to the messages that have some text in
// their subject, sender or id. Nothing says whose an expunged message was, and a
// batch mixes users, so it never takes several unless it is told which.
func (r *rescue) choose(ctx context.Context, mail *james.Mail, only string) error {
	all, err := mail.Describe(ctx, r.Store, r.orphans)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(m james.Message) bool { return m.Date.IsZero() })
	slices.SortStableFunc(all, func(a, b james.Message) int { return a.Date.Compare(b.Date) })
	only = strings.ToLower(strings.TrimSpace(only))
	r.orphans = nil
	for _, m := range all {
		if strings.Contains(strings.ToLower(m.Subject+"\n"+m.From+"\n"+m.ID.String()), only) {
			r.orphans = append(r.orphans, m.ID)
		}
	}
	switch {
	case len(all) == 0:
		return r.nothingSurvives()
	case len(r.orphans) == 0:
		return problem.Conflict.Errorf("none of the %d messages has %.100q in its subject, its sender or its id", len(all), only)
	case len(r.orphans) > 1 && only == "":
		// The error is stored with the deletion, so it quotes no subject.
		var offer strings.Builder
		for _, m := range all[:min(len(all), maxOffered)] {
			fmt.Fprintf(&offer, "\n  %s, received %s", m.ID, m.Date.Format("2006-01-02 15:04"))
		}
		return problem.Invalid.Errorf("the deletion has %d messages, which may be of different users: "+
			"choose with --only, by a part of a subject or a sender, or by an id such as:%s", len(all), &offer)
	}
	return nil
}

// walkOrphans is [rescue.walk] for messages that no mailbox lists. Their flags are lost, and they get new UIDs.
func (r *rescue) walkOrphans(ctx context.Context, visit func(context.Context, store.Copy) (bool, error)) (t tally, err error) {
	for i, id := range r.orphans {
		c := store.Copy{UID: int64(i + 1), ModSeq: 1, Message: id, Cells: map[string]keyspace.Cell{}}
		for _, flag := range []string{"answered", "deleted", "draft", "flagged", "recent", "seen", "user"} {
			c.Cells["flag"+flag] = keyspace.Cell{0}
		}
		taken, err := visit(ctx, c)
		switch {
		case err != nil:
			return t, err
		case taken:
			t.taken, t.uid, t.modSeq = t.taken+1, c.UID, c.ModSeq
		default:
			t.left++
		}
	}
	return t, nil
}
