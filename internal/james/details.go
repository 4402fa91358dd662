package james

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// The entity types of mail.
const (
	MailboxType = "mailbox"   // a mailbox and its children
	MessageType = "message"   // one UID of a mailbox
	UserType    = "mail_user" // a user's mailboxes and rights
)

// Types lists the entity types that this package registers.
var Types = []string{MailboxType, MessageType, UserType}

// details is what a record holds in order to restore or purge mail.
type details struct {
	User      string          `json:"user"`
	Mailboxes []store.Mailbox `json:"mailboxes,omitempty"`
	// Messages is what the counters of each of those mailboxes said.
	Messages map[keyspace.ID]int64 `json:"messages,omitempty"`
	Grants   []store.Grant         `json:"grants,omitempty"`
	Erasure  *erasure              `json:"erasure,omitempty"`
	// Formerly lists the ids that those mailboxes had before James deleted them and a restore brought them back.
	Formerly []keyspace.ID `json:"formerly,omitempty"`

	// Copy is a deleted message, and From the name that its mailbox had. Pin is
	// the id of the mailbox, which never exists, that holds it meanwhile.
	Copy *store.Copy `json:"copy,omitempty"`
	From string      `json:"from,omitempty"`
	Pin  keyspace.ID `json:"pin,omitzero"`

	// Summary goes when the deletion ends.
	Summary *Summary `json:"summary,omitempty"`
	// Adopted is set if the mail was deleted through James.
	Adopted *adoption `json:"adopted,omitempty"`

	// Written is the latest timestamp of the rows that are hidden.
	Written time.Time `json:"written,omitzero"`
}

func detailsOf(r ledger.Record) (d details, err error) {
	if err := json.Unmarshal(r.Details, &d); err != nil {
		return d, fmt.Errorf("reading the details of deletion %s: %w", r.ID, err)
	}
	for i := range d.Mailboxes {
		d.Mailboxes[i].User = d.User
	}
	return d, nil
}

// covered returns the ids under which the deletion's rows lie.
func (d details) covered() []keyspace.ID {
	if d.Copy != nil {
		return []keyspace.ID{d.Pin}
	}
	ids := make([]keyspace.ID, 0, len(d.Mailboxes)+1)
	for _, m := range d.Mailboxes {
		ids = append(ids, m.ID)
	}
	if d.Adopted != nil {
		ids = append(ids, d.Adopted.Former)
	}
	return ids
}

// source returns the mailbox from which James deleted what was adopted.
func (d details) source() keyspace.ID {
	if d.Copy != nil {
		return d.Copy.Mailbox
	}
	return d.Adopted.Former
}

// Covered returns the mailbox ids whose rows an active deletion of one of [Types]
// keeps. They look just like the leftovers of mailboxes that James has deleted.
func Covered(r ledger.Record) ([]keyspace.ID, error) {
	d, err := detailsOf(r)
	return d.covered(), err
}

// stamp returns the timestamp of a step's writes. It rises with each step, and
// is above that of the hidden rows even if James's clock is ahead of the ledger's.
func (d details) stamp(r ledger.Record) time.Time {
	// Steps are a millisecond or more apart, so these stay ten microseconds apart.
	floor := d.Written.Add(time.Microsecond + r.StepAt.Sub(r.DeletedAt)/100)
	if floor.After(r.StepAt) {
		return floor
	}
	return r.StepAt
}

// The keys of the checkpoints in which jobs record what they have begun.
const (
	hideKey    = "hide"
	restoreKey = "restore"
	usersKey   = "users"
)

func save[T any](ctx context.Context, job *ledger.Job, key string, v T) error {
	value, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return job.Save(ctx, ledger.Checkpoint{Key: key, Value: string(value)})
}

func load[T any](ctx context.Context, job *ledger.Job, key string) (v T, found bool, err error) {
	value, found, err := job.Load(ctx, key)
	if found {
		err = json.Unmarshal([]byte(value), &v)
	}
	return v, found, err
}
