package deletion_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExampleIsAModuleOfItsOwn(t *testing.T) {
	t.Parallel()
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = "../examples/notes"
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	assert.Contains(t, run("run", "."), `DELETED   notes: 0  tags: 0  attachment: true
RESTORED  notes: 1  tags: 2  attachment: true
PURGED    notes: 0  tags: 0  attachment: false
rows removed: map[note:1 note_tag:2]
too late to restore: true
DELETED by editor
PURGE_STARTED by editor
PURGED by reprieve
`)
	linked := run("list", "-deps", ".")
	assert.Contains(t, linked, "reprieve/deletion")
	assert.NotRegexp(t, `iceberg|cassandra|james|aws|pgx|mysql`, linked)
}
