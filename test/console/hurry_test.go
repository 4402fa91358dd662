package console_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// TestOffTheStraightPath has its cases take turns in one browser, which is slow to start.
func TestOffTheStraightPath(t *testing.T) {
	t.Parallel()
	shared := newBrowser(t)
	s := servertest.StartWithTokens(t, servertest.Options{Args: []string{"--safety-copies", "off"}})
	shared.open(s.URL)
	shared.submit(tokenField, s.Token)
	for _, c := range []struct {
		name string
		run  func(*testing.T, browser, *servertest.Server)
	}{
		{"restore_twice", restoreAllTwice}, {"report", retryFromAReport}, {"namespace", restoreANamespace},
		{"search", searchAndComeBack}, {"pause", pauseAndResume}, {"unhold", endAnOverdueHold},
		{"rename", restoreUnderATypedName}, {"refresh", typeWhileThePageRefreshes}, {"address", openStrayAddresses},
		{"unseen", replaceOnlyWhatWasShown}, {"outdated", submitAnOutdatedForm}, {"rounds", restoreMoreThanOneRound}, {"revoke", revokeWithAPageOpen},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := browser{t, shared.ctx}
			defer b.explainFailure()
			b.do(chromedp.EmulateViewport(desktop, 800))
			s.For(t).CreateNamespace(c.name)
			c.run(t, b, s.For(t))
		})
	}
}

func drop(s *servertest.Server, namespace, name string) string {
	return s.Drop(servertest.TableRoute(namespace, name))
}

func dropNew(s *servertest.Server, namespace, name string) string {
	s.CreateTable(namespace, name)
	return drop(s, namespace, name)
}

func pauseAndResume(t *testing.T, b browser, s *servertest.Server) {
	id := dropNew(s, "pause", "a")
	b.open(s.URL)
	b.follow("#pause")
	b.picture("pause")
	b.submit("[name=reason]", "looking into the job")
	b.sees("#paused", "paused by ops")
	b.sees("#paused", "looking into the job")
	b.open(page(s, id) + "/purge")
	assert.Zero(t, b.count("#purge, [name=confirm]"), "a purge would be refused")
	b.follow("#paused a")
	b.picture("resume")
	b.follow("main form button")
	assert.Zero(t, b.count("#paused"))
	b.open(page(s, id))
	assert.Equal(t, 1, b.count("#purge"))
}

func endAnOverdueHold(t *testing.T, b browser, s *servertest.Server) {
	s.CLI("policy", "set", "--namespace", "unhold", "--retention", "0")
	s.CLI("hold", "--namespace", "unhold", "--reason", "wide")
	id := dropNew(s, "unhold", "evidence")
	s.CLI("hold", id, "--reason", "case 17")
	s.CLI("unhold", "--namespace", "unhold")
	assert.Contains(t, s.As(s.NewToken("analyst", "reader")).Expect(http.StatusOK, http.MethodGet, "/console/deletions/"+id, "").Body, "Its deadline was")

	b.open(page(s, id))
	b.click("#unhold summary")
	b.picture("unhold")
	assert.Equal(t, http.StatusBadRequest, b.submit("#unhold [name=confirm]", "yes"))
	require.NotEmpty(t, s.Deletion(id).HoldReason)
	b.submit("#unhold [name=confirm]", "evidence")
	s.Await(id, ledger.Purged)
}

func restoreUnderATypedName(t *testing.T, b browser, s *servertest.Server) {
	id := dropNew(s, "rename", "orders")
	s.Expect(http.StatusConflict, http.MethodPost, "/v1/namespaces/rename/tables", servertest.NewTable("orders"))
	b.open(page(s, id))
	b.sees("#refused", "refused 1 attempt")
	b.click("#restore-as summary")
	b.write("#restore-as [name=name]", "rename.old")
	b.picture("refused-create")
	b.follow("#standing .primary")
	s.Expect(http.StatusOK, http.MethodGet, servertest.TableRoute("rename", "old"), "")

	id = drop(s, "rename", "old")
	b.open(page(s, id))
	eval[bool](b, `document.getElementById("deletion").dataset.url = "/healthz", true`) // so that the page does not hear of it first
	b.click("#restore-as summary")
	s.As(s.NewToken("rival", "admin")).CLI("restore", id)
	assert.Equal(t, http.StatusConflict, b.submit("#restore-as [name=name]", "mine"))
	b.sees("#refusal", "already been restored by rival, as rename.old. Your request changed nothing, and the name that you typed was not used")
}

func typeWhileThePageRefreshes(t *testing.T, b browser, s *servertest.Server) {
	id := dropNew(s, "refresh", "a")
	s.CLI("release", id)
	s.CreateTable("refresh", "a")
	b.open(page(s, id))
	b.follow("#standing .primary")
	b.sees("#refusal", "is the name of a live table")
	b.click("#hold summary")
	b.write("#hold [name=reason]", "half a tho")
	s.CLI("extend", id, "--by", "1d")
	b.sees(".timeline", "Deadline moved")
	assert.Zero(t, b.count("#refusal"))
	assert.NotRegexp(t, `\dT\d`, eval[string](b, "document.body.innerText"))
	b.load(chromedp.KeyEvent("ught" + kb.Enter))
	assert.EqualValues(t, "half a thought", s.Deletion(id).HoldReason)
}

func submitAnOutdatedForm(t *testing.T, b browser, s *servertest.Server) {
	id := dropNew(s, "outdated", "a")
	b.open(page(s, id) + "/purge")
	s.CLI("extend", id, "--by", "1d")
	assert.Equal(t, http.StatusPreconditionFailed, b.submit("[name=confirm]", "a"))
	b.sees("#refusal", "has changed since you looked at it, so nothing was done")
	b.sees("#refusal a", id)
	assert.Equal(t, ledger.Deleted, s.Deletion(id).State)
}

func openStrayAddresses(t *testing.T, b browser, s *servertest.Server) {
	id := dropNew(s, "address", "a")
	for path, heading := range map[string]string{
		"/console": "Deletions", "/console/": "Deletions", "/console/sign-in": "Deletions", "/?utm_source=chat": "Deletions",
		"/console/deletions/" + id + "/hold": "address.a", "/console/deletions/" + id + "/?utm_source=chat": "address.a",
		"/console/holds/end": "Holds", "/console/restore?all=true&namespace=address&utm_source=chat": "Restore 1 deletion?",
	} {
		assert.Equal(t, http.StatusOK, b.open(s.URL+path), path)
		b.sees("h1", heading)
		assert.Zero(t, b.count(".notice:not([hidden], .unprotected)"), path)
	}
	assert.Equal(t, http.StatusBadRequest, b.open(s.URL+"/console/restore?all=true&namspace=address"))
	assert.Equal(t, http.StatusNotFound, b.open(s.URL+"/console/nothing"))
	b.sees("main", "has no page")
	b.picture("not-found")
}

func revokeWithAPageOpen(t *testing.T, b browser, s *servertest.Server) {
	b.open(page(s, dropNew(s, "revoke", "a")))
	s.CLI("token", "revoke", "ops")
	b.sees("#signed-out:not([hidden])", "Your session has ended")
	assert.Zero(t, b.count("#stale:not([hidden])"))
	b.picture("signed-out")
	assert.Equal(t, http.StatusUnauthorized, b.follow("#signed-out a"))
}
