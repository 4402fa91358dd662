package storage

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// A Signer signs clients' requests with the server's keys. Its caller decides who may reach which file.
type Signer struct{ buckets *s3Store }

// Signed is where a client sends its request, and the headers that it adds.
type Signed struct {
	URI     string              `json:"uri"`
	Headers map[string][]string `json:"headers"`
}

// S3 signs a path as it is sent, where other services escape it once more.
var sigV4 = v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })

// Sign signs a read, a listing or a write that lies in a folder. It signs no delete.
func (s *Signer) Sign(ctx context.Context, r Request, folder Location) (Signed, error) {
	if !folder.Contains(r.Target) || r.Operation >= OpDelete {
		return Signed{}, problem.Forbidden.Errorf("that request for %s is not signed", r.Target)
	}
	bucket, key := r.Target.bucketAndKey()
	if r.Operation == OpList && r.Target == folder && key != "" {
		r.query.Set("prefix", key+"/") // Without the slash it would list the folders whose names begin alike.
	}
	// Spelled anew from what was understood, so that the store cannot understand anything else.
	u := &url.URL{Scheme: r.url.Scheme, Host: hostOf(r.url), Path: r.url.Path, RawPath: httpbinding.EscapePath(r.url.Path, false), RawQuery: r.query.Encode()}
	req := &http.Request{Method: r.method, URL: u, Host: u.Host, Header: r.header.Clone()}
	payload := cmp.Or(req.Header.Get("X-Amz-Content-Sha256"), "UNSIGNED-PAYLOAD")
	req.Header.Set("X-Amz-Content-Sha256", payload)
	if r.method == http.MethodPut && !s.buckets.isAmazon() {
		// Amazon refuses a header that was added after signing. Other stores obey one, and X-Amz-Copy-Source would
		// make this write a copy of any file. A write ignores the header that is signed here, and a copy fails on it.
		if r.query.Has("uploadId") {
			req.Header.Set("X-Amz-Copy-Source-Range", "none")
		} else {
			req.Header.Set("X-Amz-Copy-Source-If-Match", `"none"`)
		}
		req.Header.Set(unpackHeader, "false") // Signed, so that it cannot be added with another value.
	}
	keys, err := s.buckets.client.Options().Credentials.Retrieve(ctx)
	if err != nil {
		return Signed{}, problem.Unavailable.Errorf("the server has no keys to sign with: %s", err.Error())
	}
	if err := sigV4.SignHTTP(ctx, keys, req, payload, "s3", s.buckets.regionOf(bucket), time.Now()); err != nil {
		return Signed{}, err
	}
	signed := Signed{URI: u.String(), Headers: map[string][]string{}}
	for name, values := range req.Header {
		if r.header[name] == nil { // PyIceberg would send the others twice.
			signed.Headers[strings.ToLower(name)] = values
		}
	}
	return signed, nil
}
