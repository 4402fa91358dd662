package team_test

import (
	"encoding/pem"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// The server reads its own PEM files with or without the mark. These are read by libraries.
func TestAByteOrderMarkIsNamed(t *testing.T) {
	t.Parallel()
	site := httptest.NewTLSServer(nil)
	defer site.Close()
	file := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(file, append([]byte("\uFEFF"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})...), 0o600))
	b := testserver.S3{Endpoint: "http://127.0.0.1:1", Region: "us-east-1", AccessKey: "none", SecretKey: "none"}
	for flag, value := range map[string]string{
		"--db":        "postgres://me@127.0.0.1:1/db?sslmode=verify-full&sslrootcert=" + url.QueryEscape(file),
		"--warehouse": "s3://lake",
	} {
		r := servertest.Run(t, append(b.Env(), "AWS_CA_BUNDLE="+file), "serve", "--listen", "127.0.0.1:0", "--data", t.TempDir(), flag, value)
		assert.Contains(t, r.Stderr, file+" has a byte-order mark", flag)
	}
}
