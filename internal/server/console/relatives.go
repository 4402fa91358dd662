package console

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/ledger"
)

// relativesOnPage is the most deletions of each sort that another's page lists.
const relativesOnPage = 20

// relatives are the deletions that a deletion's page leads to.
type relatives struct {
	// Generations has the newest deletions of its name, itself among them, if there are several.
	Generations     []entry
	MoreGenerations bool
	// Inside has some of the InsideCount restorable deletions in a namespace.
	Inside           []step
	InsideCount      int64
	MayRestoreInside bool
}

func (c *console) relatives(ctx context.Context, e entry) (v relatives, err error) {
	if e.EntityType != james.MessageType {
		namesakes, err := c.Ledger.Namesakes(ctx, catalog.Rivals(e.EntityType), e.Path)
		if err != nil {
			return v, err
		}
		for i, r := range namesakes {
			if v.MoreGenerations = i >= relativesOnPage; !v.MoreGenerations && len(namesakes) > 1 {
				v.Generations = append(v.Generations, c.entry(r))
			}
		}
	}
	if e.EntityType != catalog.NamespaceType {
		return v, nil
	}
	f := ledger.Filter{ParentID: e.EntityID, States: []ledger.State{ledger.Deleted}, Page: ledger.Page{Size: relativesOnPage}}
	inside, _, err := c.Ledger.List(ctx, f)
	if err != nil {
		return v, err
	}
	for _, r := range inside {
		v.Inside = append(v.Inside, step{entry: c.entry(r)})
	}
	v.MayRestoreInside = c.may(ctx, "restore", e)
	v.InsideCount, err = c.Ledger.Count(ctx, f)
	return v, err
}
