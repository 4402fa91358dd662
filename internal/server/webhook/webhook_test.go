package webhook_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/webhook"
)

var (
	keys    = []string{"a key of thirty-two bytes, first", "a key of thirty-two bytes, later"}
	secrets = []string{"whsec_" + encode(keys[0]), " " + encode(keys[1]) + "\r\n"}

	record = ledger.Record{ID: "d1", EntityType: "mailbox", State: ledger.Purged, Path: ledger.Path{Namespace: []string{"a"}, Name: `é"<b>`}}
	// An event says what happened then, whatever has become of the record.
	event = ledger.Event{
		ID: "e1", DeletionID: "d1", EntityType: "mailbox", Type: ledger.EventHidden, NewState: ledger.Deleted,
		OccurredAt: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
	}
)

func encode(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

type request struct {
	*http.Request
	body []byte
}

func listen(t *testing.T, answer http.HandlerFunc) (*httptest.Server, <-chan request) {
	t.Helper()
	heard := make(chan request, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		heard <- request{r, body}
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	return server, heard
}

func accept(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }

func post(t *testing.T, url string, secrets ...string) error {
	t.Helper()
	subscribers, err := webhook.Config{URLs: []string{url}, Secrets: secrets}.Subscribers()
	require.NoError(t, err)
	return subscribers[0].Hear(t.Context(), event, record)
}

func TestTheBodyIsACloudEvent(t *testing.T) {
	server, heard := listen(t, accept)
	require.NoError(t, post(t, " "+strings.ToUpper(server.URL)+"/hook?a=b\n"))
	r := <-heard
	assert.Equal(t, "POST /hook?a=b", r.Method+" "+r.RequestURI)
	assert.Equal(t, "application/cloudevents+json; charset=utf-8", r.Header.Get("Content-Type"))
	assert.NotContains(t, r.Header, "Webhook-Signature")

	eventJSON, err := json.Marshal(event)
	require.NoError(t, err)
	recordJSON, err := json.Marshal(record)
	require.NoError(t, err)
	assert.JSONEq(t, fmt.Sprintf(`{
		"specversion": "1.0", "id": "e1", "source": "/reprieve", "type": "reprieve.mailbox.deleted", "subject": "d1",
		"time": "2026-01-02T03:04:05Z", "datacontenttype": "application/json", "data": {"event": %s, "deletion": %s}
	}`, eventJSON, recordJSON), string(r.body))
}

func TestEachSecretSignsTheRequest(t *testing.T) {
	server, heard := listen(t, accept)
	start := time.Now().Unix()
	require.NoError(t, post(t, server.URL, secrets...))
	r := <-heard
	assert.Equal(t, "e1", r.Header.Get("Webhook-Id"))
	sent, err := strconv.ParseInt(r.Header.Get("Webhook-Timestamp"), 10, 64)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, sent, start, "receivers refuse an old timestamp, so it is the attempt's")

	var want []string
	for _, key := range keys {
		mac := hmac.New(sha256.New, []byte(key))
		fmt.Fprintf(mac, "e1.%d.%s", sent, r.body)
		want = append(want, "v1,"+encode(string(mac.Sum(nil))))
	}
	assert.Equal(t, strings.Join(want, " "), r.Header.Get("Webhook-Signature"))
}

func TestAFailureNamesOnlyTheHostAndTheStatus(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"500 Internal Server Error": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.RequestURI, http.StatusInternalServerError)
		},
		"302 Found": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/private", http.StatusFound) },
		"EOF":       func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server, heard := listen(t, answer)
		host := server.Listener.Addr().String()
		err := post(t, "http://private:private@"+host+"/private?private", secrets...)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, host)
		assert.NotContains(t, err.Error(), "private")
		require.Len(t, heard, 1)
		user, password, _ := (<-heard).BasicAuth()
		assert.Equal(t, "private:private", user+":"+password)
	}
}

func TestBadSettingsAreRefusedWithoutBeingQuoted(t *testing.T) {
	for _, url := range []string{"", "private", "ftp://h/private", "http:///private", "http://u:private%@h", "http://:1/private"} {
		_, err := webhook.Config{URLs: []string{"https://h/", url}}.Subscribers()
		require.ErrorIs(t, err, problem.Invalid, url)
		require.ErrorContains(t, err, "webhook 2")
		assert.NotContains(t, err.Error(), "private")
	}
	for _, secret := range []string{"", "private words that are not in base64 at all", "whsec_private0"} {
		_, err := webhook.Config{URLs: []string{"https://h/"}, Secrets: []string{secret}}.Subscribers()
		require.ErrorIs(t, err, problem.Invalid, secret)
		assert.NotContains(t, err.Error(), "private")
	}
}
