package rest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func tellDeletion(w http.ResponseWriter, id ledger.ID, err error) {
	if err == nil {
		w.Header().Set("Reprieve-Deletion-Id", string(id))
	}
}

func replyJSON[T any](w http.ResponseWriter, r *http.Request, v T) error {
	body, err := json.Marshal(v)
	switch {
	case err != nil:
		return err
	case negotiateGzip(w, r, len(body)):
		sendPacked(w, pack(body))
	default:
		web.ReplyRaw(w, http.StatusOK, body)
	}
	return nil
}

// reply sends a table or a view, with no access to its files.
func (t tables) reply(w http.ResponseWriter, r *http.Request, table catalog.Table) error {
	return t.send(w, r, table, false, storageAccess{})
}

// send sends a table or a view. Unless it is to be shown otherwise than it is
// stored, its bytes are neither parsed nor copied.
func (t tables) send(w http.ResponseWriter, r *http.Request, table catalog.Table, onlyRefs bool, access storageAccess) error {
	head, err := resultHead(table, access)
	if err != nil {
		return err
	}
	maintenance := strings.EqualFold(r.Header.Get("Reprieve-Maintenance"), "true")
	how := metadata.Rendering{OnlyRefs: onlyRefs, DenyGC: table.DenyGC && !maintenance}
	tag, gzipped := entityTag(table, how, head), negotiateGzip(w, r, len(table.Document.Bytes()))
	if table.MetadataFile != "" {
		w.Header().Set("Etag", "W/"+tag) // weak, because gzip does not change it
	}
	if r.Method == http.MethodGet && matches(r.Header.Get("If-None-Match"), tag) {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	// The tag covers the keys, so a cached reply goes only to their holder. Each holder has a slot, or they would evict each other.
	slot := table.Document.UUID() + access.Config["s3.access-key-id"]
	if gzipped {
		if body, ok := t.packed.Get(slot, tag); ok {
			sendPacked(w, body)
			return nil
		}
	}
	document, err := table.Document.Render(how)
	switch parts := [][]byte{head, document, []byte("}")}; {
	case err != nil:
		return err
	case gzipped:
		body := pack(parts...)
		t.packed.Put(slot, tag, body)
		sendPacked(w, body)
	default:
		web.ReplyRaw(w, http.StatusOK, parts...)
	}
	return nil
}

// resultHead returns a LoadTableResult or a LoadViewResult, up to its metadata.
func resultHead(table catalog.Table, access storageAccess) ([]byte, error) {
	// For a client with keys of its own, the storage settings are defaults in the config response. Here they would override the client's.
	access.Config = orEmpty(access.Config)
	head, err := json.Marshal(struct {
		MetadataFile string `json:"metadata-location,omitempty"` // a staged table has none
		storageAccess
	}{table.MetadataFile, access})
	if err != nil {
		return nil, err
	}
	return append(head[:len(head)-1], `,"metadata":`...), nil
}

// entityTag names one showing of a metadata file, which never changes, with the file's name and the
// caller's keys in its head. Another catalog may use a file's name again, but not for the same table.
func entityTag(table catalog.Table, how metadata.Rendering, head []byte) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%t %t %s %s", how.OnlyRefs, how.DenyGC, table.Document.UUID(), head))
	return `"` + hex.EncodeToString(sum[:16]) + `"`
}

// matches reports whether an If-None-Match header lists tag.
func matches(header, tag string) bool {
	for listed := range strings.SplitSeq(header, ",") {
		if listed = strings.TrimSpace(listed); listed == "*" || strings.TrimPrefix(listed, "W/") == tag {
			return true
		}
	}
	return false
}
