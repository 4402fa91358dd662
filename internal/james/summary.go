package james

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/header"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

const (
	// fewSubjects is how many subjects stand for a mailbox.
	fewSubjects = 3
	// maxIndexed bounds, in bytes, the subjects and senders by which one mailbox can be found.
	maxIndexed = 1 << 20
)

// A Summary is what a person knows deleted mail by. It is a record's [ledger.Record.Summary].
type Summary struct {
	// The first five are a message's. Date is when it was received.
	header.Header
	Date    time.Time `json:"date,omitzero"`
	Size    int64     `json:"size,omitempty"`
	Mailbox string    `json:"mailbox,omitempty"`
	// Subjects are those of a few of many messages.
	Subjects []string `json:"subjects,omitempty"`
}

// SummaryOf reads the summary of a record that has been through [ledger.Ledger.Summarize].
func SummaryOf(r ledger.Record) (s Summary, ok bool) {
	return s, json.Unmarshal(r.Summary, &s) == nil
}

// Title returns the subject, or the subjects.
func (s Summary) Title() string { return s.Subject + strings.Join(s.Subjects, "; ") }

// Encode returns a summary as a [ledger.Summarizer] does. It may be nil.
func (s *Summary) Encode() (summary json.RawMessage, words string) {
	if s == nil {
		return nil, ""
	}
	summary, _ = json.Marshal(s) // it has only text, numbers and a time
	return summary, strings.Join(append([]string{s.Subject, s.From}, s.Subjects...), "\n")
}

// Facts returns the lines that show a summary. It may be nil.
func (s *Summary) Facts() (facts []ledger.Fact) {
	if s == nil {
		return nil
	}
	facts = []ledger.Fact{{Label: "Subject", Value: s.Subject}, {Label: "From", Value: s.From}, {Label: "Some subjects", Value: strings.Join(s.Subjects, "; ")}}
	if !s.Date.IsZero() {
		facts = append(facts, ledger.Fact{Label: "Received", Value: s.Date.Format(time.RFC3339)})
	}
	return slices.DeleteFunc(facts, func(f ledger.Fact) bool { return f.Value == "" })
}

func (mailData) Summarize(r ledger.Record) (json.RawMessage, string) {
	d, _ := detailsOf(r) // what cannot be read has no summary
	return d.Summary.Encode()
}

func (mailData) WithoutSummary(r ledger.Record) json.RawMessage {
	d, err := detailsOf(r)
	if err != nil || d.Summary == nil {
		return r.Details
	}
	d.Summary = nil
	text, _ := json.Marshal(d) // it has just been read from JSON
	return text
}

// known is [Mail.Describe] for a summary, which a deletion can do without.
func (m *Mail) known(ctx context.Context, s store.Store, ids []keyspace.ID) (messages []Message) {
	if m.config.Blobs != nil {
		messages, _ = m.Describe(ctx, s, ids)
	}
	return messages
}

// summarize describes one message of a mailbox.
func (m *Mail) summarize(ctx context.Context, s store.Store, mailbox string, c store.Copy) (*Summary, error) {
	content, known := c.Content()
	if !known {
		contents, err := s.Contents(ctx, []keyspace.ID{c.Message})
		if err != nil {
			return nil, err
		}
		content = contents[c.Message]
	}
	h := header.Read(ctx, s.Session, m.config.Blobs, []string{content.Header})[0]
	return &Summary{Header: h, Date: content.Date, Size: content.Size, Mailbox: mailbox}, nil
}

// SummarizeMany describes a mailbox by the subjects of its first few messages. It is nil if none has one.
func (m *Mail) SummarizeMany(ctx context.Context, s store.Store, messages []keyspace.ID) *Summary {
	var summary Summary
	for _, h := range m.known(ctx, s, messages[:min(len(messages), fewSubjects)]) {
		if h.Subject != "" {
			summary.Subjects = append(summary.Subjects, h.Subject)
		}
	}
	if summary.Subjects == nil {
		return nil
	}
	return &summary
}

// Index lets a search find a deletion by the subject or the sender of any of its messages, as far as they fit.
func (m *Mail) Index(ctx context.Context, s store.Store, r ledger.Record, messages []keyspace.ID) error {
	var text strings.Builder
	seen := map[string]bool{"": true}
	for page := range slices.Chunk(messages, adoptionPage) {
		if text.Len() > maxIndexed {
			break
		}
		for _, h := range m.known(ctx, s, page) {
			for _, line := range []string{h.Subject, h.From} {
				if !seen[line] {
					seen[line] = true
					text.WriteString(line + "\n")
				}
			}
		}
	}
	if text.Len() == 0 {
		return nil
	}
	return m.ledger.Index(ctx, r, text.String())
}

// newestFirst returns the messages of copies that are in the order of their UIDs.
func newestFirst(copies []store.Copy) []keyspace.ID {
	ids := make([]keyspace.ID, len(copies))
	for i, c := range copies {
		ids[len(ids)-1-i] = c.Message
	}
	return ids
}
