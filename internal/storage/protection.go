package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
)

// A Protection says whether a root can give back what a client deletes.
type Protection struct {
	// Flaw is why not, and Remedy the one step that would change that. Both are empty if it can.
	Flaw, Remedy string
	// Lifetime, unless zero, is how long a bucket's lifecycle rule lets an old version live.
	Lifetime time.Duration
	// Unversioned says that the bucket has answered, and is not known to have versioning on.
	Unversioned bool
}

// Protection examines a root. It leaves no file there.
func (w *Warehouse) Protection(ctx context.Context, root Location) (p Protection) {
	err := w.call(ctx, "examine", root, func(s store) (err error) {
		if s, ok := s.(*s3Store); ok {
			p, err = s.protection(ctx, root)
			return err
		}
		if err = (localStore{root}).tryLink(); err != nil && !errors.Is(err, ErrNoRoot) {
			p.Flaw, p.Remedy = ExplainRefusal(err)
			return nil
		}
		return err
	})
	if err != nil {
		return Protection{Flaw: "the storage " + Symptom(err), Remedy: "make it reachable"}
	}
	return p
}

// ExplainRefusal words why a file got no safety copy, for every reader.
func ExplainRefusal(cause error) (flaw, remedy string) {
	switch {
	case errors.Is(cause, syscall.EPERM):
		return "the file system refuses hard links, as Linux does for another user's files under fs.protected_hardlinks",
			"run the server as the user who writes the files, or give it write access to them"
	case errors.Is(cause, fs.ErrPermission), errors.Is(cause, syscall.EROFS):
		return "the server may not make links there", "give the server access to the tables' folders, and write access to " + copiesName + " in the root"
	case errors.Is(cause, syscall.EXDEV), errors.Is(cause, ErrSymlink):
		return "the files are on another file system than the root, or behind a symlink", "add their folder with --allow-location"
	case errors.Is(cause, syscall.ENOSPC), errors.Is(cause, syscall.EDQUOT):
		return "the disk is full", "free some space"
	}
	return "the file system refuses hard links", "use one that has them, such as ext4 or XFS, or a versioned bucket"
}

func (s *s3Store) protection(ctx context.Context, root Location) (p Protection, err error) {
	bucket, prefix := (root + "/").bucketAndKey()
	lacks := func(permission string) Protection {
		return Protection{Flaw: "the server lacks a permission", Remedy: "allow it " + permission + " in the bucket " + bucket}
	}
	switch v, err := s.versioning(ctx, bucket); {
	case err != nil:
		return p, err
	case v.err != nil:
		p = lacks("s3:GetBucketVersioning")
		p.Unversioned = true
		return p, nil //nolint:nilerr // The refusal is the answer.
	case v.status != types.BucketVersioningStatusEnabled:
		return Protection{Unversioned: true, Flaw: "versioning is off", Remedy: fmt.Sprintf("aws s3api put-bucket-versioning --bucket %s --versioning-configuration Status=Enabled", bucket)}, nil
	}
	// No such key is ever written, so these calls show a permission and change nothing.
	key, version := prefix+copiesName, aws.String("null")
	for _, trial := range []struct {
		permission string
		call       func(attempt) error
	}{
		{"s3:ListBucketVersions", func(a attempt) error {
			_, err := s.client.ListObjectVersions(a.ctx, &s3.ListObjectVersionsInput{Bucket: &bucket, Prefix: &key}, a.options)
			return err
		}},
		{"s3:GetObjectVersion", func(a attempt) error {
			out, err := s.client.GetObject(a.ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key, VersionId: version}, a.options)
			if err == nil {
				err = out.Body.Close()
			}
			return err
		}},
		{"s3:DeleteObjectVersion", func(a attempt) error {
			_, err := s.client.DeleteObject(a.ctx, &s3.DeleteObjectInput{Bucket: &bucket, Key: &key, VersionId: version}, a.options)
			return err
		}},
		{"s3:GetLifecycleConfiguration", func(a attempt) error {
			out, err := s.client.GetBucketLifecycleConfiguration(a.ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: &bucket}, a.options)
			if err == nil {
				p.Lifetime = versionLifetime(out.Rules, prefix)
			}
			return err
		}},
	} {
		if err := s.do(ctx, bucket, trial.call); Denied(err) {
			return lacks(trial.permission), nil
		} else if _, answered := errors.AsType[smithy.APIError](err); err != nil && !answered {
			return p, err
		}
	}
	return p, nil
}

// versionLifetime returns the shortest time after which a rule may expire an old version under a prefix, or zero.
func versionLifetime(rules []types.LifecycleRule, prefix string) (shortest time.Duration) {
	for _, rule := range rules {
		scope := aws.ToString(rule.Prefix) //nolint:staticcheck // Older rules have no filter.
		if f := rule.Filter; f != nil && f.And != nil {
			scope = aws.ToString(f.And.Prefix)
		} else if f != nil && f.Prefix != nil {
			scope = *f.Prefix
		}
		expiry := rule.NoncurrentVersionExpiration
		if rule.Status != types.ExpirationStatusEnabled || expiry == nil || !strings.HasPrefix(prefix, scope) && !strings.HasPrefix(scope, prefix) {
			continue
		}
		// A deleted file has one old version, which a rule that keeps the newest ones spares.
		if days := time.Duration(aws.ToInt32(expiry.NoncurrentDays)) * 24 * time.Hour; days > 0 && aws.ToInt32(expiry.NewerNoncurrentVersions) == 0 {
			shortest = min(cmp.Or(shortest, days), days)
		}
	}
	return shortest
}
