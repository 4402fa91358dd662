package storage

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/reprieve-project/reprieve/internal/pemfile"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	s3IdleConns   = 64
	defaultRegion = "us-east-1"
)

// S3Config overrides the AWS SDK's own settings.
type S3Config struct {
	Endpoint, Region string
	PathStyle        bool
	Credentials      aws.CredentialsProvider // if nil, the SDK's standard chain
	// SSE is the server-side encryption that writes ask for, and SSEKey its KMS key.
	// Without them, the bucket's default applies.
	SSE, SSEKey string
}

// An s3Store is every bucket that one set of credentials reaches. Its calls go through [s3Store.do].
type s3Store struct {
	client     *s3.Client
	encryption encryption
	buckets    sync.Map // from a name to its *bucketState
}

func openS3(ctx context.Context, c S3Config) (*s3Store, error) {
	if c.Endpoint != "" {
		u, err := url.Parse(c.Endpoint)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
			return nil, problem.Invalid.Errorf("the S3 endpoint must be http://HOST[:PORT] or https://HOST[:PORT], with no credentials")
		}
	}
	sse, err := parseEncryption(c.SSE, c.SSEKey)
	if err != nil {
		return nil, err
	}
	transport := awshttp.NewBuildableClient().
		WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = s3IdleConns })
	shared, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(c.Region), config.WithDefaultRegion(defaultRegion), config.WithHTTPClient(transport),
		config.WithCredentialsProvider(c.Credentials))
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", pemfile.Explain(err, os.Getenv("AWS_CA_BUNDLE")))
	}
	return &s3Store{encryption: sse, client: s3.NewFromConfig(shared, func(o *s3.Options) {
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
		o.UsePathStyle = c.PathStyle
		// Many S3 servers other than Amazon's refuse the optional checksums.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})}, nil
}

func (s *s3Store) clientConfig() map[string]string {
	o := s.client.Options()
	properties := map[string]string{
		"s3.region":            o.Region,
		"client.region":        o.Region,
		"s3.path-style-access": strconv.FormatBool(o.UsePathStyle),
	}
	if o.BaseEndpoint != nil {
		properties["s3.endpoint"] = *o.BaseEndpoint
	}
	if s.encryption.property != "" {
		properties["s3.sse.type"] = s.encryption.property
	}
	if s.encryption.key != nil {
		properties["s3.sse.key"] = *s.encryption.key
	}
	return properties
}

func hasCode(err error, code string) bool {
	var api smithy.APIError
	return errors.As(err, &api) && api.ErrorCode() == code
}

func (s *s3Store) read(ctx context.Context, l Location) ([]byte, error) {
	return s.readVersion(ctx, l, nil)
}

// readVersion reads the current version if version is nil.
func (s *s3Store) readVersion(ctx context.Context, l Location, version *string) (data []byte, err error) {
	bucket, key := l.bucketAndKey()
	err = s.do(ctx, bucket, func(a attempt) error {
		out, err := s.client.GetObject(a.ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key, VersionId: version}, a.options)
		if err != nil {
			return err
		}
		defer out.Body.Close()
		data, err = readBody(a.watch(out.Body), out.ContentLength)
		return err
	})
	if hasCode(err, "NoSuchKey") || hasCode(err, "NoSuchVersion") {
		return nil, errMissing
	}
	return data, err
}

func readBody(body io.Reader, size *int64) ([]byte, error) {
	if size != nil {
		return readSized(body, *size)
	}
	data, err := io.ReadAll(io.LimitReader(body, maxRead+1))
	if err != nil {
		return nil, err
	}
	return readSized(bytes.NewReader(data), int64(len(data)))
}

func (s *s3Store) stat(ctx context.Context, l Location) (Object, error) {
	bucket, key := l.bucketAndKey()
	var out *s3.HeadObjectOutput
	err := s.do(ctx, bucket, func(a attempt) (err error) {
		out, err = s.client.HeadObject(a.ctx, &s3.HeadObjectInput{Bucket: &bucket, Key: &key}, a.options)
		return err
	})
	if hasCode(err, "NotFound") {
		// HEAD answers alike for a missing bucket. A listing does not.
		err = s.do(ctx, bucket, func(a attempt) error {
			_, err := s.client.ListObjectsV2(a.ctx, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &key, MaxKeys: aws.Int32(1)}, a.options)
			return err
		})
		if err == nil {
			err = errMissing
		}
	}
	if err != nil {
		return Object{}, err
	}
	return Object{Location: l, Size: aws.ToInt64(out.ContentLength), Modified: aws.ToTime(out.LastModified)}, nil
}

// create sets no If-None-Match: the name is unique, and the SDK's retry of a
// write that did land would fail on it.
func (s *s3Store) create(ctx context.Context, l Location, data []byte) error {
	return s.replace(ctx, l, data)
}

func (s *s3Store) replace(ctx context.Context, l Location, data []byte) error {
	bucket, key := l.bucketAndKey()
	put := s3.PutObjectInput{Bucket: &bucket, Key: &key, ServerSideEncryption: s.encryption.header, SSEKMSKeyId: s.encryption.key}
	// Object Lock demands a checksum. Every server knows this one, except Amazon's directory buckets, which have no locks.
	if !strings.HasSuffix(bucket, "--x-s3") {
		sum := md5.Sum(data)
		put.ContentMD5 = aws.String(base64.StdEncoding.EncodeToString(sum[:]))
	}
	return s.do(ctx, bucket, func(a attempt) error {
		body := bytes.NewReader(data)
		put.Body = struct {
			io.Reader
			io.Seeker
		}{a.watch(body), body}
		_, err := s.client.PutObject(a.ctx, &put, a.options)
		return err
	})
}

func (*s3Store) makeDir(Location) error        { return nil }
func (*s3Store) refuseSymlinks(Location) error { return nil }

// isMarker reports whether o only stands for a folder, as Hadoop and PyArrow write them.
func isMarker(o Object) bool { return o.Size == 0 && strings.HasSuffix(string(o.Location), "/") }

func (s *s3Store) list(ctx context.Context, l Location, visit func(Object) error) error {
	return s.listKeys(ctx, l, func(o Object) error {
		if isMarker(o) {
			return nil
		}
		return visit(o)
	})
}

func (s *s3Store) listKeys(ctx context.Context, l Location, visit func(Object) error) error {
	bucket, prefix := (l + "/").bucketAndKey()
	pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &prefix})
	for pages.HasMorePages() {
		var page *s3.ListObjectsV2Output
		err := s.do(ctx, bucket, func(a attempt) (err error) {
			page, err = pages.NextPage(a.ctx, a.options)
			return err
		})
		if err != nil {
			return err
		}
		for _, o := range page.Contents {
			at := Location(s3Scheme + bucket + "/" + aws.ToString(o.Key))
			if !l.Contains(at) {
				return fmt.Errorf("the server listed %s, which is elsewhere", at)
			}
			if err := visit(Object{Location: at, Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified)}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *s3Store) prune(ctx context.Context, l Location, keep []Location) error {
	empty := map[Location]bool{}
	occupy := func(at Location) {
		for _, above := range at.Ancestors() {
			empty[above+"/"] = false
		}
	}
	for _, k := range keep {
		occupy(k)
	}
	err := s.listKeys(ctx, l, func(o Object) error {
		if !isMarker(o) || o.Location.hasDots() || within(o.Location, keep) {
			occupy(o.Location)
		} else if _, known := empty[o.Location]; !known {
			empty[o.Location] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	maps.DeleteFunc(empty, func(_ Location, isEmpty bool) bool { return !isEmpty })
	markers := slices.Sorted(maps.Keys(empty))
	slices.Reverse(markers) // Inner ones first, for servers whose folders are real.
	for batch := range slices.Chunk(markers, BatchSize) {
		if _, err := s.remove(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}
