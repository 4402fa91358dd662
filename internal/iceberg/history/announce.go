package history

import (
	"context"
	"errors"
	"slices"

	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// A Subscriber hears of changes that took something away, at least once and in no set order.
type Subscriber struct {
	// Name identifies it among the ledger's deliveries, in at most 64 bytes.
	Name string
	// It hears of what is in any of Namespaces or has any of Tags, or of everything if both are empty.
	Namespaces [][]string
	Tags       []string
	Hear       func(context.Context, Change) error
}

// Subscribe adds a subscriber. Call it before the ledger runs.
func (l *Log) Subscribe(s Subscriber) {
	l.subscribers = append(l.subscribers, s)
	l.ledger.Listen(s.Name, func(ctx context.Context, changeID string) error {
		c, err := l.Get(ctx, changeID)
		if errors.Is(err, problem.NotFound) { // a dead letter has outlasted the history
			return nil
		} else if err != nil {
			return err
		}
		return s.Hear(ctx, c)
	})
}

func (l *Log) announce(tx *sqldb.Tx, c Change, terms Terms) error {
	if !c.Destructive {
		return nil
	}
	for _, s := range l.subscribers {
		wants, err := s.wants(c, terms)
		if err != nil {
			return err
		}
		if wants {
			l.ledger.Notify(tx, s.Name, c.ID)
		}
	}
	return nil
}

func (s Subscriber) wants(c Change, terms Terms) (bool, error) {
	inside := func(levels []string) bool { return Within(levels, home(c.EntityType, c.Path)) }
	if len(s.Namespaces)+len(s.Tags) == 0 || slices.ContainsFunc(s.Namespaces, inside) {
		return true, nil
	}
	if len(s.Tags) == 0 || terms.Tags == nil {
		return false, nil
	}
	tags, err := terms.Tags()
	if c.Prior.Labels != nil { // who watches a tag wants to know when it is taken off
		tags = append(tags, c.Prior.Labels.Tags...)
	}
	return slices.ContainsFunc(tags, func(tag string) bool { return slices.Contains(s.Tags, tag) }), err
}

// Within reports whether a namespace is outer, or is nested in it.
func Within(outer, levels []string) bool {
	return len(levels) >= len(outer) && slices.Equal(levels[:len(outer)], outer)
}
