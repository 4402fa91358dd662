package metadata

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/zstd"
)

// maxDepth bounds JSON nesting. Decoding a schema costs its size times its
// depth, and each nested struct takes three levels.
const maxDepth = 200

// checkText refuses JSON that is not UTF-8, which encoding/json would silently
// change, or that nests too deeply. A repeated member name is allowed: Java and
// encoding/json both take its last value.
func checkText(raw []byte, options ...jsontext.Options) error {
	if !utf8.Valid(raw) {
		return errors.New("the JSON is not valid UTF-8")
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw), append(options, jsontext.AllowDuplicateNames(true))...)
	for {
		if _, err := decoder.ReadToken(); err != nil {
			if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
				err = syntax.Err
			}
			return fmt.Errorf("the JSON is malformed after byte %d: %w", decoder.InputOffset(), err)
		}
		switch depth := decoder.StackDepth(); {
		case depth == 0:
			return nil
		case depth > maxDepth:
			return fmt.Errorf("the JSON is nested more than %d levels deep", maxDepth)
		}
	}
}

// CheckRequest refuses a request's JSON if it is not an object, nests too deeply,
// or has text that decoding would replace with U+FFFD, such as half a surrogate pair.
func CheckRequest(raw []byte) error {
	err := checkText(raw)
	if err == nil && jsontext.Value(raw).Kind() != '{' {
		err = errors.New("malformed request body: it is not a JSON object")
	}
	return invalid(err)
}

// inflate returns the JSON in a metadata file. Any client may compress it with
// gzip, and iceberg-go also with Zstandard.
func inflate(content []byte) ([]byte, error) {
	var reader io.Reader
	switch {
	case bytes.HasPrefix(content, []byte{0x1f, 0x8b}):
		r, err := gzip.NewReader(bytes.NewReader(content))
		if err != nil {
			return nil, err
		}
		reader = r
	case bytes.HasPrefix(content, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		r, err := zstd.NewReader(bytes.NewReader(content), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxDocument))
		if err != nil {
			return nil, err
		}
		defer r.Close()
		reader = r
	default:
		return content, nil
	}
	raw, err := io.ReadAll(io.LimitReader(reader, maxDocument+1))
	if len(raw) > maxDocument {
		return nil, fmt.Errorf("it inflates to more than %d MiB", maxDocument>>20)
	}
	return raw, err
}
