package blobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/james/disksort"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	batchSize = 256
	workers   = 8
	cache     = "blob_cache"
)

// The reasons for which a blob that nothing refers to stays.
const (
	keptYoung      = "written within the minimum age"
	keptGeneration = "of James's two newest generations"
	keptReusable   = "an id with no generation, which a delivery may use again: stop James and give --james-stopped"
	keptForeign    = "not named as James names blobs"
)

// Options say how to collect.
type Options struct {
	MinAge     time.Duration
	Generation time.Duration
	// Settle is the longest that James takes from storing a blob to referring to
	// it. If MinAge is shorter, the second reading of references waits.
	Settle time.Duration
	DryRun bool
	// JamesStopped allows ids with no generation to be removed outside Cassandra.
	JamesStopped bool
	// AllowMissing is how many blobs of messages and attachments the store may lack.
	AllowMissing int64
	// IgnoreTables are known to refer to no blob of the default bucket.
	IgnoreTables []string

	// MayDestroy is asked before each batch, and its error ends the collection.
	MayDestroy func(context.Context) error
	Progress   func(keyspace.Progress)
}

// A Report says what a collection did, or in a dry run would do.
type Report struct {
	Store  string `json:"blob_store"`
	DryRun bool   `json:"dry_run"`
	// Referenced counts the stored blobs that are in use, and Missing those of
	// messages and attachments that the store lacks.
	Referenced int64 `json:"referenced"`
	Missing    int64 `json:"missing"`
	ledger.Receipt
}

// What is known of one id. Records are its key, one of these, and for the last
// two its exact spelling.
const (
	referred byte = 1 << iota
	neededFirst
	neededAgain
	stored
	cached
)

// keyFacts is all that was learnt about one key.
type keyFacts struct {
	key     string
	facts   byte
	stored  []string // with its sidecar, and the ids that differ only in doubled slashes
	cached  []string
	present bool // the blob itself is stored
}

type collection struct {
	Options
	store   Store
	scanner *keyspace.Scanner
	facts   disksort.Sorter
	cutoff  time.Time
	// newest is the first generation that is kept. It is fixed before references
	// are read, or a generation that ended meanwhile could gain unseen ones.
	newest int64

	mu     sync.Mutex
	report Report
}

// Collect removes the blobs that nothing refers to. It reads every reference,
// lists the store, and reads every reference again, all before it removes
// anything. With an error, the report says what had been removed.
func Collect(ctx context.Context, session *keyspace.Session, store Store, o Options) (Report, error) {
	now := time.Now()
	c := &collection{
		Options: o, store: store, scanner: session.Scanner(2*len(sources(session.Layout))+3, o.Progress),
		cutoff: now.Add(-o.MinAge), newest: generationAt(now, o.Generation) - 1,
		report: Report{Store: store.String(), DryRun: o.DryRun, Receipt: ledger.Receipt{Removed: []ledger.Tally{}, Kept: []ledger.Kept{}, Notes: []string{}}},
	}
	defer c.facts.Close()
	for _, step := range []func(context.Context) error{c.permitted, c.read, c.refuseWrongStore, c.refuseShortGeneration, c.removeAll} {
		if err := step(ctx); err != nil {
			return c.report, err
		}
	}
	if n, _ := c.report.TotalRemoved(ledger.FileUnit); n > 0 {
		c.report.Note("Backups, object versions and SSTables that are not yet compacted may still hold the bytes.")
		c.report.Note("James's blob cache, if it is on, has a keyspace of its own, and keeps small blobs there until its cache.cassandra.ttl.")
	}
	return c.report, nil
}

func (c *collection) permitted(ctx context.Context) error {
	if c.DryRun {
		return nil
	}
	return c.MayDestroy(ctx)
}

func (c *collection) read(ctx context.Context) error {
	var buffer disksort.Record
	learn := func(key string, fact byte, id string) error {
		buffer = buffer[:0].Text(Key(key)).Byte(fact).Text(id)
		c.facts.Add(buffer)
		return c.facts.Err()
	}
	readReferences := func(need byte) error {
		if err := refuseUnknownSources(ctx, c.scanner.Session, c.IgnoreTables); err != nil {
			return err
		}
		return references(ctx, c.scanner, func(id string, needed bool) error {
			if needed {
				return learn(id, referred|need, "")
			}
			return learn(id, referred, "")
		})
	}

	if err := readReferences(neededFirst); err != nil {
		return err
	}
	err := c.store.List(ctx, c.scanner, func(id string, _ Pieces) error { return learn(strings.TrimPrefix(id, sidecarPrefix), stored, id) })
	if t := c.scanner.Layout.Table(cache); err == nil && t != nil {
		err = c.scanner.Scan(ctx, t, "id", func(row keyspace.Row) error { return learn(row.Text("id"), cached, row.Text("id")) })
	}
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(time.Until(c.cutoff.Add(c.Settle))):
	}
	return readReferences(neededAgain)
}

func (c *collection) each(ctx context.Context, visit func(keyFacts) error) error {
	var h keyFacts
	err := c.facts.Each(ctx, func(r disksort.Record) error {
		key, fact, id := r.NextText(), r.NextByte(), r.NextText()
		if key != h.key {
			if err := visit(h); err != nil {
				return err
			}
			h = keyFacts{key: key}
		}
		h.facts |= fact
		switch {
		case fact == stored && !slices.Contains(h.stored, id):
			h.stored, h.present = append(h.stored, id), h.present || !strings.HasPrefix(id, sidecarPrefix)
		case fact == cached:
			h.cached = append(h.cached, id)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return visit(h)
}

// refuseWrongStore takes a blob for missing only if it was needed both before
// and after the listing: James adds and removes blobs meanwhile.
func (c *collection) refuseWrongStore(ctx context.Context) error {
	var example string
	var unreferenced int
	err := c.each(ctx, func(h keyFacts) error {
		switch {
		case h.facts&referred == 0:
			unreferenced += len(h.stored)
		case h.present:
			c.report.Referenced++
		case h.facts&neededFirst != 0 && h.facts&neededAgain != 0:
			c.report.Missing++
			example = h.key
		}
		return nil
	})
	switch missing := c.report.Missing; {
	case err != nil:
		return err
	case c.report.Referenced == 0 && (missing > 0 || unreferenced > 0 && !c.store.guarded()):
		return problem.Conflict.Errorf("nothing was removed: the blob store %s holds no blob that keyspace %s refers to, and lacks %d; "+
			"check that --blobs names James's default bucket", c.store, c.scanner.Keyspace(), missing)
	case missing > c.AllowMissing:
		return problem.Conflict.Errorf("nothing was removed: the blob store %s lacks %d of the %d blobs that keyspace %s refers to, such as %.100q; "+
			"check that --blobs names James's default bucket, and if those blobs are really lost, give --allow-missing %[2]d",
			c.store, missing, missing+c.report.Referenced, c.scanner.Keyspace(), example)
	}
	return nil
}

func (c *collection) removeAll(ctx context.Context) error {
	var batch []keyFacts
	var done int
	flush := func() error {
		c.scanner.Step(fmt.Sprintf("collecting (%d blobs so far)", done))
		if err := c.permitted(ctx); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(workers)
		for _, h := range batch {
			group.Go(func() error { return c.release(ctx, h) })
		}
		done, batch = done+len(batch), nil
		return group.Wait()
	}
	err := c.each(ctx, func(h keyFacts) error {
		if h.facts == 0 || h.facts&referred != 0 {
			return nil
		}
		if batch = append(batch, h); len(batch) < batchSize {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// release removes what is held under a key that nothing refers to. A cached copy
// is safe to remove at any time, and goes once its blob has gone.
func (c *collection) release(ctx context.Context, h keyFacts) error {
	allGone := true
	for _, id := range h.stored {
		gone, err := c.collect(ctx, id)
		if err != nil {
			return err
		}
		allGone = allGone && gone
	}
	if !allGone {
		return nil
	}
	for _, id := range h.cached {
		if !c.DryRun {
			if err := c.scanner.Exec(ctx, keyspace.CQL("DELETE FROM "+cache+" WHERE id = ?", id)); err != nil {
				return err
			}
		}
		c.record(func(r *Report) { r.Remove(ledger.Tally{What: cache, Unit: ledger.RowUnit, Count: 1}) })
	}
	return nil
}

// collect checks a blob's age just before removing it, and reports whether it is gone.
func (c *collection) collect(ctx context.Context, id string) (gone bool, err error) {
	b, found, err := c.store.stat(ctx, c.scanner.Session, id)
	if err != nil || !found {
		return err == nil, err
	}
	f, reason := formOf(id), ""
	switch {
	case !f.known:
		reason = keptForeign
	case f.dated && f.generation >= c.newest:
		reason = keptGeneration
	case b.written.After(c.cutoff):
		reason = keptYoung
	case !f.dated && !c.store.guarded() && !c.JamesStopped:
		reason = keptReusable
	case !c.DryRun:
		if gone, err = c.store.remove(ctx, c.scanner.Session, b, c.cutoff); err != nil {
			return false, err
		} else if !gone {
			reason = keptYoung
		}
	}
	c.record(func(r *Report) {
		tally := ledger.Tally{What: "blobs", Unit: ledger.FileUnit, Count: 1, Bytes: b.size}
		if reason != "" {
			r.Keep(tally, reason, id)
			return
		}
		r.Remove(tally)
		if f.dated && generationAt(b.written, c.Generation) > f.generation+1 {
			r.Note("Some blobs were written long after the generation in their ids. Unless the store was copied, --generation is shorter than James's own setting.")
		}
	})
	return reason == "", nil
}

func (c *collection) record(change func(*Report)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.report)
}
