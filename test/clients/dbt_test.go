package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// dbtProject returns a function that runs dbt in a project of one model, with the manual's profile.
func dbtProject(t *testing.T, url, token string) func(args ...string) string {
	t.Helper()
	dbt, dir := testserver.Dbt(t), t.TempDir()
	// DuckDB gets its extensions from the wheels beside dbt, and fetches nothing.
	profile := snippet(t, "dbt", url)
	var extensions []string
	for _, name := range []string{"avro", "httpfs", "iceberg"} {
		found, err := filepath.Glob(filepath.Join(dbt, "../../lib/*/site-packages/duckdb_extension_"+name+"/extensions/*/*.duckdb_extension"))
		require.NoError(t, err)
		require.Len(t, found, 1, name)
		extensions = append(extensions, found[0])
	}
	require.Contains(t, profile, "extensions: [iceberg]")
	profile = strings.Replace(profile, "extensions: [iceberg]",
		"extensions: "+servertest.JSON(extensions)+"\n      config_options: {autoinstall_known_extensions: false}", 1)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "models"), 0o700))
	for name, content := range map[string]string{
		"profiles.yml":    profile,
		"dbt_project.yml": "name: shop\nprofile: lake\nflags: {send_anonymous_usage_stats: false}\n",
		"models/m.sql":    "{{ config(materialized='table') }} select {{ var('build') }} as build",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), dbt, args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "HOME="+dir, "DO_NOT_TRACK=1", "AWS_EC2_METADATA_DISABLED=true", "REPRIEVE_TOKEN="+token)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
}

func TestTheManualsRuleWithDbtAndAWritersToken(t *testing.T) {
	t.Parallel()
	s := &server{servertest.StartWithTokens(t, servertest.Options{}), t}
	dbt := dbtProject(t, s.URL, s.NewToken("dbt", "writer"))
	page, err := os.ReadFile("../../docs/policy.md")
	require.NoError(t, err)
	recipe := regexp.MustCompile(`(?m)^reprieve (policy set .*__dbt_.*)$`).FindSubmatch(page)
	require.NotNil(t, recipe)
	s.CLI(strings.Fields(strings.ReplaceAll(string(recipe[1]), "'", ""))...)

	for _, build := range []string{"101", "102", "103"} {
		dbt("run", "--vars", "build: "+build)
	}
	backups := s.deletions("m__dbt_backup")
	require.Len(t, backups, 2)
	for _, r := range backups {
		assert.Equal(t, "dbt", r.DeletedBy)
		assert.Equal(t, time.Hour, r.RetentionExpiresAt.Sub(r.DeletedAt))
		assert.True(t, r.PurgeData)
	}
	s.CLI("restore", string(backups[1].ID), "--as", "earlier")
	assert.Contains(t, dbt("show", "--vars", "build: 0", "--inline", "select m.build || '/' || e.build as builds from lake.shop.m m, lake.shop.earlier e"), "103/101")

	model := s.Deletion(s.Drop(servertest.TableRoute("shop", "m")))
	assert.Equal(t, 14*24*time.Hour, model.RetentionExpiresAt.Sub(model.DeletedAt), "the model itself keeps the default")
}
