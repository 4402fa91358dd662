package history

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
)

// compressAbove is the size of JSON past which it is stored gzipped. The expiry
// of many snapshots would otherwise outgrow the largest packet that MySQL takes.
const compressAbove = 32 << 10

func encodeUndo(u metadata.Undo) (string, error) {
	var text bytes.Buffer
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false) // entries come back as their writers spelled them
	if err := e.Encode(u); err != nil || text.Len() <= compressAbove {
		return text.String(), err
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = text.WriteTo(w) // a buffer takes all
	err := w.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

// Undo returns what leads from the change's metadata back to that before it, if that was kept.
func (c Change) Undo() (u metadata.Undo, kept bool, err error) {
	if c.undo == "" {
		return u, false, nil
	}
	var text io.Reader = strings.NewReader(c.undo)
	if c.undo[0] != '{' {
		if text, err = gzip.NewReader(base64.NewDecoder(base64.StdEncoding, text)); err != nil {
			return u, true, err
		}
	}
	err = json.NewDecoder(text).Decode(&u)
	return u, true, err
}
