package release_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

const (
	patience = 2 * time.Minute
	poll     = 50 * time.Millisecond
)

func get(s *servertest.Server, path string) string {
	return s.Expect(http.StatusOK, http.MethodGet, path, "").Body
}

func record(t *testing.T, s *servertest.Server, args ...string) string {
	t.Helper()
	return string(servertest.Decode[ledger.Record](t, s.CLI(append(args, "--json")...)).ID)
}

// upgrade replaces a release's server by today's, and checks that today's gives every
// field that the release gave, with the same value: of the ledger, and of the paths.
// The release must be paused, so that nothing moves meanwhile.
func upgrade(t *testing.T, s *servertest.Server, paths ...string) {
	t.Helper()
	// A restart ends the jobs that have yet to notice the pause.
	s.Stop()
	s.Restart()
	paths = append(paths, "/api/v1/deletions", "/api/v1/events", "/api/v1/status", "/api/v1/dead-letters", "/api/v1/policy", "/api/v1/tokens", "/api/v1/whoami")
	all := servertest.Decode[struct{ Deletions []ledger.Record }](t, get(s, "/api/v1/deletions")).Deletions
	require.NotEmpty(t, all)
	for _, r := range all {
		paths = append(paths, "/api/v1/deletions/"+string(r.ID), "/api/v1/deletions/"+string(r.ID)+"/events")
	}
	released := map[string]map[string]string{}
	for _, path := range paths {
		released[path] = fields(t, get(s, path))
	}
	delete(released["/api/v1/status"], ".now")

	s.Stop()
	s.Binary = ""
	s.Restart()
	for _, path := range paths {
		today := fields(t, get(s, path))
		for field, value := range released[path] {
			if field != ".facts" { // More may follow the release's.
				assert.Equal(t, value, today[field], "%s of GET %s", field, path)
			}
		}
	}
}

// fields flattens JSON into values by paths such as ".deletions[0].state". A list also gives its length.
func fields(t *testing.T, text string) map[string]string {
	t.Helper()
	flat := map[string]string{}
	var add func(path string, value json.RawMessage)
	add = func(path string, value json.RawMessage) {
		switch value[0] {
		case '{':
			flat[path] = "an object"
			for key, member := range servertest.Decode[map[string]json.RawMessage](t, string(value)) {
				add(path+"."+key, member)
			}
		case '[':
			list := servertest.Decode[[]json.RawMessage](t, string(value))
			flat[path] = fmt.Sprint("a list of ", len(list))
			for i, element := range list {
				add(fmt.Sprintf("%s[%d]", path, i), element)
			}
		default:
			flat[path] = string(value)
		}
	}
	add("", json.RawMessage(strings.TrimSpace(text)))
	return flat
}

// assertSettled checks that today's server has finished all that the release left, and trusts the release's marks.
func assertSettled(t *testing.T, s *servertest.Server) {
	t.Helper()
	status := servertest.Decode[ledger.Status](t, get(s, "/api/v1/status"))
	assert.Nil(t, status.Pause)
	assert.Zero(t, status.Backlog)
	assert.Zero(t, status.DeadLetters)
}
