package conformance_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

func TestADropThatWaitsForTheWriterGetsTheRuleSetMeanwhile(t *testing.T) {
	t.Parallel()
	r := newRig(t, testserver.Database(t, "sqlite"))
	r.CreateTable("db", "t")
	r.raw.run("DELETE FROM index_task") // A drop that has safety copies to make reads again in any case.
	r.CLI("policy", "set", "--namespace", "db", "--retention", "90d")
	longer := r.raw.lines("SELECT policy_rules FROM ledger_state")[0]
	r.CLI("policy", "set", "--namespace", "db", "--retention", "1d")
	r.CreateTable("db", "other") // which has the server cache these rules

	var (
		id       string
		dropping sync.WaitGroup
	)
	require.NoError(t, r.db.Update(t.Context(), func(tx *sqldb.Tx) error {
		tx.Exec("UPDATE ledger_state SET policy_rules = ?, policy_revision = policy_revision + 1", longer)
		dropping.Go(func() { id = r.Drop(route("t")) })
		time.Sleep(200 * time.Millisecond) // for it to read the table
		return nil
	}))
	dropping.Wait()
	d := r.Deletion(id)
	assert.Equal(t, 90*day, d.RetentionExpiresAt.Sub(d.DeletedAt))
}
