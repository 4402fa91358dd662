// Package header reads what a person knows a message by: its subject and its sender.
package header

import (
	"bytes"
	"context"
	"io"
	"mime"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

const (
	// maxField bounds, in characters, what is kept of one field.
	maxField = 250
	// patience bounds the reading of one blob, so that a store that hangs delays no deletion for long.
	patience = 3 * time.Second
)

// A Header is decoded text on one line. A field that cannot be read is empty.
type Header struct {
	Subject string `json:"subject,omitempty"`
	From    string `json:"from,omitempty"`
}

// Read returns the headers in blobs, in their order. It is a help to people and
// no more, so it gives up at the first failure of the store. A nil store has none.
func Read(ctx context.Context, s *keyspace.Session, store blobs.Store, ids []string) []Header {
	headers := make([]Header, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, id := range ids {
		if store == nil || id == "" || ctx.Err() != nil {
			continue
		}
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			text, err := store.Start(ctx, s, id)
			headers[i] = Parse(text)
			return err
		})
	}
	_ = group.Wait()
	return headers
}

// Parse reads a header as leniently as a mail client: net/mail stops at the first line that breaks a rule.
func Parse(text []byte) Header {
	fields := map[string][]byte{}
	var name string
	for line := range bytes.Lines(text) {
		line = bytes.TrimRight(line, "\r\n")
		if len(line) == 0 {
			break
		}
		if line[0] != ' ' && line[0] != '\t' {
			key, value, _ := bytes.Cut(line, []byte(":"))
			if name, line = strings.ToLower(string(bytes.TrimSpace(key))), value; fields[name] != nil {
				name = "" // the first of its name counts
			}
		}
		if name == "subject" || name == "from" {
			fields[name] = append(append(fields[name], ' '), line...)
		}
	}
	return Header{decode(fields["subject"]), decode(fields["from"])}
}

var words = mime.WordDecoder{CharsetReader: func(charset string, input io.Reader) (io.Reader, error) {
	encoding, err := htmlindex.Get(charset)
	if err != nil {
		return nil, err
	}
	return encoding.NewDecoder().Reader(input), nil
}}

func decode(raw []byte) string {
	if !utf8.Valid(raw) { // old programs send their own character set unmarked, and this is the usual one
		raw, _ = charmap.Windows1252.NewDecoder().Bytes(raw)
	}
	text, err := words.DecodeHeader(string(raw))
	if err != nil {
		text = string(raw)
	}
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if runes := []rune(text); len(runes) > maxField {
		return string(runes[:maxField-1]) + "…"
	}
	return text
}
