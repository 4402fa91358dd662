package store

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// recounts bounds how often a count is repeated because mail arrived during it.
const recounts = 4

// Usage is what James counts of a mailbox or, without Unseen, of a user.
type Usage struct{ Messages, Unseen, Bytes int64 }

// Usage returns what one copy counts for, times n.
func (c Copy) Usage(n int64) Usage {
	u := Usage{Messages: n, Bytes: n * c.Size}
	if !c.Flag("flagseen") {
		u.Unseen = n
	}
	return u
}

// Counters returns a mailbox's counters, and whether it has any.
func (s Store) Counters(ctx context.Context, mailbox keyspace.ID) (Usage, bool, error) {
	counters, err := s.AllCounters(ctx, []keyspace.ID{mailbox})
	return counters[mailbox], len(counters) > 0, err
}

// AllCounters returns the counters of those of the mailboxes that have any.
func (s Store) AllCounters(ctx context.Context, mailboxes []keyspace.ID) (map[keyspace.ID]Usage, error) {
	rows, err := s.Gather(ctx, keyspace.In("SELECT mailboxid, count, unseen FROM mailboxcounters WHERE mailboxid IN ?", mailboxes))
	counters := make(map[keyspace.ID]Usage, len(rows))
	for _, row := range rows {
		counters[row.ID("mailboxid")] = Usage{Messages: row.Int("count"), Unseen: row.Int("unseen")}
	}
	return counters, err
}

// A meter is one of Cassandra's counters.
type meter struct {
	table, column string
	key           values
	of            func(Usage) int64
}

func messages(u Usage) int64 { return u.Messages }
func unseen(u Usage) int64   { return u.Unseen }
func size(u Usage) int64     { return u.Bytes }

func mailboxMeters(id keyspace.ID) []meter {
	key := values{"mailboxid": id}
	return []meter{{"mailboxcounters", "count", key, messages}, {"mailboxcounters", "unseen", key, unseen}}
}

// quotaMeters returns those that James keeps for a user. Which table it uses is
// a setting that cannot be seen from here, and it may keep no quota at all.
func (s Store) quotaMeters(ctx context.Context, user string) ([]meter, error) {
	root := namespace + "&" + user
	current := func(kind string) values {
		return values{"identifier": root, "quotacomponent": "MAILBOX", "quotatype": kind}
	}
	var kept []meter
	for _, m := range []meter{
		{"currentquota", "messagecount", values{"quotaroot": root}, messages},
		{"currentquota", "storage", values{"quotaroot": root}, size},
		{"quotacurrentvalue", "currentvalue", current("count"), messages},
		{"quotacurrentvalue", "currentvalue", current("size"), size},
	} {
		table := s.Layout.Table(m.table)
		if table == nil {
			continue
		}
		_, found, err := s.One(ctx, table.Get(m.key))
		if err != nil {
			return nil, err
		}
		if found {
			kept = append(kept, m)
		}
	}
	return kept, nil
}

func (s Store) read(ctx context.Context, meters []meter) (readings [4]int64, err error) {
	for i, m := range meters {
		row, _, err := s.One(ctx, s.Layout.Table(m.table).Get(m.key))
		if err != nil {
			return readings, err
		}
		readings[i] = row.Int(m.column)
	}
	return readings, nil
}

// add brings each meter from its reading to u.
func (s Store) add(ctx context.Context, meters []meter, readings [4]int64, u Usage) error {
	for i, m := range meters {
		if delta := m.of(u) - readings[i]; delta != 0 {
			clause, key := where(s.Layout.Table(m.table).PrimaryKey(), m.key)
			if err := s.Exec(ctx, keyspace.CQL("UPDATE "+m.table+" SET "+m.column+" = "+m.column+" + ?"+clause, append([]any{delta}, key...)...)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Charge adds to a mailbox's counters and its user's quota. It is not idempotent:
// after any doubt, [Store.Recount]. Call it under [Store.Exclusively], together
// with the change that it accounts for.
func (s Store) Charge(ctx context.Context, user string, mailbox keyspace.ID, u Usage) error {
	quota, err := s.quotaMeters(ctx, user)
	if err != nil {
		return err
	}
	if err := s.add(ctx, mailboxMeters(mailbox), [4]int64{}, u); err != nil {
		return err
	}
	return s.add(ctx, quota, [4]int64{}, u)
}

// Recount sets the counters of the mailboxes, and then the user's quota, from
// the messages that are there. Like James's own recomputation, it charges only
// for live mailboxes. The holder is as for [Store.Exclusively].
func (s Store) Recount(ctx context.Context, holder, user string, mailboxes ...keyspace.ID) error {
	live, err := s.Live(ctx, mailboxes...)
	if err != nil {
		return err
	}
	for id := range live {
		err := s.correct(ctx, holder, user, mailboxMeters(id), func() (Usage, error) { return s.count(ctx, false, Mailbox{ID: id}) })
		if err != nil {
			return err
		}
	}
	quota, err := s.quotaMeters(ctx, user)
	if err != nil || len(quota) == 0 {
		return err
	}
	return s.correct(ctx, holder, user, quota, func() (Usage, error) {
		all, err := s.Mailboxes(ctx, user)
		if err != nil {
			return Usage{}, err
		}
		return s.count(ctx, true, all...)
	})
}

// correct applies the difference between a count and the meters. A counter
// cannot be set, so the count is good only if the meters stood still during it.
func (s Store) correct(ctx context.Context, holder, user string, meters []meter, count func() (Usage, error)) error {
	for attempt, done := 1, false; !done; attempt++ {
		before, err := s.read(ctx, meters)
		if err != nil {
			return err
		}
		truth, err := count()
		if err != nil {
			return err
		}
		err = s.Exclusively(ctx, holder, user, func(ctx context.Context) error {
			after, err := s.read(ctx, meters)
			if done = after == before || attempt == recounts; err != nil || !done {
				return err
			}
			return s.add(ctx, meters, after, truth)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s Store) count(ctx context.Context, sized bool, mailboxes ...Mailbox) (Usage, error) {
	var u Usage
	for _, m := range mailboxes {
		for page, err := range s.Index(ctx, m.ID, 0, "flagseen", "fullcontentoctets") {
			if err != nil {
				return u, err
			}
			// Before 3.7, only the content knows its size.
			var unsized []keyspace.ID
			for _, row := range page {
				u.Messages, u.Bytes = u.Messages+1, u.Bytes+row.Int("fullcontentoctets")
				if !row.Bool("flagseen") {
					u.Unseen++
				}
				if sized && row.Cell("fullcontentoctets") == nil {
					unsized = append(unsized, row.ID("messageid"))
				}
			}
			contents, err := s.Contents(ctx, unsized)
			if err != nil {
				return u, err
			}
			for _, id := range unsized {
				u.Bytes += contents[id].Size
			}
		}
	}
	return u, nil
}
