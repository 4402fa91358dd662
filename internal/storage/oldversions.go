package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Versioned reports whether l is in a bucket that may keep old versions.
func (w *Warehouse) Versioned(ctx context.Context, l Location) (versioned bool, err error) {
	if l.IsLocal() || !w.Covers(l) {
		return false, nil
	}
	err = w.call(ctx, "ask about versioning in", l, func(s store) (err error) {
		versioned, err = s.(*s3Store).mayHaveVersions(ctx, l)
		return err
	})
	return versioned, err
}

// OldVersions returns a view of w's buckets whose files are the deleted keys that still have
// versions or delete markers, and in which to remove one destroys those. With present, a
// listing also shows the keys that are not deleted, which no removal in the view touches.
func (w *Warehouse) OldVersions(present bool) *Warehouse {
	view := *w
	view.roots = slices.Clone(w.roots)
	for i, r := range view.roots {
		if s, ok := r.store.(*s3Store); ok {
			view.roots[i].store = &versionStore{s3Store: s, present: present}
		}
	}
	return &view
}

type versionStore struct {
	*s3Store
	present bool
	listed  sync.Map // from a Location to its *keyHistory
}

func (s *versionStore) read(ctx context.Context, l Location) ([]byte, error) {
	data, err := s.s3Store.read(ctx, l)
	if errors.Is(err, errMissing) {
		return s.readDeleted(ctx, "", l)
	}
	return data, err
}

func (s *versionStore) shows(h *keyHistory) bool {
	if h.hiddenBy != "" {
		s.listed.Store(h.Location, h)
	}
	return s.present || h.hiddenBy != ""
}

func (s *versionStore) stat(ctx context.Context, l Location) (Object, error) {
	h, err := s.history(ctx, l)
	if err != nil || !s.shows(h) {
		return Object{}, cmp.Or(err, errMissing)
	}
	return h.Object, nil
}

func (s *versionStore) list(ctx context.Context, l Location, visit func(Object) error) error {
	return s.histories(ctx, l+"/", false, func(h *keyHistory) error {
		if !l.Contains(h.Location) {
			return fmt.Errorf("the server listed %s, which is elsewhere", h.Location)
		}
		if !s.shows(h) {
			return nil
		}
		return visit(h.Object)
	})
}

// remove takes the markers last: without its marker, a version that remained would be a file again.
func (s *versionStore) remove(ctx context.Context, files []Location) ([]Location, error) {
	var versions, markers []types.ObjectIdentifier
	for _, l := range files {
		if listed, ok := s.listed.Load(l); ok {
			_, key := l.bucketAndKey()
			for _, id := range listed.(*keyHistory).versions {
				versions = append(versions, types.ObjectIdentifier{Key: &key, VersionId: &id})
			}
			for _, id := range listed.(*keyHistory).markers {
				markers = append(markers, types.ObjectIdentifier{Key: &key, VersionId: &id})
			}
		}
	}
	bucket, _ := files[0].bucketAndKey()
	for _, level := range [][]types.ObjectIdentifier{versions, markers} {
		for batch := range slices.Chunk(level, BatchSize) {
			if err := s.do(ctx, bucket, func(a attempt) error { return s.removeVersions(a, bucket, batch) }); err != nil {
				return files, err
			}
		}
	}
	for _, l := range files {
		s.listed.Delete(l)
	}
	return nil, nil
}

func (s *versionStore) removeVersions(a attempt, bucket string, batch []types.ObjectIdentifier) error {
	out, err := s.client.DeleteObjects(a.ctx, &s3.DeleteObjectsInput{Bucket: &bucket, Delete: &types.Delete{Objects: batch, Quiet: aws.Bool(true)}},
		a.options, s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware))
	if err != nil {
		return err
	}
	for _, e := range out.Errors {
		switch code := aws.ToString(e.Code); {
		case throttles(code):
			return errKeysThrottled
		case code != "NoSuchKey" && code != "NoSuchVersion":
			return fmt.Errorf("a version of %s was refused: %s: %s", aws.ToString(e.Key), code, aws.ToString(e.Message))
		}
	}
	return nil
}

func (*versionStore) prune(context.Context, Location, []Location) error { return nil }
