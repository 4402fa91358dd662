package sweep

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/cleanup"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/james/store"
	"github.com/reprieve-project/reprieve/internal/james/survey"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// workers is how many rows or messages are worked on at once.
const workers = 8

// A purge hands a deletion's leftovers to the cleanup that every mail deletion
// uses, and itself removes the rows to which only the survey knew the way.
type purge struct {
	*cleanup.Cleaner
	session *keyspace.Session
	job     *ledger.Job // nil in a plan
}

// purge cleans up a deletion or, with no job, plans to.
func (s *Sweeper) purge(ctx context.Context, r ledger.Record, job *ledger.Job) (ledger.Receipt, error) {
	session, err := s.cluster.Session(ctx)
	if err != nil {
		return ledger.Receipt{}, err
	}
	session = session.Background()
	leftovers, err := s.leftoversOf(ctx, r)
	if err != nil {
		return ledger.Receipt{}, err
	}
	options := cleanup.Options{Job: job, BlobNote: func(id string) string { return blobs.Waiting(id, s.config.Generation) }}
	for _, l := range leftovers {
		options.Shared = append(options.Shared, l.Shared...)
	}
	if options.Neighbours, err = neighbours(ctx, store.New(session), leftovers[0].Neighbours); err != nil {
		return ledger.Receipt{}, err
	}
	p := purge{cleanup.New(session, options), session, job}
	if r.EntityType == LooseRowsType {
		err = p.loose(ctx, leftovers)
		return p.Receipt(), err
	}

	l := leftovers[0]
	obstacle, err := s.revived(ctx, session, r, l)
	if obstacle != "" {
		p.Keep("mailboxes", obstacle, l.ID.String())
	} else if err == nil {
		err = p.mailbox(ctx, l)
	}
	return p.Receipt(), err
}

// revived says why a mailbox is no longer dead, if it is not. A deletion through
// Reprieve is recorded before it hides anything, so the ledger is asked second.
func (s *Sweeper) revived(ctx context.Context, session *keyspace.Session, r ledger.Record, l survey.Leftover) (string, error) {
	d, err := detailsOf(r)
	if err != nil {
		return "", err
	}
	if dead, err := l.Dangles(ctx, session); err != nil {
		return "", err
	} else if !dead {
		return "it has come back, and is live", nil
	}
	if hidden, err := s.hiddenSince(ctx, d.Surveyed, l.ID); err != nil || !hidden {
		return "", err
	}
	return "it has come back, and belongs to a later deletion", nil
}

// neighbours adds their users' other mailboxes to those that shared a message
// with a dead one: the message may have moved since the survey.
func neighbours(ctx context.Context, mail store.Store, known []keyspace.ID) ([]keyspace.ID, error) {
	live, err := mail.Live(ctx, known...)
	if err != nil {
		return nil, err
	}
	all, asked := slices.Clone(known), map[string]bool{}
	for _, m := range live {
		if asked[m.User] {
			continue
		}
		asked[m.User] = true
		others, err := mail.Mailboxes(ctx, m.User)
		if err != nil {
			return nil, err
		}
		for _, other := range others {
			if _, listed := live[other.ID]; !listed {
				all = append(all, other.ID)
			}
		}
	}
	return all, nil
}

func (p purge) mailbox(ctx context.Context, l survey.Leftover) error {
	var own []survey.Row
	strays := map[keyspace.ID][]survey.Row{}
	for _, row := range l.Rows {
		switch {
		case row.Message != keyspace.ID{}:
			strays[row.Message] = append(strays[row.Message], row)
		case row.Table == byMessage:
			message := keyspace.ID(row.Key[0])
			own, strays[message] = append(own, row), slices.Clip(strays[message])
		default:
			own = append(own, row)
		}
	}
	var messages []survey.Leftover
	for id, rows := range strays {
		messages = append(messages, survey.Leftover{Subject: survey.Subject{Kind: survey.Message, ID: id}, Rows: rows})
	}
	// The deletion holds the addresses of these rows and of what they lead to, so
	// they may go first and still leave nothing unreachable (G6). Without its name,
	// the mailbox takes no more mail.
	if err := p.removeRows(ctx, l.ID, own, time.Now()); err != nil {
		return err
	}
	// Counters that are too high would make cleanup scan for the stray rows that the survey has found.
	if counters := p.session.Layout.Table("mailboxcounters"); counters != nil && p.job != nil {
		if err := p.Partition(ctx, counters, counters.Value(l.ID)); err != nil {
			return err
		}
	}
	if err := p.Mailboxes(ctx, cleanup.Mailbox{ID: l.ID}); err != nil {
		return err
	}
	return p.loose(ctx, messages)
}

// loose removes loose rows. Just before each leftover goes, it checks that it still dangles.
func (p purge) loose(ctx context.Context, leftovers []survey.Leftover) error {
	// In a plan nothing goes, so cleanup would count these attachments' references a second time.
	counted := map[string]bool{}
	for _, l := range leftovers {
		counted[string(l.ID[:])] = l.Kind == survey.Attachment && p.job == nil
	}
	for page := range slices.Chunk(leftovers, 100) {
		checkedAt := time.Now()
		dangles, err := each(ctx, page, func(ctx context.Context, l survey.Leftover) (bool, error) { return l.Dangles(ctx, p.session) })
		if err != nil {
			return err
		}
		var messages []cleanup.Message
		var attachments []cleanup.Attachment
		var rows []survey.Row
		for i, l := range page {
			switch {
			case l.Kind == survey.Message: // cleanup checks too, and says why one stays
				message := cleanup.Message{ID: l.ID}
				copy(message.Thread[:], p.givenID(l))
				messages = append(messages, message)
			case !dangles[i]:
				p.Keep("leftovers", "something refers to it again", l.ID.String())
			case l.Kind == survey.Attachment:
				attachments = append(attachments, cleanup.Attachment{Key: l.ID, ID: string(p.givenID(l))})
			}
			for _, row := range l.Rows {
				if dangles[i] && row.Stray && (l.Kind != survey.Message || !counted[string(row.Key[0])]) {
					rows = append(rows, row)
				}
			}
		}
		if err := p.removeRows(ctx, keyspace.ID{}, rows, checkedAt); err != nil {
			return err
		}
		if err := p.Messages(ctx, messages...); err != nil {
			return err
		}
		if err := p.Attachments(ctx, attachments...); err != nil {
			return err
		}
	}
	return nil
}

func (p purge) givenID(l survey.Leftover) []byte {
	for _, row := range l.Rows {
		if givesID(p.session.Layout.Table(row.Table)) {
			return row.Key[0]
		}
	}
	return nil
}

// removeRows removes rows as they were when they were seen to dangle. What
// James has written since then stays.
func (p purge) removeRows(ctx context.Context, mailbox keyspace.ID, rows []survey.Row, checkedAt time.Time) error {
	type outcome struct{ found, stays bool }
	outcomes, err := each(ctx, rows, func(ctx context.Context, row survey.Row) (o outcome, err error) {
		at := checkedAt
		if t := p.session.Layout.Table(row.Table); t != nil && t.Role == keyspace.Path {
			// A new mailbox may have taken the name.
			read, _ := row.Statement(p.session.Layout, "SELECT mailboxid, writetime(mailboxid) AS written")
			path, _, err := p.session.One(ctx, read.Serial())
			if err != nil || path.ID("mailboxid") != mailbox {
				return o, err
			}
			at = path.Written("written")
		}
		if _, o.found, err = row.Read(ctx, p.session); err != nil || !o.found || p.job == nil {
			return o, err
		}
		removal, _ := row.Statement(p.session.Layout, "DELETE")
		if err := p.session.Exec(ctx, removal.At(at)); err != nil {
			return outcome{}, err
		}
		_, o.stays, err = row.Read(ctx, p.session)
		return o, err
	})
	for i, o := range outcomes {
		switch {
		case o.stays:
			p.Keep("rows of "+rows[i].Table, "it was written again meanwhile", "")
		case o.found && (p.job != nil || rows[i].Stray): // in a plan, cleanup counts the others
			p.Removed(rows[i].Table, 1)
		}
	}
	return err
}

// each calls f for several inputs at once, and returns the results in their order.
func each[T, R any](ctx context.Context, inputs []T, f func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(inputs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i, input := range inputs {
		group.Go(func() (err error) {
			results[i], err = f(ctx, input)
			return err
		})
	}
	return results, group.Wait()
}
