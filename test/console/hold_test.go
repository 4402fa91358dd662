package console_test

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func TestHoldANamespaceAndEndTheHold(t *testing.T) {
	t.Parallel()
	b, s := newBrowser(t), servertest.Start(t, servertest.Options{Args: []string{"--retention", "0"}})
	s.CreateNamespace("case")
	s.CreateTable("case", "evidence")
	b.open(s.URL)
	b.follow(`a[href="/console/holds"]`)
	b.do(chromedp.Focus(chromedp.CSS("#place [name=reason]")), chromedp.KeyEvent("<b>case 17</b>"))
	assert.Equal(t, http.StatusNotFound, b.submit("#place [name=namespace]", "cas"))
	assert.Equal(t, http.StatusOK, b.submit("#place [name=namespace]", "case"))
	b.sees(".hold", "<b>case 17</b>")
	b.picture("holds")

	id := s.Drop(servertest.TableRoute("case", "evidence"))
	b.open(page(s, id))
	b.sees("#standing", "On hold")
	assert.Zero(t, b.count(`a[href$="/purge"]`))
	b.follow(`#standing a[href="/console/holds"]`)
	b.do(chromedp.Click(chromedp.CSS(".hold summary")))
	assert.Equal(t, http.StatusBadRequest, b.submit(".hold [name=confirm]", "yes"))
	assert.Equal(t, ledger.Deleted, s.Deletion(id).State)
	b.submit(".hold [name=confirm]", "case")
	s.Await(id, ledger.Purged)
}
