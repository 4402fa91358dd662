package james

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// Verify reads the keyspace to find out whether deleted mail is still all there.
// Nothing is called recoverable without such a check (G10).
func (m mailData) Verify(ctx context.Context, r ledger.Record) error {
	d, err := detailsOf(r)
	if err != nil {
		return err
	}
	s, err := m.open(ctx)
	if err != nil {
		return err
	}
	if d.Copy != nil {
		contents, err := s.Contents(ctx, []keyspace.ID{d.Copy.Message})
		if err == nil && len(contents) == 0 {
			return problem.Conflict.Errorf("the content of the message is missing from the keyspace")
		}
		return err
	}
	for _, box := range d.Mailboxes {
		if err := verifyMailbox(ctx, s, box, d.Messages[box.ID]); err != nil {
			return err
		}
	}
	return nil
}

func verifyMailbox(ctx context.Context, s store.Store, box store.Mailbox, had int64) error {
	var listed, withoutContent int64
	for page, err := range s.Index(ctx, box.ID, 0) {
		if err != nil {
			return err
		}
		ids := store.MessageIDs(page)
		contents, err := s.Contents(ctx, ids)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if _, found := contents[id]; !found {
				withoutContent++
			}
		}
		listed += int64(len(ids))
	}
	if withoutContent > 0 {
		return problem.Conflict.Errorf("%q lacks the content of %d of its %s: force the restore to get what is left", box.Name, withoutContent, ledger.Counted(listed, "message"))
	}
	// Counters drift, so too few rows prove nothing. James's cleanup takes the counters too.
	_, counted, err := s.Counters(ctx, box.ID)
	if err == nil && listed < had && (!counted || listed == 0) {
		return problem.Conflict.Errorf("%q had %s, and has %d now: force the restore to get what is left", box.Name, ledger.Counted(had, "message"), listed)
	}
	return err
}

// maxNamed bounds the mailboxes that a description names.
const maxNamed = 10

func (mailData) Describe(r ledger.Record) []ledger.Fact {
	d, err := detailsOf(r)
	if err != nil { // it is erased
		return nil
	}
	// The first release's facts keep their places, for scripts.
	facts := append(d.facts(r.EntityType), d.Summary.Facts()...)
	if d.Adopted != nil {
		facts = append(facts, ledger.Fact{Label: "Deleted through James", Value: d.Adopted.At.UTC().Format(time.RFC3339)})
	}
	return facts
}

func (d details) facts(entityType string) []ledger.Fact {
	facts := []ledger.Fact{{Label: "User", Value: d.User}}
	add := func(label, value string) { facts = append(facts, ledger.Fact{Label: label, Value: value}) }
	if c := d.Copy; c != nil {
		add("Mailbox", d.From)
		add("UID", strconv.FormatInt(c.UID, 10))
		add("Message id", c.Message.String())
		add("Size", humanize.IBytes(uint64(max(c.Size, 0))))
		return facts
	}
	var names []string
	var messages int64
	for _, box := range d.Mailboxes {
		names, messages = append(names, box.Name), messages+d.Messages[box.ID]
	}
	if len(names) > maxNamed {
		names = append(names[:maxNamed], fmt.Sprintf("and %d more", len(names)-maxNamed))
	}
	if len(names) > 0 {
		add("Mailboxes", strings.Join(names, ", "))
	}
	add("Messages", strconv.FormatInt(messages, 10))
	if entityType == UserType {
		add("Rights on others' mailboxes", strconv.Itoa(len(d.Grants)))
	}
	return facts
}
