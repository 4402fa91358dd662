package rest

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// separator stands between the levels of a namespace in a URL. No name can hold it.
const separator = "\x1f"

// The places of names in "/v1/namespaces/{namespace}/tables/{table}", split at its slashes.
const (
	namespaceSegment = 3
	nameSegment      = 5
)

// segment returns a name from the request's path.
//
// Iceberg's Java client before 1.12 writes a space there as "+", and in every
// release a plus as "%2B". Other clients, such as iceberg-go, write a plus as
// it is. Guessing wrong would drop another table, so the client's header decides.
func segment(r *http.Request, wildcard string, place int) string {
	name := r.PathValue(wildcard)
	if !strings.Contains(name, "+") || !strings.HasPrefix(r.Header.Get("X-Client-Version"), "Apache Iceberg ") {
		return name
	}
	name, _ = url.QueryUnescape(strings.Split(r.URL.EscapedPath(), "/")[place]) // an escaped path is well formed
	return name
}

func namespaceOf(r *http.Request) []string {
	return strings.Split(segment(r, "namespace", namespaceSegment), separator)
}

// flag reads a parameter or header that is true or false. PyIceberg capitalises them.
func flag(name, value string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "true":
		return true, nil
	case "false", "":
		return false, nil
	}
	return false, problem.Invalid.Errorf("%s must be true or false, not %.40q", name, value)
}

// defaultPageSize is for a client that asks for pages and gives no size.
const defaultPageSize = 1000

// pageOf returns the part of a list that a query asks for. By the specification,
// a client that sends no pageToken, not even an empty one, gets everything.
func pageOf(query url.Values) (catalog.Page, error) {
	p := catalog.Page{Token: query.Get("pageToken"), Size: defaultPageSize}
	if text := query.Get("pageSize"); text != "" {
		size, err := strconv.ParseInt(text, 10, 32)
		if err != nil || size < 1 {
			return p, problem.Invalid.Errorf("pageSize must be a whole number from 1 to 2147483647, not %.40q", text)
		}
		p.Size = int(size)
	}
	if !query.Has("pageToken") {
		p.Size = 0
	}
	return p, nil
}

// queryOf refuses a malformed query, of which [url.URL.Query] would silently drop a part.
func queryOf(r *http.Request) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, problem.Invalid.Errorf("malformed query: %w", err)
	}
	return query, nil
}

// checked is a body that decodes only if none of its text would change.
type checked[T any] struct{ value T }

func (c *checked[T]) UnmarshalJSON(raw []byte) error {
	if err := metadata.CheckRequest(raw); err != nil {
		return err
	}
	return json.Unmarshal(raw, &c.value)
}

// decode reads a body that is not one of package metadata's, which check themselves.
func decode[T any](r *http.Request) (T, error) {
	c, err := web.Decode[checked[T]](r)
	return c.value, err
}

// required returns the path in a field of a request's body.
func required(field string, p *ledger.Path) (ledger.Path, error) {
	if p == nil {
		return ledger.Path{}, missing(field)
	}
	return *p, nil
}

func missing(field string) error {
	return problem.Invalid.Errorf("malformed request body: %q is missing", field)
}
