package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// How long a call may go without any sign of progress, the SDK's retries included.
// A request whose first call times out, and which then tidies up, ends well within 30 seconds.
const (
	patience           = 15 * time.Second
	patienceAfterStall = 4 * time.Second
	backgroundPatience = 2 * time.Minute
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 5 * time.Second
)

var errSilent = errors.New("the storage has not answered")

type patientKey struct{}

// Patiently marks work that nobody waits for, whose calls may take minutes: S3
// can need that long for a page of a listing that is full of delete markers.
func Patiently(ctx context.Context) context.Context {
	return context.WithValue(ctx, patientKey{}, true)
}

// A bucketState is what calls have shown of a bucket.
type bucketState struct {
	region     atomic.Pointer[string] // nil until S3 has said that it is not the configured one
	versioning atomic.Pointer[versioning]
	stalled    atomic.Bool // a call has timed out, and none has been answered since
}

func (s *s3Store) state(bucket string) *bucketState {
	state, known := s.buckets.Load(bucket)
	if !known {
		state, _ = s.buckets.LoadOrStore(bucket, new(bucketState))
	}
	return state.(*bucketState)
}

// An attempt is one try of a call to S3.
type attempt struct {
	ctx      context.Context
	region   *string
	progress func()
}

// options sends the call to its bucket's region.
func (a attempt) options(o *s3.Options) {
	if a.region != nil {
		o.Region = *a.region
	}
}

// watch returns a reader that shows the call to be alive while bytes pass through it.
func (a attempt) watch(r io.Reader) io.Reader { return watchedReader{r, a.progress} }

type watchedReader struct {
	io.Reader
	progress func()
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.progress()
	return r.Reader.Read(p)
}

// do makes a call to a bucket. It follows the bucket to its region, backs off
// while S3 throttles, and ends a call that has stopped moving.
func (s *s3Store) do(ctx context.Context, bucket string, call func(attempt) error) error {
	state, limit := s.state(bucket), patience
	if ctx.Value(patientKey{}) != nil {
		limit = backgroundPatience
	} else if state.stalled.Load() {
		limit = patienceAfterStall
	}
	start, backoff, redirected := time.Now(), firstBackoff, false
	for {
		err := state.try(ctx, limit, call)
		if region := regionIn(err); region != "" && !redirected {
			state.region.Store(&region)
			redirected = true
			continue
		}
		if !throttled(err) || time.Since(start)+backoff > limit {
			return err
		}
		if err := pause(ctx, backoff); err != nil {
			return err
		}
		backoff = min(2*backoff, maxBackoff)
	}
}

func (b *bucketState) try(ctx context.Context, limit time.Duration, call func(attempt) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(limit, func() { cancel(errSilent) })
	defer watchdog.Stop()
	err := call(attempt{ctx, b.region.Load(), func() { watchdog.Reset(limit) }})
	switch {
	case ctx.Err() == nil || err == nil:
		b.stalled.Store(false)
	case errors.Is(context.Cause(ctx), errSilent):
		b.stalled.Store(true)
		return fmt.Errorf("%w for %s", errSilent, limit)
	}
	return err
}

// pause waits for between half and all of d, so that callers who were refused together do not return together.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d - rand.N(d/2)):
		return nil
	}
}

// regionIn returns the bucket's region, if err says that the call went to another.
func regionIn(err error) string {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || answer.HTTPStatusCode() != http.StatusMovedPermanently && answer.HTTPStatusCode() != http.StatusBadRequest {
		return ""
	}
	return answer.Response.Header.Get("X-Amz-Bucket-Region")
}

// errKeysThrottled says that S3 took a request to delete, and put off each of its keys.
var errKeysThrottled = errors.New("the storage is busy")

// throttled reports whether err asks for the same call later.
func throttled(err error) bool {
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && answer.HTTPStatusCode() == http.StatusTooManyRequests {
		return true
	}
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && throttles(refusal.ErrorCode()) || errors.Is(err, errKeysThrottled)
}

func throttles(code string) bool {
	_, ok := retry.DefaultThrottleErrorCodes[code]
	return ok
}
