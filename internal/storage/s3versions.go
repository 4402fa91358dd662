package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

const (
	// versioningAge is for how long a bucket's answer about its versioning is believed.
	versioningAge = 10 * time.Second
	keysAtOnce    = 32
)

type versioning struct {
	status types.BucketVersioningStatus
	err    error // a refusal to say
	at     time.Time
}

func (s *s3Store) versioning(ctx context.Context, bucket string) (*versioning, error) {
	state := s.state(bucket)
	if v := state.versioning.Load(); v != nil && time.Since(v.at) < versioningAge {
		return v, nil
	}
	v := &versioning{at: time.Now()}
	err := s.do(ctx, bucket, func(a attempt) error {
		out, err := s.client.GetBucketVersioning(a.ctx, &s3.GetBucketVersioningInput{Bucket: &bucket}, a.options)
		if err == nil {
			v.status = out.Status
		}
		return err
	})
	if Denied(err) {
		v.err = err
	} else if err != nil && !hasCode(err, "NotImplemented") {
		return nil, err
	}
	state.versioning.Store(v)
	return v, nil
}

// mayHaveVersions is true for a bucket that has ever had versioning, or will not say.
func (s *s3Store) mayHaveVersions(ctx context.Context, l Location) (bool, error) {
	bucket, _ := l.bucketAndKey()
	v, err := s.versioning(ctx, bucket)
	return err == nil && (v.status != "" || v.err != nil), err
}

// A keyHistory is the versions and delete markers of one key.
type keyHistory struct {
	// Object has the size of all the versions, and the time of the oldest.
	Object
	versions, markers []string // ids; the versions are newest first
	hiddenBy          string   // the marker that is current, if one is
}

// histories visits the keys that start with a prefix, in order. With exact, only the key that is the prefix.
func (s *s3Store) histories(ctx context.Context, prefix Location, exact bool, visit func(*keyHistory) error) error {
	bucket, key := prefix.bucketAndKey()
	in := &s3.ListObjectVersionsInput{Bucket: &bucket, Prefix: &key}
	open := map[string]*keyHistory{}
	history := func(key *string) *keyHistory {
		if open[*key] == nil {
			open[*key] = &keyHistory{Object: Object{Location: Location(s3Scheme + bucket + "/" + *key)}}
		}
		return open[*key]
	}
	for pages := s3.NewListObjectVersionsPaginator(s.client, in); pages.HasMorePages(); {
		var page *s3.ListObjectVersionsOutput
		err := s.do(ctx, bucket, func(a attempt) (err error) {
			page, err = pages.NextPage(a.ctx, a.options)
			return err
		})
		if err != nil {
			return err
		}
		for _, v := range page.Versions {
			h := history(v.Key)
			h.versions, h.Size, h.Modified = append(h.versions, aws.ToString(v.VersionId)), h.Size+aws.ToInt64(v.Size), aws.ToTime(v.LastModified)
		}
		for _, m := range page.DeleteMarkers {
			h := history(m.Key)
			if h.markers = append(h.markers, aws.ToString(m.VersionId)); aws.ToBool(m.IsLatest) {
				h.hiddenBy = aws.ToString(m.VersionId)
			}
			h.Modified = cmp.Or(h.Modified, aws.ToTime(m.LastModified))
		}
		for _, k := range slices.Sorted(maps.Keys(open)) {
			if exact && k != key {
				return nil
			}
			if pages.HasMorePages() && k == aws.ToString(page.NextKeyMarker) { // The next page may have more of it.
				continue
			}
			if err := visit(open[k]); err != nil {
				return err
			}
			delete(open, k)
		}
	}
	return nil
}

// history returns errMissing for a key that has neither versions nor markers.
func (s *s3Store) history(ctx context.Context, l Location) (h *keyHistory, err error) {
	if err = s.histories(ctx, l, true, func(found *keyHistory) error { h = found; return nil }); err == nil && h == nil {
		err = errMissing
	}
	return h, err
}

func (s *s3Store) undelete(ctx context.Context, r *Recovery, _ string, files []Location) (lost []Location, err error) {
	var mu sync.Mutex
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(keysAtOnce)
	for _, l := range files {
		g.Go(func() error {
			err := s.undeleteKey(ctx, r, l)
			if errors.Is(err, errMissing) {
				mu.Lock()
				defer mu.Unlock()
				lost, err = append(lost, l), nil
			}
			return err
		})
	}
	err = g.Wait()
	return lost, err
}

// deletedHistory is [s3Store.history] where there can be one, and the server may see it.
func (s *s3Store) deletedHistory(ctx context.Context, l Location) (*keyHistory, error) {
	if l.IsLocal() {
		return nil, errMissing
	}
	if versioned, err := s.mayHaveVersions(ctx, l); !versioned {
		return nil, cmp.Or(err, errMissing)
	}
	h, err := s.history(ctx, l)
	if Denied(err) || err == nil && len(h.versions) == 0 {
		return nil, errMissing
	}
	return h, err
}

// undeleteKey removes the delete markers that hide a key, one at a time, since their times do not tell their order.
func (s *s3Store) undeleteKey(ctx context.Context, r *Recovery, l Location) error {
	bucket, key := l.bucketAndKey()
	for removed := ""; ; {
		h, err := s.deletedHistory(ctx, l)
		switch {
		case err != nil || h.hiddenBy == "":
			return err
		case h.hiddenBy == removed:
			return fmt.Errorf("the delete marker of %s is still there after it was removed", l)
		case removed == "":
			defer r.note(l)
		}
		if r.DryRun {
			return nil
		}
		removed = h.hiddenBy
		err = s.do(ctx, bucket, func(a attempt) error {
			_, err := s.client.DeleteObject(a.ctx, &s3.DeleteObjectInput{Bucket: &bucket, Key: &key, VersionId: &removed}, a.options)
			return err
		})
		if err != nil || len(h.markers) == 1 {
			return err
		}
	}
}

func (s *s3Store) readDeleted(ctx context.Context, _ string, l Location) ([]byte, error) {
	h, err := s.deletedHistory(ctx, l)
	if err != nil {
		return nil, err
	}
	return s.readVersion(ctx, l, &h.versions[0])
}
