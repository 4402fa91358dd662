package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

const (
	tokenField = "[name=token]"
	rows       = ".rows tbody tr"
)

func page(s *servertest.Server, id string) string { return s.URL + "/console/deletions/" + id }

func TestSignInAndRestoreFortyTablesByKeyboard(t *testing.T) {
	t.Parallel()
	b, s := newBrowser(t), servertest.StartWithTokens(t, servertest.Options{})
	etl := s.As(s.NewToken("etl", "writer"))
	etl.CreateNamespace("sales")
	var routes []string
	for i := range 40 {
		name := fmt.Sprintf("%s_%d", []string{"orders", "refunds", "invoices", "customers", "shipments"}[i%5], 2018+i/5)
		etl.CreateFilled("sales", name, 1500+i*i*i*37%90_000*(i%5+1))
		routes = append(routes, servertest.TableRoute("sales", name))
		etl.Drop(routes[i])
	}
	etl.Drop("/v1/namespaces/sales")
	s.CreateNamespace("finance")
	s.CLI("policy", "set", "--namespace", "finance", "--name", "draft", "--retention", "36h")
	s.CreateFilled("finance", "ledger", 1_204_331)
	s.CreateFilled("finance", "draft", 860)
	s.CLI("hold", s.Drop(servertest.TableRoute("finance", "ledger")), "--reason", "audit")
	bystander := s.Drop(servertest.TableRoute("finance", "draft"))

	assert.Equal(t, http.StatusUnauthorized, b.open(s.URL))
	b.picture("sign-in")
	assert.Equal(t, http.StatusUnauthorized, b.submit(tokenField, "rpv_wrong"))
	assert.Equal(t, http.StatusOK, b.submit(tokenField, " Bearer "+s.Token+" "))
	assert.Empty(t, eval[string](b, "document.cookie"))
	assert.Equal(t, 43, b.count(rows))
	b.sees("#deleted figcaption", "43 deleted")
	assert.NotZero(t, b.count("#deleted rect"))
	b.sees(".status", "Recoverable")
	b.picture("list")

	b.do(chromedp.KeyEvent("/"))
	b.submit("#search:focus", "SALES.")
	require.Equal(t, 40, b.count(rows))
	b.tabTo("#all")
	b.do(chromedp.KeyEvent(" "))
	b.sees("#selected", "40 selected")
	b.tabTo("#restore-selected")
	b.load(chromedp.KeyEvent(kb.Enter))
	b.sees("h1", "Restore 41 deletions?")
	b.picture("review")
	s.Expect(http.StatusNotFound, http.MethodGet, routes[0], "")
	b.tabTo("#ready .primary")
	b.load(chromedp.KeyEvent(kb.Enter))
	b.sees("h1", "Restored 41 deletions")
	for _, route := range routes {
		s.Expect(http.StatusOK, http.MethodGet, route, "")
	}
	assert.Equal(t, ledger.Deleted, s.Deletion(bystander).State)

	assert.Equal(t, http.StatusUnauthorized, b.follow(".top button"))
}

func TestFollowAPurgeThroughAnOutageToItsReceipt(t *testing.T) {
	t.Parallel()
	b, bucket := newBrowser(t), testserver.Bucket(t)
	proxy := testserver.Proxy(t, strings.TrimPrefix(bucket.Endpoint, "http://"))
	s := servertest.StartWithTokens(t, servertest.Options{Env: append(bucket.Env(), "AWS_MAX_ATTEMPTS=1"), Args: []string{
		"--warehouse", "s3://" + bucket.Bucket, "--s3-endpoint", "http://" + proxy.Addr(), "--s3-path-style", "--retry-attempts", "1",
	}})
	s.CreateNamespace("sales")
	s.CreateTable("sales", "orders")
	s.CLI("table", "tag", "sales.orders", "gold")
	id := s.Drop(servertest.TableRoute("sales", "orders") + "?purgeRequested=true")

	b.open(page(s, id))
	b.submit(tokenField, s.Token)
	b.sees("#standing", "Recoverable")
	b.sees("#contents", "gold")
	b.do(chromedp.ScrollIntoView(chromedp.CSS("#plan")))
	b.sees("#plan", "metadata file")
	eval[bool](b, "scrollTo(0, 0), true")
	b.picture("deletion")

	for _, part := range []string{"plan", "recoverability"} { // as a browser without scripts shows them
		require.Equal(t, http.StatusOK, b.open(page(s, id)+"/"+part))
		b.picture(part)
	}
	b.open(s.URL + "/console/restore?all=true")
	b.follow("#ready .primary")
	b.sees("h1", "Restored 1 deletion")
	id = s.Drop(servertest.TableRoute("sales", "orders") + "?purgeRequested=true")
	b.open(page(s, id))

	b.do(chromedp.Click(chromedp.CSS("#hold summary")))
	b.submit("#hold [name=reason]", "case 17")
	b.sees(".verdict", "On hold")
	assert.Zero(t, b.count("#purge"))
	b.do(chromedp.Click(chromedp.CSS("#unhold summary")))
	b.follow("#unhold button")

	b.follow("#purge")
	b.sees("main", "metadata file")
	b.picture("purge")
	assert.Equal(t, http.StatusBadRequest, b.submit("[name=confirm]", "order"))
	require.Equal(t, ledger.Deleted, s.Deletion(id).State)
	b.sees("main", "metadata file")
	proxy.Cut()
	b.submit("[name=confirm]", "Orders ")
	b.sees(".verdict", "The purge has failed")
	b.picture("failed")

	proxy.Mend()
	b.follow("#standing .primary")
	b.sees("#receipt", "metadata file") // with no reload
	b.sees(".timeline", "case 17")
	b.sees(".timeline", "Cleanup failed by reprieve")
	b.picture("receipt")
	assert.Equal(t, ledger.Purged, s.Deletion(id).State)
}

func TestRestoreWhatAClientHasDeleted(t *testing.T) {
	t.Parallel()
	b, s := newBrowser(t), servertest.Start(t, servertest.Options{})
	s.CreateNamespace("sales")
	files := s.CreateFilled("sales", "orders", 10).Of("data files")
	id := drop(s, "sales", "orders")
	for _, file := range files {
		require.NoError(t, os.Remove(testtable.Path(file)))
	}
	require.Eventually(t, func() bool {
		usage, err := s.Send(http.MethodGet, "/api/v1/usage", "")
		return err == nil && strings.Contains(usage.Body, `"day"`)
	}, 2*time.Minute, 200*time.Millisecond, "the copies are weighed")
	b.open(s.URL + "/console/usage")
	b.sees("#days", s.Deletion(id).RetentionExpiresAt.Format(time.DateOnly))
	assert.Regexp(t, `^[1-9]`, eval[string](b, `document.querySelector("#namespaces td:nth-of-type(3)").innerText`))
	b.picture("usage-copies")

	b.open(page(s, id))
	b.sees("#standing .badge", "Recoverable")
	b.sees("#standing", "A client has deleted 2 files, which the restore will bring back")
	b.follow("#standing .primary")
	b.sees("#standing", "The restore brought back 2 files")
	b.picture("restored")
}

func TestNamesStayTextAndOtherSitesStayOut(t *testing.T) {
	t.Parallel()
	b, s := newBrowser(t), servertest.StartWithTokens(t, servertest.Options{})
	const name = `"><img id="markup"> {{.}} 🙂`
	s.CreateNamespace(name)
	s.CreateTable(name, name)
	id := s.Drop(servertest.TableRoute(name, name))

	b.open(s.URL)
	b.submit(tokenField, s.NewToken("analyst", "reader"))
	b.follow(rows + " a")
	assert.Zero(t, b.count("main form"), "a reader is offered no action")
	b.follow(".top button")
	b.submit(tokenField, s.Token)
	for _, url := range []string{s.URL + "/?search=" + name, page(s, id), page(s, id) + "/purge", s.URL + "/console/restore?id=" + id} {
		require.Equal(t, http.StatusOK, b.open(url))
		b.sees(".name", name)
		assert.Zero(t, b.count("#markup"))
	}
	assert.Contains(t, s.Expect(http.StatusOK, http.MethodGet, "/", "").Header.Get("Content-Security-Policy"), "default-src 'none'")

	// Another port is the same site, so the browser does send the cookie.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<html><form method="post" action="%s/restore"><button name="revision" value="1">Go</button></form>`, page(s, id))
	}))
	defer other.Close()
	b.open(other.URL)
	assert.Equal(t, http.StatusForbidden, b.follow("button"))
	assert.Equal(t, ledger.Deleted, s.Deletion(id).State)

	b.open(page(s, id))
	s.CLI("token", "revoke", "ops")
	assert.Equal(t, http.StatusUnauthorized, b.open(page(s, id)))
}

func TestMailIsRestoredLikeATable(t *testing.T) {
	t.Parallel()
	b, k, user := newBrowser(t), jamestest.Open(t, "3.9"), jamestest.NewUser()
	k.Fill(k.CreateMailbox(user, "Work"), 3, jamestest.Mail{Attachments: 1})
	s := servertest.Start(t, servertest.Options{Args: []string{"--cassandra", k.Host, "--keyspace", k.Name, "--mail-settle", "0"}})
	s.CLI("mail", "delete-mailbox", user, "Work")

	b.open(s.URL)
	b.sees(rows, user)
	b.picture("mail-list")
	b.open(s.URL + "/console/restore?all=true&replace=on&namespace=" + strings.ToUpper(user))
	b.sees("h1", "Restore 1 deletion?")
	b.follow("#ready .what a")
	b.sees("#standing", "Recoverable")
	b.picture("mailbox")
	b.do(chromedp.Click(chromedp.CSS("#restore-as summary")))
	b.submit("#restore-as [name=name]", "Found")
	b.sees(".verdict", "Restored")
	assert.Regexp(t, `Found +3`, s.CLI("mail", "list", user))

	s.CLI("mail", "delete-mailbox", user, "Found")
	b.open(s.URL)
	b.submit("#search", "FOUND")
	b.click(rows + " [name=id]")
	b.follow("#restore-selected")
	b.follow("#ready .primary")
	b.sees("h1", "Restored 1 deletion")
	assert.Regexp(t, `Found +3`, s.CLI("mail", "list", user))
}
