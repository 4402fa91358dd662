package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// James returns the script that starts James "3.8" or "3.5". It is built and starts at once.
func James(t testing.TB, release string) string {
	t.Helper()
	require.Contains(t, []string{"3.8", "3.5"}, release, "unknown James release")
	return builtScript(t, "JAMES_"+strings.ReplaceAll(release, ".", "_"))
}

// CompatibilityKit returns the script that runs Iceberg's REST Compatibility Kit.
func CompatibilityKit(t testing.TB) string {
	t.Helper()
	return builtScript(t, "COMPATIBILITY_KIT")
}

// ReferenceCatalog returns the script that starts Iceberg's reference REST catalog.
func ReferenceCatalog(t testing.TB) string {
	t.Helper()
	return builtScript(t, "REFERENCE_CATALOG")
}

// Trino returns the script that starts Trino. Only "make test-full" provides it.
func Trino(t testing.TB) string {
	t.Helper()
	return builtScript(t, "TRINO")
}

// Python returns an interpreter that has PyIceberg, DuckDB and PySpark.
func Python(t testing.TB) string {
	t.Helper()
	return file(t, "PYTHON")
}

// Dbt returns dbt's executable, which has the DuckDB adapter.
func Dbt(t testing.TB) string {
	t.Helper()
	return file(t, "DBT")
}

// SparkJar returns Iceberg's runtime jar for Python's Spark.
func SparkJar(t testing.TB) string {
	t.Helper()
	return file(t, "SPARK_JAR")
}

// SparkAWSJar returns the jar with which that runtime reaches S3.
func SparkAWSJar(t testing.TB) string {
	t.Helper()
	return file(t, "SPARK_AWS_JAR")
}

// Keycloak returns the issuer of the realm in test/servers/keycloak. Only "make test-full" provides it.
func Keycloak(t testing.TB) string {
	t.Helper()
	return setting(t, "KEYCLOAK")
}

// Chromium returns the browser's executable.
func Chromium(t testing.TB) string {
	t.Helper()
	return file(t, "CHROMIUM")
}

// Binary returns the reprieve executable: REPRIEVE_TEST_BINARY, or else a build of this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	if os.Getenv("REPRIEVE_TEST_BINARY") != "" {
		return file(t, "BINARY")
	}
	binary, err := buildBinary()
	require.NoError(t, err)
	return binary
}

// buildBinary builds into the checkout's ignored bin folder. No test process lives long enough to
// delete a temporary copy, and at a fixed path Go skips the link when nothing has changed.
var buildBinary = sync.OnceValues(func() (string, error) {
	root, err := checkout()
	if err != nil {
		return "", err
	}
	bin := filepath.Join(root, "bin")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return "", err
	}
	// Each package's tests are a process of their own, and would run a half-written file.
	lock := flock.New(filepath.Join(bin, ".lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	build := exec.Command("go", "build", "-buildvcs=false", "-o", bin, "./cmd/reprieve")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build reprieve: %w\n%s", err, output)
	}
	return exec.LookPath(filepath.Join(bin, "reprieve"))
})

var checkout = sync.OnceValues(func() (string, error) {
	output, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(output))), nil
})

// file returns the absolute path that a part's variable names. A relative one starts at the top of
// the checkout, so that checkouts can share servers and still run their own scripts.
func file(t testing.TB, part string) string {
	t.Helper()
	path := setting(t, part)
	if !filepath.IsAbs(path) {
		root, err := checkout()
		require.NoError(t, err)
		path = filepath.Join(root, path)
	}
	require.FileExists(t, path, "named by REPRIEVE_TEST_%s", part)
	return path
}

// builtScript rebuilds what the script runs if its sources were edited after the servers started.
func builtScript(t testing.TB, part string) string {
	t.Helper()
	script := file(t, part)
	output, err := exec.CommandContext(t.Context(), script, "--fetch").CombinedOutput()
	require.NoError(t, err, "%s --fetch:\n%s", script, output)
	return script
}
