// Package clients tests the built server with clients that other people wrote.
package clients

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// snippet returns the first block of code under a heading of docs/clients.md, pointed at a server.
func snippet(t *testing.T, heading, url string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/clients.md")
	require.NoError(t, err)
	found := regexp.MustCompile("(?s)\n## " + heading + "\n.*?```\\w+\n(.*?)\n```").FindSubmatch(page)
	require.NotNil(t, found, "no snippet for %s", heading)
	return strings.ReplaceAll(string(found[1]), "http://127.0.0.1:8181", url)
}

// An engine runs a statement, and returns its rows as driver.py writes them.
type engine func(statement string) answer

type answer struct{ Result, Error string }

// drive starts driver.py, which lasts until the test ends.
func drive(t *testing.T, env []string, args ...string) engine {
	t.Helper()
	script, err := filepath.Abs("driver.py")
	require.NoError(t, err)
	var log bytes.Buffer
	cmd := exec.Command(testserver.Python(t), append([]string{script}, args...)...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = t.TempDir(), &log, time.Minute
	cmd.Env = append(append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "PYICEBERG_HOME="+cmd.Dir), env...)
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, in.Close())
		assert.NoError(t, cmd.Wait())
		if t.Failed() {
			t.Logf("the end of the log of %s:\n%s", args[0], log.Bytes()[max(0, log.Len()-8000):])
		}
	})
	statements, answers := json.NewEncoder(in), json.NewDecoder(out)
	return func(statement string) (a answer) {
		err := statements.Encode(statement)
		if err == nil {
			err = answers.Decode(&a)
		}
		if err != nil {
			a.Error = "the client has ended: " + err.Error()
		}
		return a
	}
}

// A session is an engine in the hands of one test.
type session struct {
	t      *testing.T
	engine engine
}

// run returns the result of the last statement.
func (s session) run(statements ...string) (result string) {
	s.t.Helper()
	for _, statement := range statements {
		a := s.engine(statement)
		require.True(s.t, a.Error == "", "%s\n%.3000s", statement, a.Error)
		result = a.Result
	}
	return result
}

func (s session) gives(statement, result string) {
	s.t.Helper()
	require.Equal(s.t, result, s.run(statement), statement)
}

func (s session) fails(statement, cause string) {
	s.t.Helper()
	require.Contains(s.t, s.engine(statement).Error, cause, statement)
}

// dbtCycle rebuilds lake.dbt.m five times with the statements of dbt's table
// materialization, and then gets back a build from the middle. The server has
// --names yield. A renamed table's new name starts with prefix.
func dbtCycle(s session, server *server, prefix string) {
	s.t.Helper()
	s.run("CREATE SCHEMA IF NOT EXISTS lake.dbt", "CREATE TABLE lake.dbt.m AS SELECT 0 AS build")
	for _, build := range []string{"1", "2", "3", "4", "5"} {
		s.run(
			"DROP TABLE IF EXISTS lake.dbt.m__dbt_tmp",
			"DROP TABLE IF EXISTS lake.dbt.m__dbt_backup",
			"CREATE TABLE lake.dbt.m__dbt_tmp AS SELECT "+build+" AS build",
			"ALTER TABLE lake.dbt.m RENAME TO "+prefix+"m__dbt_backup",
			"ALTER TABLE lake.dbt.m__dbt_tmp RENAME TO "+prefix+"m",
			"DROP TABLE lake.dbt.m__dbt_backup",
		)
		s.gives("SELECT build FROM lake.dbt.m", build)
	}
	backups := server.deletions("m__dbt_backup")
	require.Len(s.t, backups, 5)
	server.CLI("restore", string(backups[2].ID), "--as", "earlier")
	s.gives("SELECT build FROM lake.dbt.earlier", "2")
}
