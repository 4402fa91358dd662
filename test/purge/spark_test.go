package purge_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// startSpark returns a function that runs a statement, and returns its error.
func startSpark(s *server) func(statement string) string {
	script, err := filepath.Abs("testdata/spark.py")
	require.NoError(s, err)
	cmd := exec.Command(testserver.Python(s), script, s.uri, testserver.SparkJar(s))
	cmd.Dir = s.TempDir()
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(cmd.Path)+string(os.PathListSeparator)+os.Getenv("PATH"))
	statements, err := cmd.StdinPipe()
	require.NoError(s, err)
	out, err := cmd.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	s.Cleanup(func() {
		assert.NoError(s, statements.Close())
		assert.NoError(s, cmd.Wait())
	})
	answers := json.NewDecoder(out)
	return func(statement string) (failure string) {
		fmt.Fprintln(statements, statement)
		require.NoError(s, answers.Decode(&failure))
		return failure
	}
}

// Spark's start is slow, so it runs once.
func TestSpark(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.Local(t), "")
	try := startSpark(s)
	run := func(statements ...string) {
		for _, statement := range statements {
			require.Empty(s, try(statement), statement)
		}
	}
	dropped := func(name string) string {
		return string(get[api.Deletions](s.lake, "/api/v1/deletions?name="+name).Deletions[0].ID)
	}
	s.neighbour("neighbour", "")

	// With rest-catalog-purge the files wait for the purge, which finds each by its name.
	for format, statements := range map[int][]string{
		1: {"INSERT OVERWRITE careful.db.v1 VALUES (5, 'a')"},
		3: {
			"DELETE FROM careful.db.v3 WHERE id = 1",
			"CALL careful.system.compute_table_stats('db.v3')",
			"CALL careful.system.compute_partition_stats('db.v3')",
		},
	} {
		name := fmt.Sprint("v", format)
		at := s.files.Root().Join(name)
		run(fmt.Sprintf("CREATE TABLE careful.db.%s (id BIGINT, day STRING) USING iceberg PARTITIONED BY (day) LOCATION '%s' "+
			"TBLPROPERTIES ('format-version' = '%d', 'write.delete.mode' = 'merge-on-read')", name, at, format),
			"INSERT INTO careful.db."+name+" VALUES (1, 'a/é %'), (2, 'a/é %'), (3, NULL)")
		run(statements...)
		before := s.under(at)
		run("DROP TABLE careful.db." + name + " PURGE")
		require.Equal(s, before, s.under(at))

		receipt := *s.purge(dropped(name)).Receipt
		assert.Empty(s, s.under(at), name)
		assert.Equal(s, totalOf(before), removed(receipt))
		if format == 3 {
			assert.Subset(s, sorts(receipt), map[string]int64{"delete files": 1, "statistics files": 2})
		}
	}

	// Without it Spark removes them itself, unless it is told that it may not.
	s.write("t", shape{commits: 1})
	s.program.CLI("policy", "set", "--client-gc", "deny")
	assert.Contains(s, try("DROP TABLE plain.db.t PURGE"), "GC is disabled")
	s.readsWhole("t", 1)

	s.program.CLI("policy", "remove")
	run("DROP TABLE plain.db.t PURGE")
	assert.Contains(s, s.program.CLI("restore", dropped("t")), "Brought back")
	s.readsWhole("t", 1)
}

func TestClientGCDenyIsNeverStored(t *testing.T) {
	onEachStorage(t, []string{"--client-gc", "deny"}, func(s *server) {
		table := s.write("t", shape{commits: 2})
		assert.Equal(s, "false", table.Metadata.Properties["gc.enabled"])
		assert.NotContains(s, s.program.Expect(http.StatusOK, http.MethodGet, tables+"/t", "", "Reprieve-Maintenance", "true").Body, "gc.enabled")
		for file, content := range s.under(table.at()) {
			assert.NotContains(s, content, "gc.enabled", file)
		}
		s.purge(s.drop("t"))
		assert.Empty(s, s.under(table.at()))
	})
}
