package rest

import (
	"cmp"
	"encoding/xml"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/metadata"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/storage"
)

func (t tables) sign(w http.ResponseWriter, r *http.Request) error {
	ask, err := decode[struct {
		Method   string              `json:"method"`
		URI      string              `json:"uri"`
		Headers  map[string][]string `json:"headers"`
		Body     string              `json:"body"`
		Provider string              `json:"provider"`
	}](r)
	switch {
	case err != nil:
		return err
	case ask.Method == "":
		return missing("method")
	case ask.Provider != "" && ask.Provider != "s3":
		return problem.Invalid.Errorf("only requests to s3 are signed, not to %.40q", ask.Provider)
	}
	req, err := t.catalog.Delegate.Signer.Parse(ask.Method, ask.URI, ask.Headers)
	if err != nil {
		return err
	}
	var signed storage.Signed
	if req.Operation == storage.OpDelete || req.Operation == storage.OpDeleteMany {
		signed, err = t.divert(r, req, ask.Body)
	} else {
		signed, err = t.catalog.Sign(r.Context(), t.path(r), req)
	}
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-store")
	if req.Operation == storage.OpRead { // Iceberg's Java client then uses it for each range of the file, for 30 seconds.
		w.Header().Set("Cache-Control", "private")
	}
	return web.Reply(w, http.StatusOK, signed)
}

// divert sends a delete to this server in place of S3, under the caller's own token.
func (t tables) divert(r *http.Request, req storage.Request, body string) (signed storage.Signed, err error) {
	bucket, key := req.BucketAndKey()
	query, files := url.Values{"bucket": {bucket}}, []storage.Location(nil)
	if req.Operation == storage.OpDelete {
		query.Set("key", key)
		files = append(files, req.Target)
	} else if body != "" { // PyIceberg does not show it.
		if files, _, _, err = filesToDelete(bucket, []byte(body)); err != nil {
			return signed, err
		}
	}
	refused, err := t.catalog.DeferDeletes(r.Context(), t.path(r), files, true)
	if err != nil {
		return signed, err
	}
	// Where only some are refused, the client hears of each when it sends the request, as it would from S3.
	if len(files) > 0 && !slices.ContainsFunc(files, func(l storage.Location) bool { return refused[l] == nil }) {
		return signed, refused[files[0]]
	}
	signed = storage.Signed{URI: web.Origin(r) + "/" + tableRoute(t.path(r)) + "/files?" + query.Encode(), Headers: map[string][]string{}}
	if token := r.Header.Get("Authorization"); token != "" {
		signed.Headers["Authorization"] = []string{token}
	}
	return signed, nil
}

func filesToDelete(bucket string, body []byte) (files []storage.Location, keys []string, quiet bool, err error) {
	keys, quiet, err = storage.KeysToDelete(body)
	files = make([]storage.Location, len(keys))
	for i := 0; err == nil && i < len(keys); i++ {
		files[i], err = storage.File(bucket, keys[i])
	}
	return files, keys, quiet, err
}

// deleteRoutes returns the routes at which diverted deletes arrive. They speak S3's protocol, not Iceberg's.
func deleteRoutes(c *catalog.Catalog) []web.Route {
	if c.Delegate.Signer == nil {
		return nil
	}
	const path = " /v1/namespaces/{namespace}/tables/{table}/files"
	t := tables{catalog: c, kind: metadata.Table}
	return []web.Route{
		{Pattern: http.MethodDelete + path, Role: web.Writer, ByPath: true, Handle: t.deleteFile, Site: s3Errors{}},
		{Pattern: http.MethodPost + path, Role: web.Writer, ByPath: true, Handle: t.deleteFiles, Site: s3Errors{}},
	}
}

func (t tables) deleteFile(w http.ResponseWriter, r *http.Request) error {
	l, err := storage.File(r.URL.Query().Get("bucket"), r.URL.Query().Get("key"))
	if err != nil {
		return err
	}
	refused, err := t.catalog.DeferDeletes(r.Context(), t.path(r), []storage.Location{l}, false)
	return noContent(w, cmp.Or(err, refused[l]))
}

// An s3Outcome is what became of a key or of a request.
type s3Outcome struct {
	Key     string `xml:",omitempty"`
	Code    string `xml:",omitempty"`
	Message string `xml:",omitempty"`
}

func (t tables) deleteFiles(w http.ResponseWriter, r *http.Request) error {
	body, err := web.ReadBody(r)
	if err != nil {
		return err
	}
	files, keys, quiet, err := filesToDelete(r.URL.Query().Get("bucket"), body)
	if err != nil {
		return err
	}
	refused, err := t.catalog.DeferDeletes(r.Context(), t.path(r), files, false)
	if err != nil {
		return err
	}
	var result struct{ Deleted, Error []s3Outcome }
	for i, l := range files {
		if err := refused[l]; err != nil {
			result.Error = append(result.Error, s3Outcome{keys[i], "AccessDenied", err.Error()})
		} else if !quiet {
			result.Deleted = append(result.Deleted, s3Outcome{Key: keys[i]})
		}
	}
	replyXML(w, http.StatusOK, xml.Name{Space: "http://s3.amazonaws.com/doc/2006-03-01/", Local: "DeleteResult"}, result)
	return nil
}

func replyXML[T any](w http.ResponseWriter, status int, root xml.Name, v T) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	// These fail only when the caller has gone.
	_, _ = io.WriteString(w, xml.Header)
	_ = xml.NewEncoder(w).EncodeElement(v, xml.StartElement{Name: root})
}

// s3Errors is the [web.Site] of routes that an S3 client calls.
type s3Errors struct{}

func (s3Errors) Token(*http.Request) string { return "" }

func (s3Errors) Fail(w http.ResponseWriter, _ *http.Request, e *web.Error) {
	code := "InvalidRequest"
	if e.Code >= http.StatusInternalServerError {
		code = "ServiceUnavailable"
	} else if e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden {
		code = "AccessDenied"
	}
	replyXML(w, e.Code, xml.Name{Local: "Error"}, s3Outcome{Code: code, Message: e.Message})
}
