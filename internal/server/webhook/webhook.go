// Package webhook posts the ledger's deletions, restores and purges, and changes
// that took something away, to HTTP endpoints, as CloudEvents that are signed as Standard Webhooks specifies.
//
// An error's text reaches the log and the delivery table. So it holds nothing
// of an endpoint's URL but the host, since chat services put their token in the
// path, and nothing of the answer but its status.
package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	// Standard Webhooks advises a timeout of 15 to 30 seconds, and a key of at least 24 bytes.
	timeout = 15 * time.Second
	minKey  = 24
	// maxAnswer is how much of an answer is read so that its connection can be used again.
	maxAnswer = 64 << 10
)

// Config says where events go.
type Config struct {
	URLs []string
	// Changes is the URLs that ask for changes, each followed by any words namespace=NAME and tag=NAME.
	Changes []string
	// Secrets all sign each request, so that one can be replaced without a gap.
	Secrets []string
}

// Subscribers returns one subscriber for each URL.
//
// A subscriber is named for its place in the list, not for its URL: once a wrong
// URL is corrected, the dead letters can be sent to the right one.
func (c Config) Subscribers() ([]ledger.Subscriber, error) {
	if _, err := c.signers(); err != nil {
		return nil, err
	}
	var subscribers []ledger.Subscriber
	for i, address := range c.URLs {
		e, err := c.endpoint(address, fmt.Sprint("webhook ", i+1))
		if err != nil {
			return nil, err
		}
		subscribers = append(subscribers, ledger.Subscriber{Name: fmt.Sprint("webhook:", i+1), Hear: e.hear})
	}
	return subscribers, nil
}

var client = &http.Client{
	Timeout: timeout,
	// A redirect would turn the POST into a GET, whose success would pass for a delivery.
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (c Config) endpoint(address, name string) (*endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, problem.Invalid.Errorf("%s is not a URL of the form https://HOST/PATH or http://HOST/PATH", name)
	}
	signers, err := c.signers()
	return &endpoint{url: u, signers: signers}, err
}

func (c Config) signers() (all []*standard.Webhook, err error) {
	for _, secret := range c.Secrets {
		signer, err := parseSecret(secret)
		if err != nil {
			return nil, err
		}
		all = append(all, signer)
	}
	return all, nil
}

func parseSecret(secret string) (*standard.Webhook, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(secret), "whsec_"))
	if err != nil || len(key) < minKey {
		return nil, problem.Invalid.Errorf(
			"a webhook secret is whsec_ and at least %d random bytes in base64: make one with echo whsec_$(openssl rand -base64 32)", minKey)
	}
	return standard.NewWebhookRaw(key)
}

// A cloudEvent is in the JSON format of CloudEvents 1.0.
type cloudEvent[T any] struct {
	SpecVersion string    `json:"specversion"`
	ID          string    `json:"id"`
	Source      string    `json:"source"`
	Type        string    `json:"type"`
	Subject     string    `json:"subject"`
	Time        time.Time `json:"time"`
	ContentType string    `json:"datacontenttype"`
	Data        T         `json:"data"`
}

type data struct {
	Event    ledger.Event  `json:"event"`
	Deletion ledger.Record `json:"deletion"`
}

type endpoint struct {
	url     *url.URL
	signers []*standard.Webhook
}

func (e *endpoint) hear(ctx context.Context, event ledger.Event, r ledger.Record) error {
	return post(ctx, e, cloudEvent[data]{
		ID: event.ID, Type: "reprieve." + event.EntityType + "." + strings.ToLower(string(event.NewState)),
		Subject: string(event.DeletionID), Time: event.OccurredAt, Data: data{event, r},
	})
}

func post[T any](ctx context.Context, e *endpoint, event cloudEvent[T]) error {
	event.SpecVersion, event.Source, event.ContentType = "1.0", "/reprieve", "application/json"
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	req, err := e.request(ctx, event.ID, body)
	if err != nil {
		return e.failure(err)
	}
	answer, err := client.Do(req)
	if err != nil {
		return e.failure(err)
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, maxAnswer)
	if status := answer.StatusCode; status/100 != 2 {
		return e.failure(fmt.Errorf("it answered %d %s", status, http.StatusText(status)))
	}
	return nil
}

func (e *endpoint) request(ctx context.Context, id string, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// The id stays the same on each attempt, and the timestamp does not.
	now := time.Now()
	req.Header.Set("Content-Type", "application/cloudevents+json; charset=utf-8")
	req.Header.Set("User-Agent", "reprieve")
	req.Header.Set(standard.HeaderWebhookID, id)
	req.Header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	signatures := make([]string, len(e.signers))
	for i, signer := range e.signers {
		if signatures[i], err = signer.Sign(id, now, body); err != nil {
			return nil, err
		}
	}
	if len(signatures) > 0 {
		req.Header.Set(standard.HeaderWebhookSignature, strings.Join(signatures, " "))
	}
	return req, nil
}

func (e *endpoint) failure(err error) error {
	if quoting := new(url.Error); errors.As(err, &quoting) {
		err = quoting.Err
	}
	return fmt.Errorf("post to the webhook at %s: %w", e.url.Host, err)
}
