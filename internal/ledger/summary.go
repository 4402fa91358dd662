package ledger

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Summarizer is [Data] whose entities a person knows by something of their content,
// and not by their names. The ledger keeps that only for as long as the deletion is active.
type Summarizer interface {
	// Summarize returns what lists show, as a JSON object, and the text that [Filter.Search] finds.
	Summarize(Record) (summary json.RawMessage, words string)
	// WithoutSummary returns the record's details without any of that.
	WithoutSummary(Record) json.RawMessage
}

func (l *Ledger) summarizer(r *Record) (s Summarizer, ok bool) {
	if t := l.types[r.EntityType]; t != nil && len(r.Details) > 0 {
		s, ok = t.Data.(Summarizer)
	}
	return s, ok
}

// Summarize sets [Record.Summary]. Nothing else does, so webhooks carry no content.
func (l *Ledger) Summarize(r *Record) {
	if s, ok := l.summarizer(r); ok {
		r.Summary, _ = s.Summarize(*r)
	}
}

// searchText returns the value of search_text. A search cannot match across its lines.
func (l *Ledger) searchText(r *Record, more string) string {
	var words string
	if s, ok := l.summarizer(r); ok {
		_, words = s.Summarize(*r)
	}
	if r.Restoration != nil && r.Restoration.Dotted() != r.Dotted() {
		words += "\n" + r.Restoration.Dotted()
	}
	return strings.ToLower(r.Dotted() + strings.TrimRight(storable("\n"+words+"\n"+more), "\n"))
}

// Index lets a search also find an active deletion by text that is too long for its details.
func (l *Ledger) Index(ctx context.Context, r Record, text string) error {
	return l.db.Update(ctx, func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE entity_deletion SET search_text = ? WHERE deletion_id = ? AND state = ?", l.searchText(&r, text), r.ID, Deleted)
		return nil
	})
}

// dropSummary removes the summary of a deletion that has ended. Its record stays for good, and content must not.
// A search finds it from now on by the name under which it was restored, too.
func (l *Ledger) dropSummary(tx *sqldb.Tx, r *Record) {
	s, summarized := l.summarizer(r)
	if summarized {
		r.Details = s.WithoutSummary(*r)
	}
	if summarized || r.Restoration != nil && r.Restoration.Dotted() != r.Dotted() {
		tx.Exec("UPDATE entity_deletion SET details = ?, search_text = ? WHERE deletion_id = ?", sqldb.AsJSON(&r.Details), l.searchText(r, ""), r.ID)
	}
}
