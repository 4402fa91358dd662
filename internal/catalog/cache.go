package catalog

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/reprieve-project/reprieve/internal/metadata"
)

// The cache's bounds. A parsed document takes a few times the bytes of its file.
const (
	cachedTables = 4096
	cachedBytes  = 32 << 20
)

// A documentCache holds the latest metadata file of recently used tables. A
// file never changes, and the database says which one is current, so the cache
// cannot be out of date.
type documentCache struct {
	mu      sync.Mutex
	byTable *simplelru.LRU[string, cachedDocument]
	bytes   int
}

type cachedDocument struct {
	file string
	doc  *metadata.Document
}

func newDocumentCache() *documentCache {
	c := &documentCache{}
	c.byTable, _ = simplelru.NewLRU(cachedTables, func(_ string, d cachedDocument) { c.bytes -= len(d.doc.Bytes()) }) // fails only for a size below 1
	return c
}

func (c *documentCache) get(tableID, file string) (*metadata.Document, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d, ok := c.byTable.Get(tableID)
	return d.doc, ok && d.file == file
}

func (c *documentCache) put(tableID, file string, doc *metadata.Document) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byTable.Remove(tableID)
	c.byTable.Add(tableID, cachedDocument{file, doc})
	for c.bytes += len(doc.Bytes()); c.bytes > cachedBytes; {
		c.byTable.RemoveOldest()
	}
}

func (c *documentCache) forget(tableID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byTable.Remove(tableID)
}
