package team_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

func TestWriterRestoresWhatTheyDroppedOrOwn(t *testing.T) {
	t.Parallel()
	admin := servertest.StartWithTokens(t, servertest.Options{})
	owner, etl, other := admin.As(admin.NewToken("owner", "writer")), admin.As(admin.NewToken("etl", "writer")), admin.As(admin.NewToken("other", "writer"))
	owner.CreateNamespace("sales")
	owner.CreateTable("sales", "orders")
	assert.Equal(t, 1, other.Try("table", "own", "sales.orders", "other").Status, "a writer cannot take a table from its owner")

	var actors []string
	for _, restorer := range []*servertest.Server{etl, owner, admin} {
		id := etl.Drop(servertest.TableRoute("sales", "orders"))
		other.Expect(http.StatusForbidden, http.MethodPost, "/api/v1/deletions/"+id+"/restore", "")
		restorer.CLI("restore", id)
		for _, e := range servertest.Decode[api.Events](t, other.Expect(http.StatusOK, http.MethodGet, "/api/v1/deletions/"+id+"/events", "").Body).Events {
			actors = append(actors, e.Actor)
		}
	}
	assert.Equal(t, []string{"etl", "etl", "etl", "owner", "etl", "ops"}, actors)
}

func TestWriterCannotShortenARetentionOrShedAHold(t *testing.T) {
	t.Parallel()
	admin := servertest.StartWithTokens(t, servertest.Options{})
	etl := admin.As(admin.NewToken("etl", "writer"))
	admin.CLI("policy", "set", "--namespace", "scratch", "--retention", "0")
	etl.CreateNamespace("sales")
	etl.CreateNamespace("scratch")
	rename := func(s *servertest.Server, name string) {
		s.Expect(http.StatusNoContent, http.MethodPost, "/v1/tables/rename",
			fmt.Sprintf(`{"source": {"namespace": ["sales"], "name": %[1]q}, "destination": {"namespace": ["scratch"], "name": %[1]q}}`, name))
	}
	purge := func(namespace, name string) string {
		return etl.Drop(servertest.TableRoute(namespace, name) + "?purgeRequested=true")
	}
	retained := func(id string) {
		t.Helper()
		r := admin.Deletion(id)
		assert.Greater(t, r.RetentionExpiresAt.Sub(r.DeletedAt), 13*24*time.Hour, r.Name)
	}

	etl.CreateTable("sales", "renamed")
	rename(etl, "renamed")
	retained(purge("scratch", "renamed"))

	etl.CreateTable("sales", "moved")
	etl.CLI("restore", purge("sales", "moved"), "--into", "scratch")
	retained(purge("scratch", "moved"))

	etl.CreateTable("sales", "extended")
	extended := purge("sales", "extended")
	admin.CLI("extend", extended, "--by", "100d")
	etl.CLI("restore", extended)
	assert.Equal(t, admin.Deletion(extended).RetentionExpiresAt, admin.Deletion(purge("sales", "extended")).RetentionExpiresAt)

	// A second table on the same files is no way to them.
	file := servertest.Decode[struct {
		File string `json:"metadata-location"`
	}](t, etl.CreateTable("sales", "copied").Body).File
	etl.Expect(http.StatusOK, http.MethodPost, "/v1/namespaces/scratch/register", fmt.Sprintf(`{"name": "copied", "metadata-location": %q}`, file))
	original := purge("sales", "copied")
	admin.Await(purge("scratch", "copied"), ledger.Purged)
	etl.CLI("restore", original)

	etl.CreateTable("sales", "held")
	held := purge("sales", "held")
	admin.CLI("hold", held, "--reason", "case 17")
	assert.Contains(t, etl.Try("restore", held).Stderr, "under a hold")
	assert.Equal(t, 1, etl.Try("restore", "--by", "etl", "--name", "held", "--yes").Status)
	assert.EqualValues(t, "case 17", admin.Deletion(held).HoldReason)

	etl.CreateTable("sales", "junk")
	rename(admin, "junk") // an admin may
	admin.Await(purge("scratch", "junk"), ledger.Purged)
}
