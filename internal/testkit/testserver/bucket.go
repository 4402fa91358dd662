package testserver

import (
	"context"
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/require"
)

// S3 is a bucket and the way to reach it. Endpoint is a URL; requests are path-style.
type S3 struct{ Endpoint, Region, AccessKey, SecretKey, Bucket string }

// Bucket returns a new and empty bucket. It is deleted, with its contents, when the test ends.
func Bucket(t testing.TB) S3 {
	t.Helper()
	return newBucket(t, "S3")
}

// BucketWithSTS is [Bucket] on a server that also has STS, at the same endpoint.
func BucketWithSTS(t testing.TB) S3 {
	t.Helper()
	return newBucket(t, "MINIO")
}

func newBucket(t testing.TB, part string) S3 {
	t.Helper()
	server := serverURL(t, part)
	secret, _ := server.User.Password()
	bucket := S3{
		Endpoint:  server.Scheme + "://" + server.Host,
		Region:    "us-east-1",
		AccessKey: server.User.Username(),
		SecretKey: secret,
		Bucket:    uniqueName(),
	}

	_, err := bucket.Client().CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &bucket.Bucket})
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := patiently()
		defer cancel()
		require.NoError(t, bucket.remove(ctx), "delete bucket %s", bucket.Bucket)
	})
	return bucket
}

// Env returns the variables that send a child process's AWS client to this server. They belong
// after os.Environ(), where they override the contributor's own AWS settings.
func (b S3) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + b.Endpoint,
		"AWS_ENDPOINT_URL_S3=" + b.Endpoint,
		"AWS_ENDPOINT_URL_STS=" + b.Endpoint,
		"AWS_REGION=" + b.Region,
		"AWS_DEFAULT_REGION=" + b.Region,
		"AWS_ACCESS_KEY_ID=" + b.AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + b.SecretKey,
		"AWS_SESSION_TOKEN=",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Client returns a client that reads no settings from the environment.
func (b S3) Client() *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &b.Endpoint,
		Region:       b.Region,
		Credentials:  credentials.NewStaticCredentialsProvider(b.AccessKey, b.SecretKey, ""),
		UsePathStyle: true,
	})
}

// TurnVersioningOn makes the bucket keep what is deleted.
func (b S3) TurnVersioningOn(t testing.TB) {
	t.Helper()
	_, err := b.Client().PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
		Bucket: &b.Bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	})
	require.NoError(t, err)
}

// remove deletes versions rather than keys, because a test may have turned versioning on.
func (b S3) remove(ctx context.Context) error {
	client := b.Client()
	md5 := s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware) // MinIO insists on it.
	pages := s3.NewListObjectVersionsPaginator(client, &s3.ListObjectVersionsInput{Bucket: &b.Bucket})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return fmt.Errorf("list contents: %w", err)
		}
		var objects []types.ObjectIdentifier
		for _, version := range page.Versions {
			objects = append(objects, types.ObjectIdentifier{Key: version.Key, VersionId: version.VersionId})
		}
		for _, marker := range page.DeleteMarkers {
			objects = append(objects, types.ObjectIdentifier{Key: marker.Key, VersionId: marker.VersionId})
		}
		if len(objects) == 0 {
			continue
		}
		batch := &types.Delete{Objects: objects, Quiet: aws.Bool(true)}
		if _, err := client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &b.Bucket, Delete: batch}, md5); err != nil {
			return fmt.Errorf("delete contents: %w", err)
		}
	}
	_, err := client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &b.Bucket})
	return err
}
