package sweep

import (
	"context"
	"encoding/json"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// sampled is how many of a dead mailbox's messages a search finds it by. A
// first sweep can meet years of them, and must not read every header.
const sampled = 20

// sample returns the messages by which a person may know leftovers: a dead mailbox's newest, or all that are in no mailbox.
func sample(ctx context.Context, s store.Store, leftovers []survey.Leftover) ([]keyspace.ID, error) {
	if l := leftovers[0]; l.Kind == survey.Mailbox {
		rows, err := s.All(ctx, keyspace.CQL("SELECT messageid FROM messageidtable WHERE mailboxid = ? ORDER BY uid DESC LIMIT ?", l.ID, sampled))
		var ids []keyspace.ID
		for _, row := range rows {
			if row.Cell("messageid") != nil {
				ids = append(ids, row.ID("messageid"))
			}
		}
		return ids, err
	}
	return orphans(leftovers), nil
}

// orphans returns the messages among leftovers that no mailbox lists.
func orphans(leftovers []survey.Leftover) (ids []keyspace.ID) {
	for _, l := range leftovers {
		if l.Kind == survey.Message {
			ids = append(ids, l.ID)
		}
	}
	return ids
}

func (leftoverData) Summarize(r ledger.Record) (json.RawMessage, string) {
	d, _ := detailsOf(r) // what cannot be read has no summary
	return d.Summary.Encode()
}

func (leftoverData) WithoutSummary(r ledger.Record) json.RawMessage {
	d, err := detailsOf(r)
	if err != nil || d.Summary == nil {
		return r.Details
	}
	d.Summary = nil
	text, _ := json.Marshal(d) // it has just been read from JSON
	return text
}
