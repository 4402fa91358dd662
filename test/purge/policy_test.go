package purge_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// G5. The pause keeps a slow machine from reaching the deadlines before the commands.
func TestHoldsExtensionsAndPausesStopTheDeadline(t *testing.T) {
	onEachStorage(t, atOnce, func(s *server) {
		s.program.CLI("pause", "--reason", "an incident")
		s.pausesBecause("an incident")
		ids, at := map[string]string{}, map[string]location{}
		for _, name := range []string{"held", "extended", "restored", "plain"} {
			at[name] = s.write(name, shape{commits: 1}).at()
			ids[name] = s.drop(name)
		}
		s.refuses("an incident", "purge", ids["plain"])
		s.program.Restart()
		s.refuses("needs a reason", "hold", ids["held"])
		s.program.CLI("hold", ids["held"], "--reason", "a lawsuit")
		s.program.CLI("extend", ids["extended"], "--by", "7d")
		s.refuses("only moves later", "extend", ids["extended"], "--until", "2001-01-01")
		s.program.CLI("restore", ids["restored"])

		s.program.CLI("resume")
		s.receipt(ids["plain"])
		assert.Zero(s, s.status().Backlog)
		s.refuses("a lawsuit", "purge", ids["held"], "--files")
		assert.Contains(s, s.program.CLI("purge", ids["held"], "--dry-run"), "under a hold (a lawsuit)")
		assert.Len(s, s.under(at["held"]), 5)
		s.program.CLI("restore", ids["extended"])
		s.readsWhole("extended", 1)
		s.readsWhole("restored", 1)

		s.program.CLI("unhold", ids["held"])
		s.receipt(ids["held"])
		assert.Empty(s, s.under(at["held"]))
	})
}

func TestPurgeFilesAlways(t *testing.T) {
	onEachStorage(t, []string{"--purge-files", "always"}, func(s *server) {
		at, spared := s.write("t", shape{commits: 1}).at(), s.write("spared", shape{commits: 1})
		before := s.under(spared.at())
		id := s.dropOnly("t")
		s.program.CLI("policy", "set", "--name", "t", "--purge-files", "requested")
		s.purge(id)
		assert.Empty(s, s.under(at), "the fate of the files was fixed at the drop")

		assert.Equal(s, totalOf(before), kept(*s.purge(s.drop("spared"), "--files=false").Receipt, "an admin said"))
		s.register("registered", spared.MetadataFile)
		assert.Equal(s, totalOf(before), kept(*s.purge(s.drop("registered")).Receipt, "not adopted"))
		assert.Equal(s, before, s.under(spared.at()))
	})
}

// The rule is the one in docs/policy.md.
func TestTheRecipeForDbt(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.Local(t), "")
	s.program.CLI("policy", "set", "--name", "*__dbt_*", "--names", "yield", "--retention", "1h", "--purge-files", "always", "--renamed-retention", "waive")
	rename := func(from, to string) {
		s.expect(http.StatusNoContent, http.MethodPost, "/v1/tables/rename",
			`{"source": {"namespace": ["db"], "name": "`+from+`"}, "destination": {"namespace": ["db"], "name": "`+to+`"}}`)
	}
	s.create("m")
	for range 3 {
		s.create("m__dbt_tmp")
		rename("m", "m__dbt_backup")
		rename("m__dbt_tmp", "m")
		s.dropOnly("m__dbt_backup")
	}
	backups := get[api.Deletions](s.lake, "/api/v1/deletions").Deletions
	require.Len(s, backups, 3)
	for _, r := range backups {
		assert.Equal(s, ledger.Deleted, r.State)
		assert.Equal(s, time.Hour, r.RetentionExpiresAt.Sub(r.DeletedAt))
		assert.True(s, r.PurgeData)
	}

	model := s.record(s.dropOnly("m"))
	assert.Equal(s, 14*24*time.Hour, model.RetentionExpiresAt.Sub(model.DeletedAt))
	s.expect(http.StatusConflict, http.MethodPost, tables, creation("m", ""))
}
