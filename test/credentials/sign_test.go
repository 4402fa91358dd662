package credentials_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// A call is a request to S3. Its late headers are added once it has been signed.
type call struct {
	method, uri, body string
	headers, late     http.Header
}

func (l *lake) uri(file storage.Location) string {
	return l.files.Bucket.Endpoint + strings.TrimPrefix(string(file), "s3:/")
}

func (l *lake) askToSign(by *servertest.Server, tb table, c call) servertest.Response {
	l.t.Helper()
	r, err := by.Send(http.MethodPost, tb.route+"/sign", fmt.Sprintf(`{"region": "us-east-1", "method": %q, "uri": %s, "headers": %s, "body": %s}`,
		c.method, servertest.JSON(c.uri), servertest.JSON(c.headers), servertest.JSON(c.body)))
	require.NoError(l.t, err)
	return r
}

// send has a call signed, and makes it.
func (l *lake) send(by *servertest.Server, tb table, c call) (r servertest.Response) {
	l.t.Helper()
	r = l.askToSign(by, tb, c)
	require.Equal(l.t, http.StatusOK, r.Status, r.Body)
	signed := servertest.Decode[storage.Signed](l.t, r.Body)
	require.True(l.t, strings.HasPrefix(signed.URI, "http://127.0.0.1:"), signed.URI)
	req, err := http.NewRequest(c.method, signed.URI, strings.NewReader(c.body))
	require.NoError(l.t, err)
	for _, headers := range []http.Header{signed.Headers, c.headers, c.late} {
		for name, values := range headers {
			req.Header.Set(name, values[0])
		}
	}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(l.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(l.t, err)
	return servertest.Response{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}
}

func (l *lake) deleting(files ...storage.Location) call {
	c := call{method: http.MethodPost, uri: l.files.Bucket.Endpoint + "/" + l.files.Bucket.Bucket + "?delete"}
	for _, file := range files {
		c.body += "<Object><Key>" + *keyOf(file) + "</Key></Object>"
	}
	c.body = `<Delete xmlns="http://s3.amazonaws.com/doc/2006-03-01/">` + c.body + "</Delete>"
	return c
}

func TestSigning(t *testing.T) {
	t.Parallel()
	for name, bucket := range map[string]func(testing.TB) testserver.S3{"SeaweedFS": testserver.Bucket, "MinIO": testserver.BucketWithSTS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := start(t, bucket(t), "", "--s3-access", "sign")
			payroll, leads := l.create(l.finance, "finance", "pay roll+é/"), l.create(l.marketing, "marketing", "leads")
			assert.Equal(t, "true", payroll.Config["s3.remote-signing-enabled"])
			payroll.route = "/" + strings.TrimSuffix(payroll.Config["s3.signer.endpoint"], "/sign")
			secret := l.files.Put(t, payroll.file("data/secret"), "salaries")
			ownFiles(t, l, payroll)
			refusals(t, l, payroll, leads, secret)
			noCopies(t, l, leads, secret)
			assert.Equal(t, "salaries", l.files.Contents(t, secret.Dir())[secret])
			assert.NotContains(t, l.Log(), "Signature=")
		})
	}
}

func ownFiles(t *testing.T, l *lake, payroll table) {
	file := l.uri(payroll.file("data/day%3D1/a%20b%2B%C3%A9.parquet"))
	require.Equal(t, http.StatusOK, l.send(l.finance, payroll, call{method: "PUT", uri: file, body: "rows", headers: http.Header{"X-Amz-Meta-By": {"etl"}}}).Status)
	assert.Equal(t, 1, l.present(payroll.file("data/day=1/a b+é.parquet")))
	assert.Equal(t, "ow", l.send(l.auditor, payroll, call{method: "GET", uri: file, headers: http.Header{"Range": {"bytes=1-2"}}}).Body)

	l.files.Put(t, payroll.Metadata.Location+"-2/beside", "rows")
	listing := l.send(l.auditor, payroll, call{method: "GET", uri: l.uri(l.files.Root().Dir()) + "?list-type=2&prefix=" + *keyOf(payroll.Metadata.Location)}).Body
	assert.Contains(t, listing, "data/secret")
	assert.NotContains(t, listing, "beside")

	big := l.uri(payroll.file("data/big"))
	upload := l.beginUpload(l.finance, payroll, big)
	part := l.send(l.finance, payroll, call{method: "PUT", uri: upload + "&partNumber=1", body: "one part"})
	l.send(l.finance, payroll, call{method: "POST", uri: upload, body: completion(part.Header.Get("Etag"))})
	assert.Equal(t, "one part", l.send(l.finance, payroll, call{method: "GET", uri: big}).Body)

	staged := l.create(l.finance, "finance", "staged", `"stage-create": true`)
	assert.Equal(t, http.StatusOK, l.send(l.finance, staged, call{method: "PUT", uri: l.uri(staged.file("data/a")), body: "rows"}).Status)
}

func (l *lake) beginUpload(by *servertest.Server, tb table, uri string) string {
	_, id, _ := strings.Cut(l.send(by, tb, call{method: "POST", uri: uri + "?uploads"}).Body, "<UploadId>")
	id, _, _ = strings.Cut(id, "<")
	require.NotEmpty(l.t, id)
	return uri + "?uploadId=" + id
}

func completion(etag string) string {
	return "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>" + etag + "</ETag></Part></CompleteMultipartUpload>"
}

// unpack has MinIO take a write for an archive, whose entries may have any key in the bucket.
var unpack = http.Header{"X-Amz-Meta-Snowball-Auto-Extract": {"true"}}

func refusals(t *testing.T, l *lake, payroll, leads table, secret storage.Location) {
	own, bucket := l.uri(leads.file("data/a")), l.uri(l.files.Root().Dir())
	climb := l.uri(leads.Metadata.Location) + "/../../" + strings.TrimPrefix(string(secret), string(l.files.Root()+"/"))
	version := l.deleting(leads.file("a"))
	version.body = strings.Replace(version.body, "</Key>", "</Key><VersionId>1</VersionId>", 1)
	for _, c := range []struct {
		call
		cause string
	}{
		{call{method: "GET", uri: l.uri(secret)}, "not in a location of the table"},
		{call{method: "PUT", uri: l.uri(secret)}, "not in a location of the table"},
		{call{method: "DELETE", uri: l.uri(secret)}, "not in a location of the table"},
		{l.deleting(secret), "not in a location of the table"},
		{call{method: "GET", uri: l.uri(leads.Metadata.Location + "-2/a")}, "not in a location of the table"},
		{call{method: "GET", uri: bucket + "?list-type=2&prefix=warehouse/"}, "not in a location of the table"},
		{call{method: "GET", uri: bucket + "?list-type=2&prefix=" + *keyOf(leads.file("a")) + "&prefix="}, "is not signed"},
		{call{method: "GET", uri: climb}, "segment"},
		{call{method: "GET", uri: strings.ReplaceAll(climb, "/../..", "/%2e%2e%2f%2e%2e")}, "segment"},
		{call{method: "GET", uri: own + "//b"}, "doubled slash"},
		{call{method: "GET", uri: strings.Replace(own, l.files.Bucket.Endpoint, l.URL, 1)}, "not this server's S3"},
		{call{method: "DELETE", uri: own + "?versionId=1"}, "is not signed"},
		{call{method: "DELETE", uri: own + "?uploadId="}, "is not signed"},
		{call{method: "PUT", uri: own + "?acl"}, "is not signed"},
		{call{method: "DELETE", uri: bucket}, "is not signed"},
		{call{method: "PUT", uri: own, headers: http.Header{"x-amz-copy-source": {string(secret)}}}, "x-amz-copy-source"},
		{call{method: "PUT", uri: own, headers: http.Header{"x-amz-acl": {"public-read"}}}, "x-amz-acl"},
		{call{method: "PUT", uri: own, headers: unpack}, "Snowball-Auto-Extract"},
		{version, "cannot delete a version"},
		{l.deleting(slices.Repeat([]storage.Location{leads.file("a")}, 1001)...), "from 1 to 1000"},
	} {
		r := l.askToSign(l.marketing, leads, c.call)
		assert.Contains(t, []int{http.StatusBadRequest, http.StatusForbidden}, r.Status, c.uri)
		assert.Contains(t, r.Body, c.cause, c.uri)
	}
	for by, method := range map[*servertest.Server][]string{l.marketing: {"GET", "PUT", "DELETE"}, l.auditor: {"PUT", "DELETE"}} {
		for _, method := range method {
			assert.Equal(t, http.StatusForbidden, l.askToSign(by, payroll, call{method: method, uri: l.uri(secret)}).Status, method)
		}
		direct := payroll.route + "/files?bucket=" + l.files.Bucket.Bucket
		assert.Contains(t, by.Expect(http.StatusForbidden, http.MethodDelete, direct+"&key="+*keyOf(secret), "").Body, "<Code>AccessDenied</Code>")
		by.Expect(http.StatusForbidden, http.MethodPost, direct, l.deleting(secret).body)
	}
	assert.Regexp(t, "<Deleted><Key>[^<]*/a</Key></Deleted><Error><Key>[^<]*/secret</Key><Code>AccessDenied", l.send(l.marketing, leads, l.deleting(leads.file("a"), secret)).Body)

	shared := fmt.Sprintf(`"properties": {"write.data.path": %q}`, l.files.Root().Join("shared"))
	l.create(l.finance, "finance", "invoices", shared)
	clicks := l.create(l.Server, "marketing", "clicks", shared)
	assert.Contains(t, l.askToSign(l.marketing, clicks, call{method: "GET", uri: l.uri(l.files.Root().Join("shared", "a"))}).Body, "shares the location")
	assert.Equal(t, http.StatusOK, l.send(l.marketing, clicks, call{method: "GET", uri: l.uri(clicks.MetadataFile)}).Status)
}

// noCopies checks that a signed write cannot be made into a copy or an unpacking, by a header that the signature does not cover.
func noCopies(t *testing.T, l *lake, leads table, secret storage.Location) {
	source := http.Header{"X-Amz-Copy-Source": {strings.TrimPrefix(string(secret), "s3:/")}}
	whole := l.send(l.marketing, leads, call{method: "PUT", uri: l.uri(leads.file("copy")), late: source})
	assert.NotEqual(t, http.StatusOK, whole.Status, whole.Body)
	part := l.send(l.marketing, leads, call{method: "PUT", uri: l.beginUpload(l.marketing, leads, l.uri(leads.file("parts"))) + "&partNumber=1", late: source})
	assert.NotEqual(t, http.StatusOK, part.Status, part.Body)
	emptyArchive := strings.Repeat("\x00", 1024)
	unpacked := l.send(l.marketing, leads, call{method: "PUT", uri: l.uri(leads.file("archive")), body: emptyArchive, late: unpack})
	assert.NotEqual(t, http.StatusOK, unpacked.Status, unpacked.Body)
}
