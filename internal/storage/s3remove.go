package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// ErrUnanswered says that a request to remove files got no answer, so some may have gone.
var ErrUnanswered = errors.New("no answer")

// remove goes on for as long as keys go. S3 counts each key against its limit of
// about 3,500 a second, and past that refuses either the request or single keys.
func (s *s3Store) remove(ctx context.Context, files []Location) ([]Location, error) {
	bucket, _ := files[0].bucketAndKey()
	r := removal{bucket: bucket, waiting: files, size: len(files)}
	var err error
	for len(r.waiting) > 0 && err == nil {
		err = s.do(ctx, bucket, func(a attempt) error { return r.send(a, s.client) })
		if err == nil && r.putOff {
			err = pause(ctx, firstBackoff)
		}
	}
	if err != nil && r.unanswered {
		err = fmt.Errorf("%w: %w", ErrUnanswered, err)
	}
	if err == nil && len(r.refused) > 0 {
		err = fmt.Errorf("%d of %d were refused, such as %s: %s", len(r.refused), len(files), r.refused[0], r.reason)
	}
	return slices.Concat(r.refused, r.waiting), err
}

// A removal is a batch of keys on their way out of a bucket.
type removal struct {
	bucket  string
	waiting []Location
	size    int  // how many keys the next request may have
	putOff  bool // the last answer asked for some of its keys again

	unanswered bool // the last request may have been carried out

	refused []Location // for good
	reason  string     // for the first of them
}

// send makes one request. It succeeds if that settled any key.
func (r *removal) send(a attempt, client *s3.Client) error {
	sent := r.waiting[:min(r.size, len(r.waiting))]
	objects := make([]types.ObjectIdentifier, len(sent))
	for i, l := range sent {
		_, key := l.bucketAndKey()
		objects[i].Key = &key
	}
	out, err := client.DeleteObjects(a.ctx,
		&s3.DeleteObjectsInput{Bucket: &r.bucket, Delete: &types.Delete{Objects: objects, Quiet: aws.Bool(true)}}, a.options,
		// Older servers insist on Content-MD5, which the SDK no longer sends.
		s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware))
	_, refusal := errors.AsType[smithy.APIError](err)
	r.unanswered = err != nil && !refusal
	if throttled(err) {
		r.size = (len(sent) + 1) / 2 // a limit below the request's size would never let it through
	}
	if err != nil {
		return err
	}

	// The request as a whole succeeds even when every key fails.
	var again []Location
	var why string
	for _, e := range out.Errors {
		l, code := Location(s3Scheme+r.bucket+"/"+aws.ToString(e.Key)), aws.ToString(e.Code)
		switch {
		case code == "NoSuchKey":
		// Only keys that were sent are sent again, whatever the server names.
		case (throttles(code) || code == "InternalError" || code == "ServiceUnavailable") && slices.Contains(sent, l):
			again, why = append(again, l), code
		default:
			if r.refused = append(r.refused, l); r.reason == "" {
				r.reason = code + ": " + aws.ToString(e.Message)
			}
		}
	}
	if len(again) >= len(sent) {
		return fmt.Errorf("%w: it answers %s for each of %d keys", errKeysThrottled, why, len(sent))
	}
	r.waiting, r.putOff = slices.Concat(again, r.waiting[len(sent):]), len(again) > 0
	return nil
}
