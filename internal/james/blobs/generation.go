package blobs

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
)

// generationsBegan is before James first put a generation in a blob's id.
var generationsBegan = time.Date(2021, time.January, 1, 0, 0, 0, 0, time.UTC)

// refuseShortGeneration stops a collection whose generation is shorter than
// James's. It would take the blobs that James is giving out now for old ones.
func (c *collection) refuseShortGeneration(ctx context.Context) error {
	highest := int64(-1)
	err := c.each(ctx, func(h keyFacts) error {
		if f := formOf(h.key); f.dated {
			highest = max(highest, f.generation)
		}
		return nil
	})
	if err != nil || highest < 0 {
		return err
	}
	written := generationsBegan
	// In Cassandra a small mistake costs nothing, since a blob that is stored again meanwhile stays.
	if !c.store.guarded() {
		if written, err = c.recentDatedMessage(ctx); err != nil {
			return err
		}
	}
	if generationAt(written, c.Generation) > highest+1 {
		return problem.Conflict.Errorf("nothing was removed: a generation of %s is shorter than James's, or its newest blobs would be from %s; "+
			"give --generation the value of deduplication.gc.generation.duration, which is 30d unless it is set",
			c.Generation, time.Unix(highest*seconds(c.Generation), 0).UTC().Format(time.DateOnly))
	}
	return nil
}

// recentDatedMessage returns a time at which James stored a blob with a generation. A message's id
// tells it, and unlike a file's date it survives a copy of the store. Any thousand have a recent one.
func (c *collection) recentDatedMessage(ctx context.Context) (time.Time, error) {
	newest := generationsBegan
	if c.scanner.Layout.Table("messagev3") == nil {
		return newest, nil
	}
	rows, err := c.scanner.All(ctx, keyspace.CQL("SELECT messageid, headercontent FROM messagev3 LIMIT 1000"))
	for _, row := range rows {
		if at := row.ID("messageid").Time(); at.After(newest) && formOf(row.Text("headercontent")).dated {
			newest = at
		}
	}
	return newest, err
}
