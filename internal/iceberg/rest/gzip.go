package rest

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/reprieve-project/reprieve/internal/server/web"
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

// packedBytes bounds the compressed responses that are kept, by table and entity tag.
// Most clients accept gzip, and compressing costs many times what the rest of a load does.
const packedBytes = 8 << 20
