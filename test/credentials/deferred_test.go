package credentials_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// delete deletes files as a client does, and is told that they went.
func (l *lake) delete(tb table, files ...storage.Location) {
	l.t.Helper()
	require.Equal(l.t, http.StatusNoContent, l.send(l.Server, tb, call{method: "DELETE", uri: l.uri(files[0])}).Status)
	if len(files) > 1 {
		r := l.send(l.Server, tb, l.deleting(files[1:]...))
		require.Equal(l.t, len(files)-1, strings.Count(r.Body, "<Deleted>"), r.Body)
	}
}

// passDeadline returns once the deletes made so far in another table, or in this one, have been due.
func (l *lake) passDeadline(tb table) {
	l.t.Helper()
	stray := l.files.Put(l.t, tb.file("data/stray"), "rows")
	l.delete(tb, stray)
	l.awaitGone(stray)
}

func (l *lake) filesOf(tb table) []storage.Location {
	return slices.Sorted(maps.Keys(l.files.Sizes(l.t, tb.Metadata.Location)))
}

func (l *lake) awaitVacuums() {
	l.await("the vacuums should end", func() bool {
		r := l.Expect(http.StatusOK, http.MethodGet, "/api/v1/deletions?state=PURGING", "")
		return len(servertest.Decode[struct{ Deletions []ledger.Record }](l.t, r.Body).Deletions) == 0
	})
}

func TestDeleteTakesEffectAtTheDeadline(t *testing.T) {
	t.Parallel()
	engines := []string{"sqlite", "postgres"}
	if testserver.Full() {
		engines = testserver.Engines
	}
	for _, engine := range engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			deletesTakeEffect(t, testserver.Database(t, engine))
		})
	}
}

func deletesTakeEffect(t *testing.T, db string) {
	l := start(t, testserver.Bucket(t), db, "--s3-access", "sign", "--retention", "1s")
	l.assertProtected("deferred deletes")
	l.CLI("policy", "set", "--namespace", "marketing", "--retention", "1h")
	payroll, leads := l.create(l.finance, "finance", "payroll"), l.create(l.marketing, "marketing", "leads")
	undeleted, expired, current := l.overwrite(payroll, 1), l.overwrite(payroll, 2), l.overwrite(payroll, 3)
	early := l.files.Put(t, leads.file("data/early"), "rows")
	rewritten := l.files.Put(t, payroll.file("data/rewritten"), "rows")
	aborted := l.create(l.finance, "finance", "aborted", `"stage-create": true`)
	abandoned := l.files.Put(t, aborted.file("data/abandoned"), "rows")

	l.CLI("pause")
	l.delete(leads, early)
	l.delete(aborted, abandoned)
	l.delete(payroll, slices.Concat(expired, current, []storage.Location{l.load(l.finance, payroll).MetadataFile, rewritten})...)
	l.send(l.finance, payroll, call{method: "PUT", uri: l.uri(rewritten), body: "new rows"})
	l.Restart()
	l.CLI("resume")
	l.awaitGone(append(expired, abandoned)...)
	l.passDeadline(payroll)
	l.awaitVacuums()
	assert.Equal(t, 3, l.present(current...), "the table names them")
	assert.Equal(t, 3, l.present(undeleted...), "no client deleted them")
	assert.Equal(t, 3, l.present(l.load(l.finance, payroll).MetadataFile, rewritten, early))

	l.CLI("vacuum", "finance.payroll")
	l.awaitGone(undeleted...)
	l.CLI("vacuum", "marketing.leads", "--now")
	l.awaitGone(early)

	// Spark's PURGE, undone, and then a drop that keeps the files.
	l.overwrite(leads, 1)
	files := l.filesOf(leads)
	dropped := l.Drop(leads.route)
	l.delete(leads, files...)
	l.CLI("restore", dropped)
	dropped = l.Drop(leads.route)
	l.CLI("purge", "--wait", dropped)
	assert.Equal(t, files, l.filesOf(leads))

	// And not undone. Only what the client deleted goes.
	clicks := l.create(l.marketing, "marketing", "clicks")
	before := l.overwrite(clicks, 1)
	l.overwrite(clicks, 2)
	files = slices.DeleteFunc(l.filesOf(clicks), func(f storage.Location) bool { return slices.Contains(before, f) })
	left := l.files.Put(t, clicks.file("notes"), "text")
	l.delete(clicks, before...)
	dropped = l.Drop(clicks.route)
	l.delete(clicks, files...)
	assert.Len(t, l.filesOf(clicks), len(files)+4)
	l.CLI("purge", "--wait", dropped)
	assert.Equal(t, []storage.Location{left}, l.filesOf(clicks))
	receipt := l.Deletion(dropped).Receipt
	removed, _ := receipt.TotalRemoved(ledger.FileUnit)
	kept, _ := receipt.TotalKept(ledger.FileUnit)
	assert.Equal(t, []int64{int64(len(files) + 3), 1}, []int64{removed, kept})
}

func TestDeferredDeleteYields(t *testing.T) {
	t.Parallel()
	l := start(t, testserver.Bucket(t), "", "--s3-access", "sign", "--retention", "1s")
	payroll, leads := l.create(l.finance, "finance", "payroll"), l.create(l.marketing, "marketing", "leads")
	held := l.files.Put(t, leads.file("data/held"), "rows")
	l.CLI("hold", "--namespace", "marketing", "--reason", "audit")
	l.delete(leads, held)
	staged := l.create(l.marketing, "marketing", "staged", `"stage-create": true`)
	uncommitted := l.files.Put(t, staged.file("data/held"), "rows")
	l.delete(staged, uncommitted)
	l.passDeadline(payroll)
	l.passDeadline(payroll)
	assert.Equal(t, 2, l.present(held, uncommitted), "under a hold")
	l.CLI("unhold", "--namespace", "marketing")

	// The expiry's window is long, and the delete's short.
	l.CLI("policy", "set", "--namespace", "finance", "--retention", "1h")
	first := l.overwrite(payroll, 1)
	l.overwrite(payroll, 2)
	expiry := servertest.Decode[struct {
		Changes []struct {
			ID string `json:"change_id"`
		}
	}](t, l.Expect(http.StatusOK, http.MethodGet, "/api/v1/changes?namespace=finance&name=payroll", "").Body).Changes[0].ID
	l.CLI("policy", "set", "--namespace", "finance", "--retention", "1s")
	l.delete(payroll, first...)
	l.passDeadline(payroll)
	l.awaitVacuums()
	assert.Equal(t, 3, l.present(first...), "a rewind can reach them")
	l.CLI("rewind", "finance.payroll", "--before", expiry, "--yes")
	l.delete(payroll, first...)
	l.passDeadline(payroll)
	l.awaitVacuums()
	assert.Equal(t, 3, l.present(first...), "a rewind has brought them back")

	// Another table names a file that nothing of this one does.
	borrowed := l.files.Put(t, payroll.file("data/borrowed"), "shared")
	other := l.files.Table(t, testtable.Spec{Location: l.files.Root().Join("other"), Commits: 1, Borrowed: []storage.Location{borrowed}})
	l.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/finance/register", fmt.Sprintf(`{"name": "other", "metadata-location": %q}`, other.MetadataFile))
	l.delete(payroll, borrowed)
	l.passDeadline(payroll)
	l.awaitVacuums()
	assert.Equal(t, 1, l.present(borrowed))

	l.awaitGone(held, uncommitted)
}

// An orphan cleanup of one table takes all that it does not know, and Spark's PURGE all that it does.
func TestDeletesSpareOtherTables(t *testing.T) {
	t.Parallel()
	l := start(t, testserver.Bucket(t), "", "--s3-access", "sign", "--retention", "1s")
	outer := l.create(l.finance, "finance", "outer")
	inner := l.create(l.finance, "finance", "inner", fmt.Sprintf(`"location": %q`, outer.file("inner")))
	l.overwrite(inner, 1)
	l.files.Put(t, inner.file("data/uncommitted"), "rows")
	files := l.filesOf(inner)
	l.delete(outer, files...)
	l.passDeadline(outer)
	l.awaitVacuums()
	assert.Equal(t, files, l.filesOf(inner))

	l.CLI("policy", "set", "--namespace", "marketing", "--retention", "1h")
	leads := l.create(l.marketing, "marketing", "leads")
	data := l.overwrite(leads, 1)[:1]
	other := l.files.Table(t, testtable.Spec{Location: l.files.Root().Join("other"), Commits: 1, Borrowed: data})
	l.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/marketing/register", fmt.Sprintf(`{"name": "other", "metadata-location": %q}`, other.MetadataFile))
	dropped := l.Drop(leads.route)
	files = l.filesOf(leads)
	l.delete(leads, files...)
	plan := servertest.Decode[ledger.Receipt](t, l.Expect(http.StatusOK, http.MethodGet, "/api/v1/deletions/"+dropped+"/plan", "").Body)
	assert.Equal(t, files, l.filesOf(leads))
	l.CLI("purge", "--wait", dropped)
	assert.Equal(t, data, l.filesOf(leads))
	receipt := l.Deletion(dropped).Receipt
	assert.Equal(t, plan.Removed, receipt.Removed)
	require.Len(t, receipt.Kept, 1)
	assert.Contains(t, receipt.Kept[0].Reason, "marketing.other")

	// An admin's word keeps them all.
	clicks := l.create(l.marketing, "marketing", "clicks")
	files, dropped = l.filesOf(clicks), l.Drop(clicks.route)
	l.delete(clicks, files...)
	l.CLI("purge", "--wait", "--files=false", dropped)
	assert.Equal(t, files, l.filesOf(clicks))
}

func TestDeletesOfAStagedCreatePassToItsTable(t *testing.T) {
	t.Parallel()
	l := start(t, testserver.Bucket(t), "", "--s3-access", "sign")
	staged := l.create(l.finance, "finance", "staged", `"stage-create": true`)
	failedTask := l.files.Put(t, staged.file("data/failed"), "rows")
	l.delete(staged, failedTask)
	l.finance.Expect(http.StatusOK, http.MethodPost, staged.route, fmt.Sprintf(`{"requirements": [{"type": "assert-create"}], "updates": [
		{"action": "assign-uuid", "uuid": %q}, {"action": "set-location", "location": %q},
		{"action": "add-schema", "schema": {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": true}]}},
		{"action": "set-current-schema", "schema-id": -1},
		{"action": "add-spec", "spec": {"fields": []}}, {"action": "set-default-spec", "spec-id": -1},
		{"action": "add-sort-order", "sort-order": {"order-id": 0, "fields": []}}, {"action": "set-default-sort-order", "sort-order-id": -1}]}`,
		staged.Metadata.UUID, staged.Metadata.Location))
	l.CLI("vacuum", "finance.staged")
	l.awaitVacuums()
	assert.Equal(t, 1, l.present(failedTask), "its deadline has not come")
	l.CLI("vacuum", "finance.staged", "--now")
	l.awaitGone(failedTask)
}

func TestWriteThroughAnotherTableCancelsADelete(t *testing.T) {
	t.Parallel()
	l := start(t, testserver.Bucket(t), "", "--s3-access", "sign")
	shared := l.files.Root().Join("shared")
	property := fmt.Sprintf(`"properties": {"write.data.path": %q}`, shared)
	first, second := l.create(l.finance, "finance", "first", property), l.create(l.finance, "finance", "second", property)
	rewritten, stray := l.files.Put(t, shared.Join("part-0"), "rows"), l.files.Put(t, first.file("data/stray"), "rows")
	l.delete(first, rewritten, stray)
	require.Equal(t, http.StatusOK, l.send(l.finance, second, call{method: "PUT", uri: l.uri(rewritten), body: "new rows"}).Status)
	l.CLI("vacuum", "finance.first", "--now")
	l.awaitVacuums()
	assert.Equal(t, []int{1, 0}, []int{l.present(rewritten), l.present(stray)})
}

func TestDroppedTableIsNotWritten(t *testing.T) {
	t.Parallel()
	l := start(t, testserver.Bucket(t), "", "--s3-access", "sign")
	payroll := l.create(l.finance, "finance", "payroll")
	l.CLI("hold", l.Drop(payroll.route), "--reason", "audit")
	r := l.askToSign(l.finance, payroll, call{method: "PUT", uri: l.uri(payroll.MetadataFile)})
	assert.Equal(t, http.StatusForbidden, r.Status)
	assert.Contains(t, r.Body, "has been dropped")
	assert.Equal(t, http.StatusOK, l.send(l.finance, payroll, call{method: "GET", uri: l.uri(payroll.MetadataFile)}).Status)
}
