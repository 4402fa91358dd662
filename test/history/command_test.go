package history_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/history"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func instant() string { return time.Now().UTC().Format(time.RFC3339Nano) }

func TestTheCommandAsksAgainAfterALateCommit(t *testing.T) {
	t.Parallel()
	admin := lake{servertest.StartWithTokens(t, servertest.Options{Env: []string{"TZ=Asia/Tokyo"}}), t}
	etl := lake{admin.As(admin.NewToken("etl", "writer")), t}
	etl.CreateNamespace("db")
	etl.create("db.t", "", 1200)
	at := instant()
	etl.write("db.t", "overwrite", 0)

	assert.Regexp(t, `(?s)JST +etl +db\.t +overwrite: 1,200 → 0 rows\n.*append: 0 → 1,200 rows\n.*created\n$`, admin.CLI("history", " db.t "))
	assert.Len(t, servertest.Decode[api.Changes](t, admin.CLI("history", "--namespace", "db", "--by", "etl", "--since", "yesterday 17:00", "--destructive", "--json")).Changes, 1)
	assert.Regexp(t, `method=POST .*actor=etl table=db\.t `, admin.Log())
	assert.Regexp(t, `(?s)Back to .* JST .*Rows +0 → 1,200\n.*by etl: overwrite.*Nothing was changed`, admin.CLI("rewind", "db.t", "--to", at, "--dry-run"))
	assert.Contains(t, admin.Try("rewind", "db.t", "--to", at).Stderr, "nothing was rewound: answer the question, or add --yes")
	for cause, args := range map[string][]string{
		"give a table": {"--to", "1m"}, "either --to": {"db.t"}, "either a table": {"db.t", "--namespace", "db", "--to", "1m"}, "--to is empty": {"db.t", "--to", ""},
	} {
		assert.Contains(t, admin.Try(append([]string{"rewind"}, args...)...).Stderr, cause)
	}

	cmd := servertest.Command(t, []string{"REPRIEVE_SERVER=" + etl.URL, "REPRIEVE_TOKEN=" + etl.Token}, "rewind", "db.t", "--to", at)
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	side, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	questions := bufio.NewReader(side)
	agree := func(meanwhile func()) string {
		asked, err := questions.ReadString(']')
		require.NoError(t, err, asked)
		meanwhile()
		_, err = io.WriteString(in, "y\n")
		require.NoError(t, err)
		return asked
	}
	assert.NotContains(t, agree(func() { admin.write("db.t", "append", 5) }), "by ops")
	assert.Regexp(t, `(?s)Something has changed.*by ops: append: 0 → 5 rows`, agree(func() { assert.Equal(t, "5", admin.load("db.t").rows()) }))
	_, _ = io.Copy(io.Discard, questions) // until the command ends
	require.NoError(t, cmd.Wait())
	assert.Equal(t, "1200", admin.load("db.t").rows())

	assert.Contains(t, admin.CLI("rewind", "db.t", "--before", admin.changes("")[0].ID, "--as", "emptied", "--yes"), "Created db.emptied")
	assert.Equal(t, "5", admin.load("db.emptied").rows())
	assert.Contains(t, admin.Expect(http.StatusOK, http.MethodGet, "/metrics", "").Body, `reprieve_changes_total{destructive="true",operation="commit"} 1`)
	admin.Drop(route("db.t"))
	assert.Regexp(t, `DELETED +table +db\.t `, admin.CLI("audit"))
}

func TestAWriterRewindsWhatTheyMayCommitToAndRestore(t *testing.T) {
	t.Parallel()
	admin := lake{servertest.StartWithTokens(t, servertest.Options{}), t}
	etl := lake{admin.As(admin.NewToken("etl", "writer")), t}
	admin.CreateNamespace("db")
	admin.create("db.t", "", 1)
	admin.create("db.theirs", "", 1)
	at := instant()
	admin.write("db.t", "overwrite", 0)
	admin.label("db.t", `{"owner": "ann"}`)
	admin.Drop(route("db.theirs"))

	lake{admin.As(admin.NewToken("analyst", "reader")), t}.refusal(http.StatusForbidden, tableAt("db.t", at))
	assert.Contains(t, etl.refusal(http.StatusForbidden, namespace("db", at)), "db.theirs: only ops")
	assert.Equal(t, "0", admin.load("db.t").rows())
	assert.Contains(t, etl.rewind(tableAt("db.t", at)).Steps[0].Notes[0], "the owner stays ann")
	assert.Equal(t, "1", admin.load("db.t").rows())
	assert.Equal(t, "etl", admin.changes("")[0].Actor)
}

func TestWebhooksHearWhatTheyAskFor(t *testing.T) {
	t.Parallel()
	var (
		mu    sync.Mutex
		heard []string
		up    atomic.Bool
	)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event struct {
			Type string
			Data struct{ Change history.Change }
		}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&event))
		if r.URL.Path == "/gold" && !up.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		heard = append(heard, strings.Join([]string{r.URL.Path, event.Type, event.Data.Change.Name, event.Data.Change.Summary}, " "))
	}))
	defer hook.Close()
	l := lake{servertest.Start(t, servertest.Options{Args: []string{
		"--webhook", hook.URL + "/deletions", "--change-webhook", hook.URL + "/db namespace=db", "--change-webhook", hook.URL + "/gold tag=gold", "--retry-attempts", "1",
	}}), t}
	l.CreateNamespace("db", "inner")
	l.CreateNamespace("other")
	for _, name := range []string{"db.inner.a", "other.b", "other.c"} {
		l.create(name, "", 2)
		if name == "other.b" {
			l.label(name, `{"add_tags": ["gold"]}`)
		}
		l.write(name, "replace", 2)
		l.write(name, "delete", 1)
	}
	l.label("other.b", `{"remove_tags": ["gold"]}`)
	require.Eventually(t, func() bool {
		return strings.Count(l.Expect(http.StatusOK, http.MethodGet, "/api/v1/dead-letters", "").Body, `"listener"`) == 2
	}, time.Minute, 50*time.Millisecond)
	up.Store(true)
	l.Expect(http.StatusOK, http.MethodPost, "/api/v1/dead-letters/retry", "")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, []string{
			"/db reprieve.table.changed a delete: 2 → 1 rows", "/gold reprieve.table.changed b delete: 2 → 1 rows", "/gold reprieve.table.changed b removed tag gold",
		}, slices.Sorted(slices.Values(heard)))
	}, time.Minute, 50*time.Millisecond)

	refused := servertest.Run(t, nil, "serve", "--listen", "127.0.0.1:0", "--data", t.TempDir(), "--change-webhook", "namespace=db")
	assert.Contains(t, refused.Stderr, "a URL and then its filters")
}
