package webhook

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Watcher is an endpoint that has asked for changes: for those in any of
// Namespaces or with any of Tags, or for all if both are empty.
type Watcher struct {
	// Name is for its place in the list, like a subscriber's.
	Name       string
	Namespaces [][]string
	Tags       []string

	endpoint *endpoint
}

// Watchers returns one watcher for each URL in c.Changes.
func (c Config) Watchers() ([]Watcher, error) {
	var all []Watcher
	for _, word := range c.Changes {
		key, value, _ := strings.Cut(word, "=")
		if key = strings.ToLower(key); key != "namespace" && key != "tag" {
			e, err := c.endpoint(word, fmt.Sprint("change webhook ", len(all)+1))
			if err != nil {
				return nil, fmt.Errorf("%w; after it may come namespace=NAME and tag=NAME", err)
			}
			all = append(all, Watcher{Name: fmt.Sprint("change-webhook:", len(all)+1), endpoint: e})
			continue
		}
		if len(all) == 0 || value == "" {
			return nil, problem.Invalid.Errorf("a change webhook is a URL and then its filters, as in \"https://HOST/PATH namespace=sales tag=gold\"")
		}
		last := &all[len(all)-1]
		if key == "tag" {
			last.Tags = append(last.Tags, value)
			continue
		}
		levels, err := ledger.ParseLevels(value)
		if err != nil {
			return nil, err
		}
		last.Namespaces = append(last.Namespaces, levels)
	}
	return all, nil
}

// A Change is what a watcher is told of.
type Change[T any] struct {
	ID, EntityType, EntityID string
	At                       time.Time
	Body                     T
}

// PostChange sends a change to a watcher.
func PostChange[T any](ctx context.Context, w Watcher, c Change[T]) error {
	return post(ctx, w.endpoint, cloudEvent[map[string]T]{
		ID: c.ID, Type: "reprieve." + c.EntityType + ".changed", Subject: c.EntityID, Time: c.At, Data: map[string]T{"change": c.Body},
	})
}
