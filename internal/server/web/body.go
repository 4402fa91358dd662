package web

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// MaxBody is the size of the largest request body, in bytes, after any gzip is undone.
const MaxBody = 32 << 20

var errTooLarge = problem.TooLarge.Errorf("the request body is larger than the limit of %d MiB", MaxBody>>20)

// ReadBody returns a request's body.
func ReadBody(r *http.Request) ([]byte, error) {
	if r.ContentLength > MaxBody {
		return nil, errTooLarge
	}
	var body io.Reader = r.Body
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			return nil, problem.Invalid.Errorf("the request body is not valid gzip: %w", err)
		}
	default:
		return nil, problem.Invalid.Errorf("the content encoding %.40q is not supported: use gzip or none", encoding)
	}
	read := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 1<<20)+bytes.MinRead))
	if n, err := read.ReadFrom(io.LimitReader(body, MaxBody+1)); n > MaxBody {
		return nil, errTooLarge
	} else if err != nil {
		return nil, problem.Invalid.Errorf("cannot read the request body: %w", err)
	}
	return read.Bytes(), nil
}

// Decode reads a body of the Iceberg protocol, in which unknown fields are a newer client's.
func Decode[T any](r *http.Request) (v T, err error) {
	body, err := ReadBody(r)
	if err != nil {
		return v, err
	}
	return v, malformed(json.Unmarshal(body, &v))
}

// Options reads a body that may be empty. An unknown field is refused, since
// a misspelled option must not be taken for the default. So is a query:
// "?dry_run=true" must not be ignored.
func Options[T any](r *http.Request) (v T, err error) {
	if r.URL.RawQuery != "" {
		return v, problem.Invalid.Errorf("this route takes no query, such as %.100q: any options go in a JSON body", r.URL.RawQuery)
	}
	body, err := ReadBody(r)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return v, err
	}
	d := json.NewDecoder(bytes.NewReader(body))
	d.DisallowUnknownFields()
	if err = d.Decode(&v); err == nil && len(bytes.TrimSpace(body[d.InputOffset():])) > 0 {
		err = errors.New("there is more after the first value")
	}
	return v, malformed(err)
}

func malformed(err error) error {
	var mistyped *json.UnmarshalTypeError
	switch {
	case err == nil || errors.Is(err, problem.Invalid):
		return err
	case errors.As(err, &mistyped):
		return problem.Invalid.Errorf("malformed request body: %q cannot be a JSON %s", mistyped.Field, mistyped.Value)
	}
	return problem.Invalid.Errorf("malformed request body: %w", err)
}

// Reply writes v as the response.
func Reply[T any](w http.ResponseWriter, status int, v T) error {
	body, err := json.Marshal(v)
	if err == nil {
		ReplyRaw(w, status, body)
	}
	return err
}

// ReplyRaw writes a response whose parts together are JSON.
func ReplyRaw(w http.ResponseWriter, status int, parts ...[]byte) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(size))
	w.WriteHeader(status)
	for _, part := range parts {
		_, _ = w.Write(part) // fails only when the caller has gone
	}
}
