package purge_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// touch commits a table property, and returns the new metadata file.
func (l *lake) touch(name, key, value string) location {
	l.Helper()
	l.post(tables+"/"+name, fmt.Sprintf(`{"requirements": [], "updates": [{"action": "set-properties", "updates": {%q: %q}}]}`, key, value))
	return l.load(name).MetadataFile
}

func outcomes(r catalog.Reconciliation) map[string]string {
	all := map[string]string{}
	for _, d := range r.Differences {
		all[d.Dotted()] = d.Outcome
	}
	return all
}

func TestReconcileTakesWhatABackupHasLost(t *testing.T) {
	withEmbeddedDatabase(t, func(s *server) {
		for _, name := range []string{"behind", "trimmed", "same", "kept", "again"} {
			s.create(name)
		}
		s.purge(s.dropOnly("kept"))
		s.touch("trimmed", "write.metadata.previous-versions-max", "1")
		s.touch("trimmed", "write.metadata.delete-after-commit.enabled", "true")
		backup := s.clone()

		for i := range 4 {
			s.touch("behind", "n", fmt.Sprint(i))
			s.touch("trimmed", "n", fmt.Sprint(i))
		}
		s.write("missing", shape{commits: 2})
		s.program.CreateNamespace("later")
		s.program.CreateTable("later", "t")
		s.program.CLI("release", s.dropOnly("again"))
		second := s.create("again").at().Base()
		latest := map[string]location{"behind": s.load("behind").MetadataFile, "trimmed": s.load("trimmed").MetadataFile}
		s.crashAndUse(backup)

		damaged := s.program.Try("check", "--storage")
		require.Equal(s, 1, damaged.Status, damaged)
		assert.Contains(s, damaged.Stdout, "db.behind: storage has a newer metadata file")
		assert.Contains(s, damaged.Stdout, "a table that the database does not")
		want := map[string]string{"db.behind": "planned", "db.trimmed": "planned", "db.missing": "planned", "later.t": "planned", "db.again_" + second[len("again-"):][:8]: "planned"}
		assert.Equal(s, want, outcomes(cli[catalog.Reconciliation](s, "reconcile", "--dry-run")))
		s.refuses("add --yes", "reconcile")
		s.expect(http.StatusNotFound, http.MethodGet, tables+"/missing", "")

		assert.Contains(s, s.program.CLI("reconcile", "--yes"), "Took 5.")
		changes := map[string]int{"behind": 2, "trimmed": 4} // in the history: those that the backup has, and this one
		for name, file := range latest {
			assert.Equal(s, file, s.load(name).MetadataFile, name)
			assert.Len(s, get[struct{ Changes []struct{} }](s.lake, "/api/v1/changes?namespace=db&name="+name).Changes, changes[name], name)
			s.touch(name, "n", "on top")
		}
		s.readsWhole("missing", 2)
		assert.Contains(s, s.program.CLI("check", "--storage"), "No damage")

		s.files.Lose(s, matching(s.under(s.load("missing").at()), ".parquet")[0])
		assert.Contains(s, s.program.Try("check", "--storage").Stdout, "db.missing: 1 of its 2 data files is missing")
	})
}

func TestReconcileDoesNotGuess(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.Local(t), "")
	for _, name := range []string{"twins", "forked", "restored", "unseen"} {
		s.create(name)
	}
	id := s.drop("restored")
	backup := s.clone()
	s.program.CLI("restore", id)
	s.touch("restored", "n", "1")
	s.touch("unseen", "n", "1")
	s.touch("forked", "n", "1")
	s.touch("forked", "n", "2")
	committed := s.touch("twins", "n", "1")
	content := s.under(committed.Dir())[committed]
	failed := s.files.Put(s, committed.Dir().Join("00001-failed.metadata.json"), strings.Replace(content, `"n"`, `"m"`, 1))
	s.crashAndUse(backup)
	fork, before := s.touch("forked", "n", "on the old version"), s.load("twins").MetadataFile

	only := servertest.JSON(catalog.ReconcileRequest{Only: []location{committed, failed}})
	done := servertest.Decode[catalog.Reconciliation](s, s.post("/api/v1/reconcile", only))
	assert.Equal(s, map[string]string{"db.twins": "skipped", "db.forked": "skipped", "db.restored": "skipped", "db.unseen": "skipped"}, outcomes(done))
	assert.Equal(s, fork, s.load("forked").MetadataFile)
	assert.Equal(s, before, s.load("twins").MetadataFile)

	s.files.Lose(s, failed)
	s.program.CLI("restore", id)
	s.refuses("skipped or failed: 1", "reconcile", "--yes")
	assert.Equal(s, committed, s.load("twins").MetadataFile)
}

// The file of a change that is slow to reach the database looks like that of a lost one.
func TestASlowChangeSparesTheFileThatReconcileTook(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*replica) (path, body string){
		"commit": func(r *replica) (string, string) {
			r.create("t")
			return tables + "/t", `{"requirements": [{"type": "assert-current-schema-id", "current-schema-id": 0}], "updates": [
				{"action": "add-schema", "schema": {"type": "struct", "fields": [{"id": 9, "name": "n", "type": "int", "required": false}]}},
				{"action": "set-current-schema", "schema-id": -1}]}`
		},
		"create": func(*replica) (string, string) { return tables, creation("t", "") },
		"rewind": func(r *replica) (string, string) {
			require.NoError(r, r.catalog.History().Begin(r.Context()))
			r.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"retention": "14d"}`)
			r.create("t")
			r.touch("t", "n", "1")
			last := get[api.Changes](r.lake, "/api/v1/changes").Changes[0].ID
			return "/api/v1/rewind", `{"namespace": ["db"], "name": "t", "before": "` + last + `"}`
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReplica(t, testtable.Local(t), "sqlite")
			path, body := change(r)
			other := r.another()
			var taken location
			r.intercept(func(op string, l location, do func() error) error {
				err := do()
				if op == "create" && taken == "" && strings.HasSuffix(string(l), ".metadata.json") {
					taken = l
					assert.Contains(t, other.send(http.MethodPost, "/api/v1/reconcile", "{}").Body, `"taken"`)
				}
				return err
			})
			answer := r.send(http.MethodPost, path, body)
			assert.Equal(t, http.StatusGatewayTimeout, answer.Status, "a client that is told of a failure deletes its files: %s", answer.Body)
			assert.Equal(t, taken, r.another().load("t").MetadataFile)
		})
	}
}

func TestReconcileTakesNoFileThatASlowChangeRemoves(t *testing.T) {
	t.Parallel()
	r := newReplica(t, testtable.Local(t), "sqlite")
	before, other := r.create("t").MetadataFile, r.another()
	r.create("dropped")
	touching := func(name string) string {
		return `{"identifier": {"namespace": ["db"], "name": "` + name + `"}, "requirements": [], "updates": [{"action": "set-properties", "updates": {"n": "1"}}]}`
	}
	// The transaction fails for the sake of its other table, and reconcile comes as it clears up.
	var done servertest.Response
	r.intercept(func(op string, l location, do func() error) error {
		switch {
		case op == "create" && l.Dir() == before.Dir():
			err := do()
			other.send(http.MethodPost, "/api/v1/reconcile", `{"only": []}`) // which takes as long as one waits for a change
			return err
		case op == "create":
			other.send(http.MethodDelete, tables+"/dropped", "")
		case op == "remove files from" && done.Status == 0:
			done = other.send(http.MethodPost, "/api/v1/reconcile", "{}")
		}
		return do()
	})
	r.expect(http.StatusNotFound, http.MethodPost, "/v1/transactions/commit", `{"table-changes": [`+touching("t")+", "+touching("dropped")+"]}")
	assert.Equal(t, catalog.Failed, outcomes(servertest.Decode[catalog.Reconciliation](t, done.Body))["db.t"])
	assert.Equal(t, before, r.another().load("t").MetadataFile)
	assert.Len(t, r.under(before.Dir()), 1)
}
