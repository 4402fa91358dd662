package icebergrest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/reprieve-project/reprieve/internal/catalog"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/metadata"
	"github.com/reprieve-project/reprieve/internal/web"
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
	if err == nil {
		send(w, r, body)
	}
	return err
}

func send(w http.ResponseWriter, _ *http.Request, parts ...[]byte) {
	web.ReplyRaw(w, http.StatusOK, parts...)
}

// reply sends a table or a view. Unless it is to be shown otherwise than it is
// stored, its bytes are neither parsed nor copied.
func (t tables) reply(w http.ResponseWriter, r *http.Request, table catalog.Table, onlyRefs bool) error {
	maintenance := strings.EqualFold(r.Header.Get("Reprieve-Maintenance"), "true")
	how := metadata.Rendering{OnlyRefs: onlyRefs, DenyGC: table.DenyGC && !maintenance}
	if table.MetadataFile != "" {
		tag := entityTag(table.MetadataFile, how)
		w.Header().Set("Etag", tag)
		if r.Method == http.MethodGet && matches(r.Header.Get("If-None-Match"), tag) {
			w.WriteHeader(http.StatusNotModified)
			return nil
		}
	}
	document, err := table.Document.Render(how)
	if err != nil {
		return err
	}
	head, err := json.Marshal(struct {
		MetadataFile string            `json:"metadata-location,omitempty"` // a staged table has none
		Config       map[string]string `json:"config"`
	}{table.MetadataFile, map[string]string{}})
	if err != nil {
		return err
	}
	send(w, r, append(head[:len(head)-1], `,"metadata":`...), document, []byte("}"))
	return nil
}

// entityTag names one showing of a metadata file, which never changes.
func entityTag(file string, how metadata.Rendering) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%t %t %s", how.OnlyRefs, how.DenyGC, file))
	return `"` + hex.EncodeToString(sum[:16]) + `"`
}

// matches reports whether an If-None-Match header lists tag. A proxy may have made it weak.
func matches(header, tag string) bool {
	for listed := range strings.SplitSeq(header, ",") {
		if listed = strings.TrimSpace(listed); listed == "*" || strings.TrimPrefix(listed, "W/") == tag {
			return true
		}
	}
	return false
}
