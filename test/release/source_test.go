package release_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/oasdiff/oasdiff/checker"
	"github.com/oasdiff/oasdiff/diff"
	"github.com/oasdiff/oasdiff/load"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
)

// A database that has had a migration never gets it again, so an edit would reach only new databases.
func TestReleasedMigrationsAreUnchanged(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		released, today := migrations(t, r.source), migrations(t, checkout)
		require.NotEmpty(t, released)
		for name, text := range released {
			assert.Equal(t, text, today[name], "%s is released: leave it as it was, and add a migration", name)
		}
	})
}

// migrations returns each one's text by a name such as "ledger/migrations/001_ledger.sql", which survives a move of its package.
func migrations(t *testing.T, module string) map[string]string {
	t.Helper()
	named := map[string]string{}
	for file, text := range read(t, filepath.Join(module, "internal"), func(file string) bool { return path.Base(path.Dir(file)) == "migrations" }) {
		parts := strings.Split(file, "/")
		named[path.Join(parts[len(parts)-3:]...)] = text
	}
	return named
}

func TestReleasedGoAPIIsStillThere(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		released := publicPackage(t, r.source)
		require.NotNil(t, released.Scope().Lookup("Open"))
		for _, change := range apidiff.Changes(released, publicPackage(t, checkout)).Changes {
			assert.True(t, change.Compatible, change.Message)
		}
	})
}

// publicPackage returns the types of package deletion, as the compiler recorded them.
func publicPackage(t *testing.T, module string) *types.Package {
	t.Helper()
	name, export, _ := strings.Cut(strings.TrimSpace(run(t, module, "go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}", "./deletion")), " ")
	p, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(export) }).Import(name)
	require.NoError(t, err)
	return p
}

// The tests in test/team hold the server to today's document, and this holds that document to the release's.
func TestReleasedOpenAPIIsStillThere(t *testing.T) {
	onEachRelease(t, func(t *testing.T, r release) {
		changes, sources, err := diff.GetWithOperationsSourcesMap(diff.NewConfig(), openAPI(t, r.source), openAPI(t, checkout))
		require.NoError(t, err)
		rules := checker.NewConfig(checker.GetAllChecks(), checker.WithSeverityLevels(map[string]checker.Level{
			// A new feature brings new events, entity types and roles.
			checker.ResponsePropertyEnumValueAddedId: checker.INFO,
			// A program may read a field that only some answers have.
			checker.ResponseOptionalPropertyRemovedId: checker.ERR,
		}))
		for _, c := range checker.CheckBackwardCompatibilityUntilLevel(rules, changes, sources, checker.WARN) {
			t.Errorf("%s %s: %s (%s)", c.GetOperation(), c.GetPath(), c.GetUncolorizedText(checker.NewDefaultLocalizer()), c.GetId())
		}
	})
}

func openAPI(t *testing.T, module string) *load.SpecInfo {
	t.Helper()
	found := slices.Collect(maps.Values(read(t, filepath.Join(module, "internal"), func(file string) bool { return path.Base(file) == "openapi.yaml" })))
	require.Len(t, found, 1)
	document, err := openapi3.NewLoader().LoadFromData([]byte(found[0]))
	require.NoError(t, err)
	require.NotZero(t, document.Paths.Len())
	return &load.SpecInfo{Url: module, Spec: document}
}
