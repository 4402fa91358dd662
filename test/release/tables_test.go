package release_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func TestTablesOfAReleaseOpenWhole(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		for _, engine := range engines() {
			t.Run(engine, func(t *testing.T) {
				files := testtable.Local(t)
				s := servertest.StartWithTokens(t, servertest.Options{
					Binary: r.binary, DB: testserver.Database(t, engine), Args: []string{"--warehouse", string(files.Root()), "--retry-attempts", "1"},
				})
				l := &storedLake{lake: lake{s, t, files, map[string]*table{}}, webhook: newReceiver(t)}
				l.fill()
				upgrade(t, s, "/v1/namespaces", "/v1/namespaces/sales", "/v1/namespaces/sales/tables", "/v1/namespaces/sales/views",
					route("live"), "/api"+route("live"), route("twin"), "/api"+route("twin"), route("restored"), l.liveView)
				l.checkAccessAndRules()
				l.finishWaitingWork()
				l.restore()
				l.purge()
				assertSettled(t, s)
				for _, name := range []string{"live", "restored", "dropped", "nested"} {
					l.assertWhole(name)
				}
				l.assertFilesWhole("unregistered")
			})
		}
	})
}

// A storedLake is one that a release has filled with some of everything.
type storedLake struct {
	lake
	webhook               *receiver
	reader, revoked       string // tokens
	liveView, droppedView string // routes
	viewDeletion          string
	purgedView            string // the id of a deletion that is left to purge
	namespaceDeletion     string
}

// fill runs on the release. It names each table for the state in which it leaves it.
func (l *storedLake) fill() {
	l.CreateNamespace("sales")
	l.failPurge("dead-letter")
	require.Eventually(l.t, func() bool {
		return l.Deletion(l.tables["dead-letter"].deletion).CleanupStatus == ledger.CleanupFailed
	}, patience, poll)
	l.Stop()
	l.Args = append(l.Args, "--retry-attempts", "1000", "--retry-delay", "200ms", "--webhook", l.webhook.url)
	l.Restart()

	l.reader, l.revoked = l.NewToken("dashboard", "reader"), l.NewToken("former", "admin")
	l.CLI("token", "revoke", "former")
	l.CLI("policy", "set", "--namespace", "sales", "--name", "overdue*", "--retention", "0")
	l.CLI("policy", "set", "--namespace", "sales", "--name", "ruled", "--retention", "90d", "--names", "yield", "--purge-files", "always", "--client-gc", "deny")

	for _, name := range []string{"live", "restored", "dropped", "nested", "expendable", "held", "purged", "files-kept", "unregistered", "overdue", "overdue-original"} {
		l.write(name)
	}
	for _, name := range []string{"live", "dropped"} {
		l.CLI("table", "tag", "sales."+name, "pii")
		l.CLI("table", "own", "sales."+name, "etl")
	}
	l.CLI("restore", l.drop("restored"))
	l.CLI("extend", l.drop("dropped"), "--by", "7d")
	l.CLI("release", l.drop("expendable"))
	l.CLI("hold", l.drop("held"), "--reason", "case 114")
	l.CLI("purge", l.drop("purged"), "--wait")
	l.CLI("purge", l.drop("files-kept"), "--wait", "--files=false")
	l.Expect(http.StatusOK, http.MethodPost, route("unregistered")+"/unregister", "")
	l.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/sales/register",
		`{"name": "twin", "metadata-location": `+servertest.JSON(l.tables["overdue-original"].MetadataFile)+`}`)

	l.liveView, l.droppedView = l.createView("live_view"), l.createView("dropped_view")
	l.viewDeletion, l.purgedView = l.Drop(l.droppedView), l.Drop(l.createView("expendable_view"))

	l.CreateNamespace("archive")
	l.Expect(http.StatusNoContent, http.MethodPost, "/v1/tables/rename",
		`{"source": {"namespace": ["sales"], "name": "nested"}, "destination": {"namespace": ["archive"], "name": "nested"}}`)
	l.tables["nested"].deletion = l.Drop(servertest.TableRoute("archive", "nested"))
	l.namespaceDeletion = l.Drop("/v1/namespaces/archive")

	l.failPurge("purging")
	l.CLI("pause", "--reason", "upgrade")
	l.drop("overdue")
	l.drop("overdue-original")

	for name, state := range map[string]ledger.State{
		"restored": ledger.Restored, "overdue": ledger.Deleted, "purging": ledger.Purging, "dead-letter": ledger.Purging, "purged": ledger.Purged,
	} {
		require.Equal(l.t, state, l.Deletion(l.tables[name].deletion).State, name)
	}
}

func (l *storedLake) checkAccessAndRules() {
	l.As(l.reader).Expect(http.StatusOK, http.MethodGet, route("live"), "")
	l.As(l.reader).Expect(http.StatusForbidden, http.MethodDelete, route("live"), "")
	l.As(l.revoked).Expect(http.StatusUnauthorized, http.MethodGet, route("live"), "")

	const tables = "/v1/namespaces/sales/tables"
	l.Expect(http.StatusConflict, http.MethodPost, tables, servertest.NewTable("dropped")) // Its name is still reserved.
	l.CreateTable("sales", "expendable")                                                   // Its name was released.

	l.write("ruled")
	ruled := l.Deletion(l.Drop(route("ruled")))
	assert.Equal(l.t, 90*24*time.Hour, ruled.RetentionExpiresAt.Sub(ruled.DeletedAt))
	assert.True(l.t, ruled.PurgeData)
	l.CreateTable("sales", "ruled") // The rule lets the name go.
}

func (l *storedLake) finishWaitingWork() {
	l.assertFilesWhole("overdue")
	l.repair("purging")
	l.repair("dead-letter")
	l.webhook.open.Store(true)
	l.CLI("resume")
	l.CLI("retry", l.tables["dead-letter"].deletion)
	for _, name := range []string{"overdue", "purging", "dead-letter"} {
		l.Await(l.tables[name].deletion, ledger.Purged)
		l.assertGone(name)
	}

	// The twin was registered from this table's metadata file, and so names all of its files.
	original := l.tables["overdue-original"]
	assert.NotEmpty(l.t, l.Await(original.deletion, ledger.Purged).Receipt.Kept)
	l.tables["twin"] = original
	l.assertWhole("twin")

	require.Eventually(l.t, func() bool {
		return l.webhook.hasHeard("reprieve.table.deleted", l.tables["overdue"].deletion)
	}, patience, poll, "an event that the release could not deliver")
}

func (l *storedLake) restore() {
	l.CLI("restore", l.tables["dropped"].deletion)
	assert.Regexp(l.t, `(?s)etl.*pii`, l.CLI("table", "show", "sales.dropped"))
	l.CLI("restore", l.viewDeletion)
	assert.Contains(l.t, get(l.Server, l.droppedView), "SELECT 1")
	l.CLI("restore", l.namespaceDeletion)
	l.CLI("restore", l.tables["nested"].deletion)
	l.Expect(http.StatusNoContent, http.MethodPost, "/v1/tables/rename",
		`{"source": {"namespace": ["archive"], "name": "nested"}, "destination": {"namespace": ["sales"], "name": "nested"}}`)
	l.Expect(http.StatusGone, http.MethodPost, "/api/v1/deletions/"+l.tables["purged"].deletion+"/restore", "")
}

func (l *storedLake) purge() {
	held := l.tables["held"].deletion
	l.Expect(http.StatusConflict, http.MethodPost, "/api/v1/deletions/"+held+"/purge", "")
	l.assertFilesWhole("held")
	l.CLI("unhold", held)
	l.assertFilesWhole("files-kept")
	l.write("successor") // Its files show that a purge of the release's tables takes no more than theirs.
	for _, name := range []string{"held", "expendable"} {
		l.CLI("purge", l.tables[name].deletion, "--wait")
		l.assertGone(name)
	}
	l.CLI("purge", l.tables["files-kept"].deletion, "--files", "--wait")
	l.assertGone("files-kept")
	l.CLI("purge", l.purgedView, "--wait")
	l.assertWhole("successor")
	l.assertWhole("twin")
}
