package importer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/reprieve-project/reprieve/internal/server/web"
)

const (
	tries       = 4
	firstWait   = 250 * time.Millisecond // four times as long after each try
	longestWait = 30 * time.Second
	callTimeout = 2 * time.Minute
	maxAnswer   = 256 << 20
)

// A Remote is a catalog's address, and a client that signs in to it.
type Remote struct {
	URL    string
	Client *http.Client
}

// errUnreachable ends an import, since every later call would fail too.
var errUnreachable = errors.New("cannot reach the catalog")

// call sends body, unless it is nil, and decodes the answer. A refusal is a
// [*web.Error]. It repeats a call that failed in passing, which for a change is
// safe because of its Idempotency-Key.
func call[T any](ctx context.Context, r Remote, method, path string, body []byte, key string) (v T, err error) {
	for try, wait := 1, firstWait; ; try, wait = try+1, 4*wait {
		answer, asked, err := r.try(ctx, method, path, body, key)
		if err == nil {
			if err := json.Unmarshal(answer, &v); err != nil {
				return v, fmt.Errorf("the answer is not an Iceberg REST catalog's: %w", err)
			}
			return v, nil
		}
		if try == tries || !passing(err) {
			return v, err
		}
		select {
		case <-ctx.Done():
			return v, context.Cause(ctx)
		case <-time.After(min(max(wait, asked), longestWait)):
		}
	}
}

func get[T any](ctx context.Context, r Remote, path string) (T, error) {
	return call[T](ctx, r, http.MethodGet, path, nil, "")
}

func passing(err error) bool {
	return errors.Is(err, errUnreachable) ||
		refused(err, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout)
}

// try makes one request. With an error it also returns how long the server asks to be left alone.
func (r Remote) try(ctx context.Context, method, path string, body []byte, key string) ([]byte, time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(r.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, 0, err
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Idempotency-Key", key)
	}
	resp, err := r.Client.Do(req)
	if denied, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, 0, &web.Error{Code: http.StatusUnauthorized, Message: fmt.Sprintf("cannot sign in: %s %s", denied.Response.Status, denied.ErrorCode)}
	} else if err != nil {
		return nil, 0, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return nil, 0, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	if resp.StatusCode == http.StatusOK {
		return answer, 0, nil
	}
	var told web.ErrorBody
	if json.Unmarshal(answer, &told) != nil || told.Error == nil || told.Error.Message == "" {
		told.Error = &web.Error{Message: resp.Status}
	}
	told.Error.Code = resp.StatusCode
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return nil, time.Duration(seconds) * time.Second, told.Error
}

// refused reports whether err is an answer with one of the statuses.
func refused(err error, statuses ...int) bool {
	told, ok := errors.AsType[*web.Error](err)
	for _, status := range statuses {
		if ok && told.Code == status {
			return true
		}
	}
	return false
}

// escape writes names so that every server reads them alike: Java's take a "+" in a path for a space.
func escape(separator string, names ...string) string {
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
	}
	return strings.Join(escaped, separator)
}
