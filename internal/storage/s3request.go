package storage

import (
	"encoding/xml"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// An Operation is what a client's request would do.
type Operation int

// The operations that a [Signer] knows.
const (
	OpRead Operation = iota
	OpList
	OpWrite
	OpDelete     // of the request's Target
	OpDeleteMany // of the keys in the request's body
)

// A Request is a client's call to S3, understood.
type Request struct {
	Operation Operation
	// Target is the file, the prefix of a listing without its last slash, or the bucket of an [OpDeleteMany].
	Target Location

	method string
	url    *url.URL
	query  url.Values
	header http.Header
}

// A shape is one of S3's calls. Any other parameter may make it another call, such as ?acl or ?versionId.
type shape struct {
	method    string
	onBucket  bool
	needs     string
	may       []string
	operation Operation
}

var shapes = []shape{
	{http.MethodGet, false, "", []string{"partNumber"}, OpRead},
	{http.MethodHead, false, "", []string{"partNumber"}, OpRead},
	{http.MethodGet, true, "list-type", []string{"prefix", "delimiter", "continuation-token", "start-after", "max-keys", "encoding-type", "fetch-owner"}, OpList},
	{http.MethodPut, false, "", nil, OpWrite},
	{http.MethodPost, false, "uploads", nil, OpWrite},
	{http.MethodPut, false, "uploadId", []string{"partNumber"}, OpWrite},
	{http.MethodGet, false, "uploadId", []string{"max-parts", "part-number-marker"}, OpWrite},
	{http.MethodPost, false, "uploadId", nil, OpWrite},
	{http.MethodDelete, false, "uploadId", nil, OpWrite}, // ends an upload, and removes no file
	{http.MethodDelete, false, "", nil, OpDelete},
	{http.MethodPost, true, "delete", nil, OpDeleteMany},
}

func (s shape) fits(method, key string, query url.Values) bool {
	for name, values := range query {
		// A store may take an empty uploadId for none, and so the end of an upload for a delete.
		if len(values) > 1 || name == "uploadId" && values[0] == "" || name == "" || name != s.needs && !slices.Contains(s.may, name) {
			return false
		}
	}
	return s.method == method && s.onBucket == (key == "") && (s.needs == "" || query.Has(s.needs))
}

// Parse understands a request, or refuses it: only what an Iceberg client does with its own files is ever signed.
func (s *Signer) Parse(method, uri string, headers map[string][]string) (Request, error) {
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.Fragment != "" {
		return Request{}, problem.Invalid.Errorf("the uri to sign must be an http:// or https:// URL")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return Request{}, problem.Invalid.Errorf("the uri to sign has a malformed query: %w", err)
	}
	query.Del("x-id") // Some SDKs add the call's name, which S3 ignores.
	bucket, key, ok := s.address(u)
	if !ok {
		return Request{}, problem.Forbidden.Errorf("%.100q is not this server's S3 service: leave s3.endpoint and s3.path-style-access to the catalog", u.Host)
	}
	r := Request{method: strings.ToUpper(method), url: u, query: query}
	i := slices.IndexFunc(shapes, func(s shape) bool { return s.fits(r.method, key, query) })
	if i < 0 {
		return Request{}, problem.Forbidden.Errorf("%.10s %.300s is not signed: only a read, a listing, a write or a delete of a table's files is", r.method, u.RequestURI())
	}
	if r.Operation = shapes[i].operation; r.Operation == OpList {
		key = query.Get("prefix")
	}
	if r.Target, err = fileAt(bucket, key); err != nil {
		return Request{}, err
	}
	r.header, err = amazonHeaders(headers)
	return r, err
}

// fileAt refuses each spelling that some store would take for another key.
func fileAt(bucket, key string) (Location, error) {
	if strings.Contains(key+bucket, `\`) || strings.Contains(bucket, "/") || strings.Contains("/"+key, "//") {
		return "", problem.Invalid.Errorf("the key %.300q has a backslash or a doubled slash, which stores read differently", key)
	}
	return Parse(s3Scheme + bucket + "/" + key)
}

var amazonHost = regexp.MustCompile(`^(?:(.+)\.)?s3(?:-fips)?(?:\.dualstack)?(?:[.-][a-z]{2,4}(?:-[a-z]+)+-\d+)?\.amazonaws\.com(?:\.cn)?$`)

// address returns the bucket and the key that the server's S3 service would see in a URL.
func (s *Signer) address(u *url.URL) (bucket, key string, ok bool) {
	host, path := hostOf(u), strings.TrimPrefix(u.Path, "/")
	if endpoint := s.buckets.endpoint(); endpoint == nil {
		found := amazonHost.FindStringSubmatch(host)
		if found == nil {
			return "", "", false
		}
		bucket = found[1]
	} else if path, ok = strings.CutPrefix(u.Path, strings.TrimSuffix(endpoint.Path, "/")+"/"); !ok && u.Path != endpoint.Path {
		return "", "", false
	} else if host != hostOf(endpoint) {
		// A store that knows no bucket in a host would take it from the path.
		if bucket, ok = strings.CutSuffix(host, "."+hostOf(endpoint)); !ok || s.buckets.client.Options().UsePathStyle {
			return "", "", false
		}
	}
	if bucket == "" {
		bucket, path, _ = strings.Cut(path, "/")
	}
	return bucket, path, bucket != ""
}

func hostOf(u *url.URL) string {
	return strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
}

// harmless are the headers of S3's own, or their beginnings, that reach no other file and grant nothing.
var harmless = []string{
	"checksum-", "sdk-checksum-algorithm", "content-sha256", "decoded-content-length", "trailer", "te", "user-agent",
	"meta-", "mp-object-size", "request-payer", "expected-bucket-owner", "server-side-encryption", "storage-class", "tagging",
}

// unpackHeader has MinIO take a write for an archive, and store its entries under their own keys, anywhere in the bucket.
const unpackHeader = "X-Amz-Meta-Snowball-Auto-Extract"

// amazonHeaders returns the headers that must be signed with the request.
func amazonHeaders(headers map[string][]string) (http.Header, error) {
	signed := http.Header{}
	for name, values := range headers {
		switch rest, own := strings.CutPrefix(strings.ToLower(name), "x-amz-"); {
		case !own || rest == "date" || rest == "security-token":
		case !strings.EqualFold(name, unpackHeader) && slices.ContainsFunc(harmless, func(start string) bool { return strings.HasPrefix(rest, start) }),
			rest == "acl" && (slices.Equal(values, []string{"private"}) || slices.Equal(values, []string{"bucket-owner-full-control"})):
			signed[http.CanonicalHeaderKey(name)] = values
		default:
			return nil, problem.Forbidden.Errorf("a request with the header %.100q is not signed", name)
		}
	}
	return signed, nil
}

// File returns the location of a key in a bucket, as a request to delete it names them.
func File(bucket, key string) (Location, error) {
	if key == "" {
		return "", problem.Invalid.Errorf("the key to delete is missing")
	}
	return fileAt(bucket, key)
}

// KeysToDelete reads the body of S3's DeleteObjects. With quiet, the answer need not list them.
func KeysToDelete(body []byte) (keys []string, quiet bool, err error) {
	var parsed struct {
		XMLName xml.Name `xml:"Delete"`
		Quiet   bool
		Object  []struct {
			Key       string
			VersionID string `xml:"VersionId"`
		}
	}
	if err := xml.Unmarshal(body, &parsed); err != nil {
		return nil, false, problem.Invalid.Errorf("malformed list of keys to delete: %w", err)
	}
	if n := len(parsed.Object); n == 0 || n > BatchSize {
		return nil, false, problem.Invalid.Errorf("a request deletes from 1 to %d keys, not %d", BatchSize, n)
	}
	for _, o := range parsed.Object {
		if o.VersionID != "" {
			return nil, false, problem.Forbidden.Errorf("a client cannot delete a version of a file")
		}
		keys = append(keys, o.Key)
	}
	return keys, parsed.Quiet, nil
}

// BucketAndKey returns the parts of a request's target.
func (r Request) BucketAndKey() (bucket, key string) { return r.Target.bucketAndKey() }
