package credentials_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func (l *lake) clientOf(tb table) *s3.Client {
	l.t.Helper()
	require.Len(l.t, tb.Credentials, 1, tb.Config)
	c := tb.Credentials[0].Config
	require.Equal(l.t, l.files.Bucket.Endpoint, c["s3.endpoint"])
	return s3.New(s3.Options{
		BaseEndpoint: aws.String(c["s3.endpoint"]), Region: c["client.region"], UsePathStyle: true,
		Credentials: credentials.NewStaticCredentialsProvider(c["s3.access-key-id"], c["s3.secret-access-key"], c["s3.session-token"]),
	})
}

// can returns what a client can do to a file of its own making.
func (l *lake) can(c *s3.Client, folder storage.Location) string {
	l.t.Helper()
	ctx, bucket, key := l.t.Context(), &l.files.Bucket.Bucket, keyOf(l.files.Put(l.t, folder.Join("data", "trial"), "rows"))
	var allowed []string
	note := func(what string, err error) {
		if err == nil {
			allowed = append(allowed, what)
		} else {
			require.ErrorContains(l.t, err, "403", what)
		}
	}
	_, err := c.HeadObject(ctx, &s3.HeadObjectInput{Bucket: bucket, Key: key})
	note("read", err)
	_, err = c.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: keyOf(folder + "/")})
	note("list", err)
	_, err = c.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: key, Body: strings.NewReader("other rows")})
	note("write", err)
	_, err = c.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key})
	note("delete", err)
	return strings.Join(allowed, " ")
}

func TestVendedKeys(t *testing.T) {
	t.Parallel()
	b := testserver.BucketWithSTS(t)
	sts := countSTS(t, b)
	l := start(t, b, "", "--s3-access", " Vend", "--s3-sts-endpoint", sts.url)
	// The padding makes its replies large enough to be gzipped, and so cached.
	payroll := l.create(l.finance, "finance", "payroll", `"properties": {"padding": "`+strings.Repeat("x", 5000)+`"}`)
	leads := l.create(l.marketing, "marketing", `*"?${aws:username}`)
	audited := l.load(l.auditor, payroll)

	t.Run("each opens one table", func(t *testing.T) {
		assert.Equal(t, "read list write", l.can(l.clientOf(payroll), payroll.Metadata.Location))
		assert.Equal(t, "read list write", l.can(l.clientOf(leads), leads.Metadata.Location))
		assert.Equal(t, "read list", l.can(l.clientOf(audited), payroll.Metadata.Location))
		assert.Empty(t, l.can(l.clientOf(leads), payroll.Metadata.Location))
		assert.Empty(t, l.can(l.clientOf(payroll), payroll.Metadata.Location+"-2"))
		assert.Empty(t, l.can(l.clientOf(payroll), l.files.Root()))
		assert.Equal(t, "false", payroll.Config["s3.delete-enabled"])
		l.marketing.Expect(http.StatusForbidden, http.MethodGet, payroll.route+"/credentials", "")
		l.finance.Expect(http.StatusNotFound, http.MethodGet, payroll.route+"2/credentials", "")
	})

	t.Run("they are cached for their holder alone", func(t *testing.T) {
		calls := sts.calls.Load()
		for range 3 {
			assert.Equal(t, payroll.Config, l.load(l.finance, payroll).Config)
			assert.Equal(t, audited.Config, l.load(l.auditor, payroll).Config)
			renewal := l.finance.Expect(http.StatusOK, http.MethodGet, "/"+payroll.Config["client.refresh-credentials-endpoint"], "")
			assert.Equal(t, payroll.Credentials, servertest.Decode[table](t, renewal.Body).Credentials)
		}
		assert.Equal(t, calls, sts.calls.Load())
		assert.NotEqual(t, payroll.Config["s3.secret-access-key"], l.load(l.Server, payroll).Config["s3.secret-access-key"], "two writers")
		first := l.finance.Expect(http.StatusOK, http.MethodGet, payroll.route, "")
		assert.Equal(t, "no-store", first.Header.Get("Cache-Control"))
		l.finance.Expect(http.StatusNotModified, http.MethodGet, payroll.route, "", "If-None-Match", first.Header.Get("Etag"))
		l.auditor.Expect(http.StatusOK, http.MethodGet, payroll.route, "", "If-None-Match", first.Header.Get("Etag"))
	})

	t.Run("a staged create", func(t *testing.T) {
		staged := l.create(l.finance, "finance", "staged", `"stage-create": true`)
		assert.Equal(t, "read list write", l.can(l.clientOf(staged), staged.Metadata.Location))
		l.finance.Expect(http.StatusOK, http.MethodGet, staged.route+"/credentials", "")
		l.auditor.Expect(http.StatusNotFound, http.MethodGet, staged.route+"/credentials", "")
	})

	t.Run("a shared data path", func(t *testing.T) {
		shared := l.files.Root().Join("shared")
		property := fmt.Sprintf(`"properties": {"write.data.path": %q}`, shared)
		l.create(l.finance, "finance", "first", property)
		invoices := l.create(l.finance, "finance", "invoices", property)
		assert.Equal(t, "read list write", l.can(l.clientOf(invoices), shared), "within one team")
		clicks := l.create(l.Server, "marketing", "clicks", property)
		assert.Empty(t, l.load(l.marketing, clicks).Credentials, "new keys are refused at once")
		l.await("the keys that a caller already has should be refused too", func() bool { return len(l.load(l.finance, invoices).Credentials) == 0 })
		for by, tb := range map[*servertest.Server]table{l.finance: invoices, l.marketing: clicks} {
			loaded := l.load(by, tb)
			assert.Empty(t, loaded.Credentials)
			assert.Empty(t, loaded.Config["s3.access-key-id"])
			assert.Contains(t, loaded.Config["reprieve.credentials-refused"], "shares the location "+shared+" with another table")
			assert.Contains(t, by.Expect(http.StatusForbidden, http.MethodGet, tb.route+"/credentials", "").Body, "write.data.path of its own")
		}
	})

	t.Run("a location that would open others", func(t *testing.T) {
		for folder, why := range map[string]string{"fin*": "takes for a pattern", "sales.db": "any new table"} {
			tb := l.load(l.marketing, l.create(l.Server, "marketing", folder, fmt.Sprintf(`"location": %q`, l.files.Root().Join(folder))))
			assert.Empty(t, tb.Credentials)
			assert.Contains(t, tb.Config["reprieve.credentials-refused"], why)
		}
	})

	t.Run("STS refuses", func(t *testing.T) {
		sts.down.Store(true)
		late := l.create(l.finance, "finance", "late")
		assert.Contains(t, l.finance.Expect(http.StatusServiceUnavailable, http.MethodGet, late.route, "").Body, "STS")
		l.clientOf(l.load(l.finance, payroll))
		sts.down.Store(false)
		l.clientOf(l.load(l.finance, late))
	})

	for _, secret := range []string{"s3.secret-access-key", "s3.session-token"} {
		assert.NotContains(t, l.Log(), payroll.Config[secret])
	}
}

func TestVendedKeysNeverDeleteAVersion(t *testing.T) {
	t.Parallel()
	b := testserver.BucketWithSTS(t)
	l := start(t, b, "", "--s3-access", "vend", "--s3-role", "arn:aws:iam::123456789012:role/lake")
	b.TurnVersioningOn(t)
	payroll := l.create(l.finance, "finance", "payroll")
	l.await("the server should notice versioning", func() bool {
		payroll = l.load(l.finance, payroll)
		return payroll.Config["s3.delete-enabled"] == ""
	})
	c := l.clientOf(payroll)
	assert.Equal(t, "read list write delete", l.can(c, payroll.Metadata.Location))
	assert.Equal(t, "read list", l.can(l.clientOf(l.load(l.auditor, payroll)), payroll.Metadata.Location))

	key := keyOf(payroll.file("kept"))
	put, err := c.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &b.Bucket, Key: key, Body: strings.NewReader("rows")})
	require.NoError(t, err)
	require.NotNil(t, put.VersionId)
	_, err = c.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &b.Bucket, Key: key, VersionId: put.VersionId})
	assert.ErrorContains(t, err, "AccessDenied")
	many, err := c.DeleteObjects(t.Context(), &s3.DeleteObjectsInput{
		Bucket: &b.Bucket, Delete: &types.Delete{Objects: []types.ObjectIdentifier{{Key: key, VersionId: put.VersionId}}},
	}, s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware))
	require.NoError(t, err)
	assert.Len(t, many.Errors, 1)
	assert.Equal(t, 1, l.present(payroll.file("kept")))
}

func TestServerVacuumsWhereKeysCannotDelete(t *testing.T) {
	t.Parallel()
	l := start(t, testserver.BucketWithSTS(t), "", "--s3-access", "vend", "--retention", "2s")
	l.assertProtected("keys that cannot delete")
	payroll := l.create(l.finance, "finance", "payroll")
	expired, current := l.overwrite(payroll, 1), l.overwrite(payroll, 2)
	l.awaitGone(expired...)
	assert.Equal(t, 3, l.present(current...))
}

func (l *lake) assertProtected(by string) {
	l.t.Helper()
	l.await("the status should say that the root is protected", func() bool {
		return strings.Contains(l.Expect(http.StatusOK, http.MethodGet, "/api/v1/status", "").Body, `"protected":true,"by":"`+by+`"`)
	})
}

func TestAccessThatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	b := testserver.S3{Endpoint: "http://127.0.0.1:1", Region: "us-east-1", AccessKey: "none", SecretKey: "none"}
	for cause, args := range map[string]string{
		"use own, vend or sign": "--s3-access keys",
		"needs a --warehouse":   "--s3-access sign",
		"need --s3-access vend": "--warehouse s3://lake --s3-role arn:aws:iam::123456789012:role/lake",
		"needs --s3-role":       "--warehouse s3://lake --s3-access vend --s3-role lake",
		"must be http://":       "--warehouse s3://lake --s3-access vend --s3-sts-endpoint 127.0.0.1:1",
	} {
		r := servertest.Run(t, b.Env(), append([]string{"serve", "--listen", "127.0.0.1:0", "--data", t.TempDir()}, strings.Fields(args)...)...)
		assert.Contains(t, r.Stderr, cause)
	}
}

// BenchmarkLoadWithKeys compares a team's loads that carry keys with those that carry none, and with an admin's. They take turns.
func BenchmarkLoadWithKeys(b *testing.B) {
	const rounds, loads = 100, 20
	bucket := testserver.BucketWithSTS(b)
	sts := countSTS(b, bucket)
	own, vend := start(b, testserver.BucketWithSTS(b), ""), start(b, bucket, "", "--s3-access", "vend", "--s3-sts-endpoint", sts.url)
	own.create(own.finance, "finance", "payroll")
	payroll := vend.load(vend.Server, vend.create(vend.finance, "finance", "payroll"))
	calls, seconds := sts.calls.Load(), map[*servertest.Server]float64{}
	for range rounds {
		for _, by := range []*servertest.Server{own.finance, vend.finance, vend.Server} {
			begun := time.Now()
			for range loads {
				by.Expect(http.StatusOK, http.MethodGet, payroll.route, "")
			}
			seconds[by] += time.Since(begun).Seconds()
		}
	}
	b.ReportMetric(seconds[own.finance]/seconds[vend.finance], "of-the-rate-without")
	b.ReportMetric(seconds[vend.Server]/seconds[vend.finance], "of-an-admin's-rate")
	b.ReportMetric(float64(sts.calls.Load()-calls), "STS-calls-by-loads")
}
