package store

import (
	"context"
	"iter"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// Content is what a message is, whichever mailboxes hold it.
type Content struct {
	Size int64
	Date time.Time
	// Header is the id of a blob.
	Header string
}

func contentOf(cells map[string]keyspace.Cell) Content {
	return Content{cells["fullcontentoctets"].Int(), time.UnixMilli(cells["internaldate"].Int()).UTC(), string(cells["headercontent"])}
}

// Content returns what a copy's own rows say of its content, which they do from James 3.7.
func (c Copy) Content() (content Content, known bool) {
	return contentOf(c.Cells), c.Cells["headercontent"] != nil && c.Cells["internaldate"] != nil && c.Cells["fullcontentoctets"] != nil
}

// Contents returns those of the messages whose content exists.
func (s Store) Contents(ctx context.Context, messages []keyspace.ID) (map[keyspace.ID]Content, error) {
	contents := make(map[keyspace.ID]Content, len(messages))
	// Oldest table first: James's migration writes the new row before it removes the old.
	for _, table := range s.Layout.Owned(keyspace.Message, keyspace.Content) {
		rows, err := s.Gather(ctx, keyspace.In(table.Select("messageid", "fullcontentoctets", "internaldate", "headercontent")+" WHERE messageid IN ?", messages))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			contents[row.ID("messageid")] = contentOf(row.Cells())
		}
	}
	return contents, nil
}

// Index yields the rows of a mailbox's messageidtable whose UID is above after,
// a page at a time. Each has uid, messageid and those of the columns that the
// release has. Half-written rows are left out.
func (s Store) Index(ctx context.Context, mailbox keyspace.ID, after int64, columns ...string) iter.Seq2[[]keyspace.Row, error] {
	const pageSize = 1000
	text := s.Layout.Table("messageidtable").Select(append([]string{"uid", "messageid"}, columns...)...)
	return func(yield func([]keyspace.Row, error) bool) {
		var page []keyspace.Row
		for row, err := range s.Rows(ctx, keyspace.CQL(text+" WHERE mailboxid = ? AND uid > ?", mailbox, after)) {
			if err != nil {
				yield(nil, err)
				return
			}
			if row.Cell("messageid") != nil {
				page = append(page, row)
			}
			if len(page) == pageSize {
				if !yield(page, nil) {
					return
				}
				page = nil
			}
		}
		if len(page) > 0 {
			yield(page, nil)
		}
	}
}

// MessageIDs returns the message of each index row.
func MessageIDs(rows []keyspace.Row) []keyspace.ID {
	ids := make([]keyspace.ID, len(rows))
	for i, row := range rows {
		ids[i] = row.ID("messageid")
	}
	return ids
}
