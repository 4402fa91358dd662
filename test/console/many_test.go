package console_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

func restoreAllTwice(t *testing.T, b browser, s *servertest.Server) {
	const namespace = "restore_twice"
	s.CreateFilled(namespace, "a", 100)
	first := drop(s, namespace, "a")
	s.CLI("release", first)
	s.CreateFilled(namespace, "a", 1)
	review := s.URL + "/console/restore?all=true&pick=oldest&namespace=" + namespace

	b.open(review)
	b.sees("#others", "Would fail")
	b.follow("#options [name=replace]")
	b.sees("#replaced", "table restore_twice.a (1 row, 1.0 KiB)")
	b.picture("review-replace")
	b.follow("#ready .primary")
	b.sees("h1", "Restored 1 deletion")
	b.follow("#ready .why a")
	b.sees("#generations", "100 rows")
	b.picture("generations")

	b.open(review + "&replace=on")
	b.sees("#others", "has since been restored to this name")
	assert.Zero(t, b.count("#ready"))
	assert.Equal(t, "100", s.Deletion(drop(s, namespace, "a")).RowsText())
}

func replaceOnlyWhatWasShown(t *testing.T, b browser, s *servertest.Server) {
	s.CLI("release", dropNew(s, "unseen", "a"))
	s.CreateFilled("unseen", "a", 1)
	b.open(s.URL + "/console/restore?all=true&namespace=unseen&replace=on")
	b.sees("#replaced", "1 row")
	s.CLI("release", drop(s, "unseen", "a"))
	s.CreateFilled("unseen", "a", 5000)
	b.follow("#ready .primary")
	b.sees("h1", "restored nothing")
	b.sees("#others", "was not dropped")
	assert.Equal(t, "5,000", s.Deletion(drop(s, "unseen", "a")).RowsText())
}

func retryFromAReport(t *testing.T, b browser, s *servertest.Server) {
	lost := testtable.Path(s.CreateFilled("report", "lost", 5).Of("data files")[0])
	drop(s, "report", "lost")
	dropNew(s, "report", "whole")
	late := dropNew(s, "report", "late")
	s.CLI("release", late)
	require.NoError(t, os.Remove(lost))

	b.open(s.URL + "/console/restore?all=true&namespace=report&replace=on")
	b.sees("#others", "1 of its 2 data files is missing")
	s.CreateTable("report", "late") // which the review did not offer to drop
	b.follow("#ready .primary")
	address := eval[string](b, "location.href")
	b.load(chromedp.Reload())
	b.sees("h1", "Restored 1 deletion")
	b.sees("#others", "Failed")
	b.sees("#rest", "left out 1 deletion")
	b.picture("report")
	b.follow("#retry")
	eval[bool](b, "history.back(), true")
	b.awaitAddress(address)
	b.sees("#others", "Failed")
	b.open(eval[string](b, `document.getElementById("retry").href`)) // chromedp cannot click in a page from the browser's cache
	b.sees("#replaced", "report.late")
	b.follow("#ready .primary")
	assert.Equal(t, ledger.Restored, s.Deletion(late).State)
	b.open(address)
	b.sees("#others", "Restored since")
}

func restoreANamespace(t *testing.T, b browser, s *servertest.Server) {
	a, other := dropNew(s, "namespace", "a"), dropNew(s, "namespace", "b")
	id := s.Drop("/v1/namespaces/namespace")
	b.open(page(s, id))
	b.sees("#inside", "comes back empty")
	b.picture("deleted-namespace")
	b.follow("#standing .primary")
	b.sees("#inside", "came back without")
	b.follow("#inside .button")
	b.sees("h1", "Restore 2 deletions?")

	s.CLI("release", s.Drop("/v1/namespaces/namespace"))
	s.CreateNamespace("namespace")
	b.open(s.URL + "/console/restore?all=true&namespace=namespace")
	b.picture("recreated")
	b.follow("#recreated a")
	b.follow("#ready .primary")
	assert.Equal(t, []ledger.State{ledger.Restored, ledger.Restored}, []ledger.State{s.Deletion(a).State, s.Deletion(other).State})
}

func restoreMoreThanOneRound(t *testing.T, b browser, s *servertest.Server) {
	for i := range 1005 {
		name := fmt.Sprint("n", i)
		s.CreateNamespace("rounds", name)
		s.Drop("/v1/namespaces/rounds%1F" + name)
	}
	b.open(s.URL + "/?namespace=rounds")
	b.sees("#restore-all", "1,005")
	b.follow("#restore-all")
	b.sees("#later", "other 5 deletions")
	b.follow("#ready .primary")
	b.sees("h1", "Restored 1,000 deletions")
	b.follow("#rest a")
	b.follow("#ready .primary")
	assert.Empty(t, s.CLI("list", "-q", "--namespace", "rounds", "--state", "deleted"))
}

func searchAndComeBack(t *testing.T, b browser, s *servertest.Server) {
	s.CreateFilled("search", "Orders_2025", 1204331)
	orders := s.Drop(servertest.TableRoute("search", "Orders_2025") + "?purgeRequested=true")
	dropNew(s, "search", strings.Repeat("w", 255))
	for i := range 105 {
		dropNew(s, "search", fmt.Sprintf("%c%d__dbt_backup", 'a'+i%26, i))
	}
	const onScreen = `document.querySelector(".rows tbody tr").getBoundingClientRect().bottom < innerHeight`

	b.open(s.URL + "/?namespace=Search")
	b.picture("no-match")
	b.follow("#suggestions a")
	require.Equal(t, 3, b.count(rows))
	b.sees(".run", "105 deletions like *__dbt*")
	b.sees(".size", "1,204,331 rows")
	assert.Equal(t, 1, eval[int](b, `document.querySelector(".when time").getClientRects().length`), "a long name leaves the time on one line")
	b.picture("folded")

	b.follow(".run a")
	b.sees("#count", "1–100 of 105")
	b.follow("[rel=next]")
	b.sees("#count", "101–105 of 105")
	b.follow(rows + " a")
	b.follow(".back")
	b.sees("#count", "101–105 of 105")
	b.follow("#restore-all")
	b.follow("#ready a.button")
	b.follow("[rel=prev]")
	b.sees("#count", "1–100 of 105")

	day := s.Deletion(orders).DeletedAt.Format(time.DateOnly)
	b.open(s.URL + "/?namespace=search&exclude=*__dbt_*+w*&since=" + day + "&until=" + day)
	assert.Equal(t, 1, b.count(rows))
	b.do(chromedp.EmulateViewport(phone, 667))
	for _, words := range []string{"2025 ORDERS", orders[:10], "search.ord*25"} {
		b.open(s.URL)
		b.submit("#search", words)
		require.Equal(t, 1, b.count(rows), words)
		assert.True(t, eval[bool](b, onScreen), words)
	}
	b.until(`document.activeElement.id == "count"`)
	b.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Tab))
	assert.True(t, eval[bool](b, `document.activeElement.matches(".what a")`))

	b.open(s.URL + "/console/usage")
	b.sees("#namespaces", "1.1 GiB")
	b.picture("usage")
}
