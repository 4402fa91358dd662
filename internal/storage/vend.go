package storage

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	// keyLifetime is the most that Amazon allows a server which itself runs under a role.
	keyLifetime = time.Hour
	// Keys are handed out again while they have freshFor left, or usableFor if STS fails.
	// Iceberg's Java client asks for new ones when five minutes remain.
	freshFor  = 40 * time.Minute
	usableFor = 6 * time.Minute
	// allowedFor is how long a holder gets the keys that they already have without a new check.
	allowedFor = time.Second

	cachedKeys = 8192 // of about 4 KiB each
)

// A Vendor gets short-lived keys from STS, and caches them for their holders.
type Vendor struct {
	buckets         *s3Store
	sts             *sts.Client
	role, partition string
	cache           *lru.Cache[string, held]
	calls           singleflight.Group
}

func newVendor(buckets *s3Store, c AccessConfig) *Vendor {
	o := buckets.client.Options()
	options := sts.Options{Region: o.Region, Credentials: o.Credentials, HTTPClient: o.HTTPClient}
	if c.STSEndpoint != "" {
		options.BaseEndpoint = &c.STSEndpoint
	} else if !buckets.isAmazon() {
		options.BaseEndpoint = o.BaseEndpoint
	}
	v := &Vendor{buckets: buckets, sts: sts.New(options), role: cmp.Or(c.Role, "arn:aws:iam::000000000000:role/reprieve"), partition: "aws"}
	if role, err := arn.Parse(v.role); err == nil && buckets.isAmazon() {
		v.partition = role.Partition
	}
	v.cache, _ = lru.New[string, held](cachedKeys) // fails only for a size below 1
	return v
}

// Keys are temporary credentials.
type Keys struct {
	// Properties are what an Iceberg client needs to use them, secrets included. They must not be changed.
	Properties map[string]string
	Expires    time.Time
}

// held are keys that their holder has been given, and when that was last allowed.
type held struct {
	Keys
	allowed time.Time
}

// Keys returns keys that read, and perhaps write, in some folders. They delete only where that leaves
// the old version, and never a version. The holder names the session in S3's access log.
// An error from allow refuses them. It is always asked before new keys are made.
func (v *Vendor) Keys(ctx context.Context, holder string, folders []Location, write bool, allow func() error) (Keys, error) {
	p := sessionPolicy{partition: v.partition, folders: folders, write: write, kms: v.buckets.isAmazon()}
	for i := 0; write && i < len(folders); i++ {
		if deletable, err := v.Deletable(ctx, folders[i]); err != nil {
			return Keys{}, err
		} else if deletable {
			p.deletable = append(p.deletable, folders[i])
		}
	}
	policy, err := p.text()
	if err != nil {
		return Keys{}, err
	}
	id := policy + holder
	cached, _ := v.cache.Get(id)
	now, good := time.Now(), time.Until(cached.Expires) > freshFor
	if good && now.Sub(cached.allowed) < allowedFor {
		return cached.Keys, nil
	}
	if err := allow(); err != nil {
		return Keys{}, err
	}
	if good {
		v.cache.Add(id, held{cached.Keys, now})
		return cached.Keys, nil
	}
	fresh, err, _ := v.calls.Do(id, func() (any, error) {
		keys, err := v.assume(context.WithoutCancel(ctx), holder, p, policy) // Others wait for it too.
		if err == nil {
			v.cache.Add(id, held{keys, now})
		}
		return keys, err
	})
	if err != nil && time.Until(cached.Expires) > usableFor {
		return cached.Keys, nil
	}
	return fresh.(Keys), err
}

// Deletable reports whether a writer's keys can delete in a folder: only if versioning is known to be on.
func (v *Vendor) Deletable(ctx context.Context, folder Location) (bool, error) {
	bucket, _ := folder.bucketAndKey()
	found, err := v.buckets.versioning(ctx, bucket)
	if err != nil {
		return false, failure("ask about versioning in", folder, err)
	}
	return found.status == types.BucketVersioningStatusEnabled, nil
}

var notInSessionName = regexp.MustCompile(`[^\w+=,.@-]`)

func (v *Vendor) assume(ctx context.Context, holder string, p sessionPolicy, policy string) (Keys, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	session := "reprieve-" + notInSessionName.ReplaceAllString(holder, "_")
	out, err := v.sts.AssumeRole(ctx, &sts.AssumeRoleInput{
		RoleArn: &v.role, RoleSessionName: aws.String(session[:min(len(session), 64)]),
		Policy: &policy, DurationSeconds: aws.Int32(int32(keyLifetime.Seconds())),
	})
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return Keys{}, problem.Unavailable.Errorf("STS refuses to make keys (%s: %.300s): check --s3-role, or use --s3-access sign if the storage has no STS",
			refusal.ErrorCode(), refusal.ErrorMessage())
	} else if err != nil {
		return Keys{}, problem.Unavailable.Errorf("cannot get keys from STS: %s", err.Error())
	}
	c := out.Credentials
	if c == nil || c.Expiration == nil {
		return Keys{}, problem.Unavailable.Errorf("STS answered with no keys: check --s3-sts-endpoint, or use --s3-access sign if the storage has no STS")
	}
	bucket, _ := p.folders[0].bucketAndKey()
	properties := v.buckets.clientConfig()
	properties["s3.region"], properties["client.region"] = v.buckets.regionOf(bucket), v.buckets.regionOf(bucket)
	properties["s3.access-key-id"] = aws.ToString(c.AccessKeyId)
	properties["s3.secret-access-key"] = aws.ToString(c.SecretAccessKey)
	properties["s3.session-token"] = aws.ToString(c.SessionToken)
	properties["s3.session-token-expires-at-ms"] = strconv.FormatInt(c.Expiration.UnixMilli(), 10)
	if len(p.deletable) < len(p.folders) { // A Java client would fail a job over a file that it only meant to tidy away.
		properties["s3.delete-enabled"] = "false"
	}
	return Keys{properties, *c.Expiration}, nil
}
