// Package cache caches one version each of recently used things, within a
// number of bytes. A caller names the version that it wants, so it never gets a stale one.
package cache

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const maxEntries = 4096

// A Cache is safe for concurrent use.
type Cache[V any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[string, entry[V]]
	free    int
	sizeOf  func(V) int
}

type entry[V any] struct {
	version string
	value   V
	size    int
}

// New returns a cache whose values' sizes add up to at most bytes.
func New[V any](bytes int, sizeOf func(V) int) *Cache[V] {
	c := &Cache[V]{free: bytes, sizeOf: sizeOf}
	c.entries, _ = simplelru.NewLRU(maxEntries, func(_ string, e entry[V]) { c.free += e.size }) // fails only for a size below 1
	return c
}

// Get returns a key's value, and whether it is of that version.
func (c *Cache[V]) Get(key, version string) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok && e.version == version
}

// Put replaces a key's value.
func (c *Cache[V]) Put(key, version string, value V) {
	size := c.sizeOf(value)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, entry[V]{version, value, size})
	for c.free -= size; c.free < 0; {
		c.entries.RemoveOldest()
	}
}

// Remove removes a key's value.
func (c *Cache[V]) Remove(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}
