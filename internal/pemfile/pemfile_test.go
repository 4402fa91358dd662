package pemfile_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/reprieve-project/reprieve/internal/pemfile"
)

func TestFilesSavedOnWindowsLoad(t *testing.T) {
	site := httptest.NewTLSServer(nil)
	defer site.Close()
	key, err := x509.MarshalPKCS8PrivateKey(site.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	for name, saved := range map[string]encoding.Encoding{
		"UTF-8":    unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			// Each copy has its own mark, as when a chain is made by joining files.
			write := func(kind string, der []byte, copies int) string {
				text, err := saved.NewEncoder().String(strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n"))
				require.NoError(t, err)
				file := filepath.Join(t.TempDir(), "file.pem")
				require.NoError(t, os.WriteFile(file, []byte(strings.Repeat(text, copies)), 0o600))
				return file
			}
			_, err := pemfile.Authorities(write("CERTIFICATE", site.Certificate().Raw, 1))
			assert.NoError(t, err)
			pair, err := pemfile.KeyPair(write("CERTIFICATE", site.Certificate().Raw, 2), write("PRIVATE KEY", key, 1))
			require.NoError(t, err)
			assert.Len(t, pair.Certificate, 2)
		})
	}
}
