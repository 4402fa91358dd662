package console_test

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// writer returns a func that commits snapshots to a table. They name no manifest, as format 1 allows.
func writer(s *servertest.Server, route string) func(operation string, rows int) {
	id := 0
	return func(operation string, rows int) {
		parent := ""
		if id++; id > 1 {
			parent = fmt.Sprintf(`"parent-snapshot-id": %d, `, id-1)
		}
		s.Expect(http.StatusOK, http.MethodPost, route, fmt.Sprintf(`{"updates": [{"action": "add-snapshot", "snapshot": {"snapshot-id": %d, %s"timestamp-ms": %d,
			"manifests": [], "summary": {"operation": %q, "total-records": "%d"}}}, {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": %[1]d}]}`,
			id, parent, time.Now().UnixMilli(), operation, rows))
	}
}

func TestBrowseToATableAndRewindIt(t *testing.T) {
	t.Parallel()
	b, s := newBrowser(t), servertest.StartWithTokens(t, servertest.Options{})
	etl, route := s.As(s.NewToken("etl", "writer")), servertest.TableRoute("sales", "orders")
	etl.CreateNamespace("sales", "eu")
	etl.CreateTable("sales", `<img src=x> & "refunds"`)
	etl.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/sales/tables", `{"name": "orders", "properties": {"format-version": "1"}, "schema": {"type": "struct",
		"fields": [{"id": 1, "name": "id", "type": "long", "required": true}, {"id": 2, "name": "email", "type": "string", "required": false}]}}`)
	write := writer(etl, route)
	for _, rows := range []int{610_020, 790_450, 985_112} {
		write("append", rows)
	}
	write("delete", 901_300)
	write("append", 1_204_331)
	write("overwrite", 0)
	etl.Expect(http.StatusOK, http.MethodPost, route, `{"updates": [{"action": "add-schema", "schema": {"type": "struct",
		"fields": [{"id": 1, "name": "id", "type": "long", "required": true}]}}, {"action": "set-current-schema", "schema-id": -1}]}`)
	write("append", 48_200)

	b.open(s.URL)
	b.submit(tokenField, s.Token)
	b.follow(`.sections a[href="/console/catalog"]`)
	b.picture("catalog")
	b.follow("#Namespaces a")
	b.sees("#Tables", `<img src=x> & "refunds"`)
	b.picture("namespace")
	b.follow(`#Tables a[href*="name=orders"]`)
	b.sees(".changes .emptied", "overwrite: 1,204,331 → 0 rows")
	assert.Equal(t, []int{9, 1, 1}, []int{b.count("#rows a"), b.count("#rows .bad"), b.count("#rows .warn")})
	b.picture("table")

	require.Equal(t, http.StatusOK, b.follow(".changes .emptied + li .button"))
	b.sees(".plan", "48,200 → 1,204,331")
	b.sees(".plan .badge.good", "email string")
	b.sees(".plan .timeline", "by etl")
	b.picture("rewind")
	write("append", 50_000)
	assert.Equal(t, http.StatusPreconditionFailed, b.follow("#agree .primary"))
	b.sees(".notice.bad", "has changed since you saw it")
	b.sees(".plan", "50,000 → 1,204,331")
	assert.Equal(t, http.StatusOK, b.follow("#agree .primary"))
	b.sees("#rows figcaption", "1,204,331")
	b.sees(".changes li:first-child", "by ops")

	assert.Equal(t, http.StatusGone, b.submit("#to-a-time [name=to]", "3d"))
	b.sees(".notice.bad", "the earliest time that works")
	b.follow(".back")
	b.follow(".changes li:nth-child(2) .button")
	b.submit("#as [name=as]", "orders_broken")
	b.follow("#agree .primary")
	b.sees("h1", "sales.orders_broken")
	b.sees("#rows figcaption", "50,000")

	b.do(chromedp.EmulateViewport(390, 800))
	b.open(s.URL + "/console/catalog?namespace=sales&name=orders")
	assert.True(t, eval[bool](b, "document.documentElement.scrollWidth <= innerWidth"))
	b.picture("table-narrow")
	reader := s.As(s.NewToken("analyst", "reader")).Expect(http.StatusOK, http.MethodGet, "/console/catalog?namespace=sales&name=orders", "").Body
	assert.Contains(t, reader, "dropped column email")
	assert.NotContains(t, reader, "Rewind")
	s.Expect(http.StatusNotFound, http.MethodGet, "/console/catalog?namespace=sales&name=nothing", "")
}

func TestTimelineOffersTheRewindsThatACutInRetentionLeaves(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{})
	s.CreateNamespace("sales")
	s.CreateTable("sales", "orders")
	commit := func(key string) {
		s.Expect(http.StatusOK, http.MethodPost, servertest.TableRoute("sales", "orders"), `{"updates": [{"action": "set-properties", "updates": {"`+key+`": "set"}}]}`)
	}
	commit("before the cut")
	s.CLI("policy", "set", "--namespace", "sales", "--retention", "0")
	commit("after the cut")

	// The first commit's window carries a rewind past the second, which by itself cannot be undone.
	page := s.Expect(http.StatusOK, http.MethodGet, "/console/catalog?namespace=sales&name=orders", "").Body
	offered := regexp.MustCompile(`href="(/console/rewind\?[^"]*to=[^"]*)"`).FindAllStringSubmatch(page, -1)
	require.Len(t, offered, 1)
	s.Expect(http.StatusOK, http.MethodGet, html.UnescapeString(offered[0][1]), "")
}
