package clients

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// servedFromMemory moves a table's metadata file, and expects its next load to fail.
const servedFromMemory = "testLoadTableWithMissingMetadataFile"

func TestCompatibilityKit(t *testing.T) {
	t.Parallel()
	script, scratch, reports := testserver.CompatibilityKit(t), t.TempDir(), t.TempDir()
	// The kit asks for locations in its temporary folder, and in two that it has built in.
	server := start(t, "--names", "yield", "--allow-location", scratch, "--allow-location", "/tmp/ns", "--allow-location", "/tmp/newdb")
	kit := exec.CommandContext(t.Context(), script, server.URL, "rck.supports-nested-namespaces=true", "rck.supports-names-with-dot=true",
		"rck.supports-names-with-slashes=true")
	kit.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "REPORTS="+reports,
		"JAVA_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.io.tmpdir="+scratch)
	output, failure := kit.CombinedOutput()

	report, err := os.ReadFile(filepath.Join(reports, "TEST-junit-platform-suite.xml"))
	require.NoError(t, err, "%v\n%s", failure, output)
	var suite struct {
		Cases []struct {
			Name    string   `xml:"name,attr"`
			Skipped []string `xml:"skipped"`
			Failure string   `xml:"failure"`
			Error   string   `xml:"error"`
		} `xml:"testcase"`
	}
	require.NoError(t, xml.Unmarshal(report, &suite))
	passed := 0
	for _, c := range suite.Cases {
		switch {
		case len(c.Skipped) > 0:
			t.Log("skipped by the kit:", c.Name)
		case c.Failure+c.Error == "":
			passed++
		case !strings.HasPrefix(c.Name, servedFromMemory):
			t.Errorf("%s: %.1500s", c.Name, c.Failure+c.Error)
		}
	}
	t.Logf("%d of %d passed", passed, len(suite.Cases))
	assert.GreaterOrEqual(t, passed, 144, "as many as on the kit's reference server")
}
