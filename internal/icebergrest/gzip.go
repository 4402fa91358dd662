package icebergrest

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/klauspost/compress/gzip"

	"github.com/reprieve-project/reprieve/internal/web"
)

// minPacked is the size of the smallest response to compress. One of a few packets arrives no sooner for it.
const minPacked = 4 << 10

// negotiateGzip reports whether to compress a response of about size bytes.
func negotiateGzip(w http.ResponseWriter, r *http.Request, size int) bool {
	if size < minPacked {
		return false
	}
	w.Header().Set("Vary", "Accept-Encoding")
	for offer := range strings.SplitSeq(strings.ToLower(strings.Join(r.Header.Values("Accept-Encoding"), ",")), ",") {
		if coding, weight, _ := strings.Cut(strings.ReplaceAll(offer, " ", ""), ";q="); coding == "gzip" {
			q, err := strconv.ParseFloat(weight, 64)
			return err != nil || q > 0
		}
	}
	return false
}

var packers = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for an unknown level
	return w
}}

func pack(parts ...[]byte) []byte {
	w := packers.Get().(*gzip.Writer)
	defer packers.Put(w)
	var packed bytes.Buffer // to which no write fails
	w.Reset(&packed)
	for _, part := range parts {
		_, _ = w.Write(part)
	}
	_ = w.Close()
	return packed.Bytes()
}

func sendPacked(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Encoding", "gzip")
	web.ReplyRaw(w, http.StatusOK, body)
}

// The bounds of a packedCache.
const (
	packedTables = 4096
	packedBytes  = 8 << 20
)

// A packedCache holds the latest compressed response for each recently used
// table. Most clients accept gzip, and compressing costs many times what the
// rest of a load does. An entry is found by its entity tag, so it is never stale.
type packedCache struct {
	mu     sync.Mutex
	byUUID *simplelru.LRU[string, packedResponse]
	bytes  int
}

type packedResponse struct {
	tag  string
	body []byte
}

func newPackedCache() *packedCache {
	c := &packedCache{}
	c.byUUID, _ = simplelru.NewLRU(packedTables, func(_ string, p packedResponse) { c.bytes -= cap(p.body) }) // fails only for a size below 1
	return c
}

func (c *packedCache) get(uuid, tag string) ([]byte, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, ok := c.byUUID.Get(uuid)
	return p.body, ok && p.tag == tag
}

func (c *packedCache) put(uuid, tag string, body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byUUID.Remove(uuid)
	c.byUUID.Add(uuid, packedResponse{tag, body})
	for c.bytes += cap(body); c.bytes > packedBytes; {
		c.byUUID.RemoveOldest()
	}
}
