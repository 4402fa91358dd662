package recovery_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/server/bulkrestore"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// TestABulkRestoreDropsAndClaimsOnlyWhatItSays gives each case a namespace of its name.
func TestABulkRestoreDropsAndClaimsOnlyWhatItSays(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Options{Args: []string{"--names", "yield", "--safety-copies", "off"}})
	for namespace, run := range map[string]func(*testing.T, *servertest.Server){
		"unseen": anotherTableTakesTheName, "raced": somebodyRestoresItElsewhere, "forced": forceSaysWhatIsMissing,
		"held": aHeldGenerationStillCompetes, "moved": aSecondRunInARenamedNamespace, "again": everyFilterKnowsOfEarlierRestores,
		"gone": theRestoredTableIsGoneAgain, "into": aRestoreElsewhereIsNoRival, "twins": twoStepsWantOneName,
		"parent": aReplacedNamespaceTakesItsTablesAlong, "undo": idsSayThatTheyUndoARestore,
	} {
		t.Run(namespace, func(t *testing.T) {
			s.For(t).CreateNamespace(namespace)
			run(t, s.For(t))
		})
	}
}

// generation creates and drops the table a.
func generation(s *servertest.Server, namespace string, rows int) string {
	s.CreateFilled(namespace, "a", rows)
	return drop(s, namespace, "a")
}

// liveRows returns the rows of the table a, which it drops to find out.
func liveRows(s *servertest.Server, namespace string) string {
	return s.Deletion(drop(s, namespace, "a")).RowsText()
}

// agreeAfter runs a restore, and says yes to its question once something else has happened.
func agreeAfter(t *testing.T, s *servertest.Server, meanwhile func(), args ...string) (report string, failed bool) {
	cmd := servertest.Command(t, []string{"REPRIEVE_SERVER=" + s.URL}, append([]string{"restore"}, args...)...)
	var out strings.Builder
	cmd.Stdout = &out
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	side, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	question, err := bufio.NewReader(side).ReadString('[')
	require.NoError(t, err, question)
	meanwhile()
	_, err = io.WriteString(in, "y\n")
	require.NoError(t, err)
	failed = cmd.Wait() != nil
	return out.String(), failed
}

func anotherTableTakesTheName(t *testing.T, s *servertest.Server) {
	generation(s, "unseen", 100)
	s.CreateFilled("unseen", "a", 1)
	report, failed := agreeAfter(t, s, func() {
		drop(s, "unseen", "a")
		s.CreateFilled("unseen", "a", 5000)
	}, "--namespace", "unseen", "--replace")
	assert.True(t, failed)
	assert.Contains(t, report, "another table has taken the name unseen.a since the plan was made")
	assert.Equal(t, "5,000", liveRows(s, "unseen"))
}

func somebodyRestoresItElsewhere(t *testing.T, s *servertest.Server) {
	id := generation(s, "raced", 100)
	s.CreateFilled("raced", "a", 1)
	report, failed := agreeAfter(t, s, func() { s.CLI("restore", id, "--as", "b") }, "--namespace", "raced", "--replace")
	assert.True(t, failed)
	assert.Regexp(t, `(?s)restored it first, as raced.b and not as raced.a.*Restored 0`, report)
}

func forceSaysWhatIsMissing(t *testing.T, s *servertest.Server) {
	lost := s.CreateFilled("forced", "a", 100).Of("data files")[0]
	drop(s, "forced", "a")
	s.CreateFilled("forced", "a", 1)
	require.NoError(t, os.Remove(testtable.Path(lost)))
	assert.Contains(t, s.CLI("restore", "--namespace", "forced", "--replace", "--force", "--yes"), "data is missing")
}

func aHeldGenerationStillCompetes(t *testing.T, s *servertest.Server) {
	s.CLI("hold", generation(s, "held", 100), "--reason", "the good one")
	generation(s, "held", 2)
	s.CreateFilled("held", "a", 1)
	assert.Contains(t, s.Try("restore", "--namespace", "held", "--replace", "--dry-run").Stdout, "generation 2 of 2 of this name: choose one")
	assert.Equal(t, 1, s.Try("restore", "--namespace", "held", "--pick", "oldest", "--replace", "--yes").Status)
	assert.Equal(t, "1", liveRows(s, "held"))
}

func aSecondRunInARenamedNamespace(t *testing.T, s *servertest.Server) {
	generation(s, "moved", 100)
	generation(s, "moved", 1)
	s.CLI("restore", s.Drop("/v1/namespaces/moved"), "--as", "moved_old")
	for range 2 {
		s.CLI("restore", "--namespace", "moved", "--type", "table", "--pick", "oldest", "--replace", "--yes")
	}
	assert.Equal(t, "100", liveRows(s, "moved_old"))
}

// The console asks only for what is still deleted.
func everyFilterKnowsOfEarlierRestores(t *testing.T, s *servertest.Server) {
	first := generation(s, "again", 100)
	s.CreateFilled("again", "a", 1)
	s.CLI("restore", first, "--replace")
	drop(s, "again", "a") // the job runs again
	plan := s.Expect(http.StatusOK, http.MethodPost, "/api/v1/restore-plan", `{"filter": {"namespace": ["again"], "state": ["DELETED"]}, "pick": "oldest"}`)
	var planned []string
	for _, step := range servertest.Decode[api.RestorePlan](t, plan.Body).Steps {
		if step.Outcome == bulkrestore.Planned {
			planned = append(planned, step.Deletion.RowsText())
		}
	}
	assert.Equal(t, []string{"100"}, planned)
}

func theRestoredTableIsGoneAgain(t *testing.T, s *servertest.Server) {
	generation(s, "gone", 100)
	s.CLI("restore", generation(s, "gone", 1))
	last := drop(s, "gone", "a")
	s.Expect(http.StatusAccepted, http.MethodPost, "/api/v1/deletions/"+last+"/purge", "")
	s.Await(last, ledger.Purged)
	result := s.Try("restore", "--namespace", "gone", "--yes")
	assert.Equal(t, 1, result.Status, "there is no table, so all is not well")
	assert.Contains(t, result.Stdout, "restore it by its id")
}

func aRestoreElsewhereIsNoRival(t *testing.T, s *servertest.Server) {
	s.CreateNamespace("archive")
	generation(s, "into", 100)
	s.CLI("restore", generation(s, "into", 1))
	assert.Contains(t, s.CLI("restore", "--namespace", "into", "--into", "archive", "--yes"), "Restored 1")
	assert.Equal(t, "100", liveRows(s, "archive"))
}

func twoStepsWantOneName(t *testing.T, s *servertest.Server) {
	first := generation(s, "twins", 100)
	s.CLI("restore", s.Drop("/v1/namespaces/twins"), "--as", "twins_old")
	second := generation(s, "twins_old", 2)
	s.CreateFilled("twins_old", "a", 1)
	result := s.Try("restore", first, second, "--replace", "--yes")
	assert.Regexp(t, `(?s)this plan gives the name twins_old.a to deletion `+first+`.*Restored 1`, result.Stdout)
	assert.Equal(t, "100", liveRows(s, "twins_old"))
}

func aReplacedNamespaceTakesItsTablesAlong(t *testing.T, s *servertest.Server) {
	generation(s, "parent", 100)
	s.Drop("/v1/namespaces/parent")
	s.CreateNamespace("parent")
	dropNew(s, "parent", "b")
	result := s.Try("restore", "--namespace", "parent", "--replace", "--dry-run")
	assert.Regexp(t, `parent.b .*would fail +this plan drops its namespace`, result.Stdout)
	assert.Contains(t, s.CLI("restore", "--namespace", "parent", "--into", "parent", "--yes"), "Restored 2")
}

func idsSayThatTheyUndoARestore(t *testing.T, s *servertest.Server) {
	first := generation(s, "undo", 100)
	s.CreateFilled("undo", "a", 1)
	s.CLI("restore", first, "--replace")
	assert.Contains(t, s.CLI("restore", string(s.Deletion(first).Restoration.Replaced), "--replace", "--dry-run"), "that undoes the restore of deletion "+first)
}
