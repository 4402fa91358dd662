package team_test

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// issue writes a new self-signed certificate for loopback, and its key, to one file.
func issue(t *testing.T, file string) {
	key := newKey(t)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	require.NoError(t, os.WriteFile(file, both, 0o600))
}

func TestTLSWithARenewedCertificate(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "server.pem")
	issue(t, file)
	s := servertest.StartWithTokens(t, servertest.Options{Args: []string{"--tls-cert", file, "--tls-key", file}})
	assert.Contains(t, s.URL, "https://")
	assert.Equal(t, "ops (admin)\n", s.CLI("whoami", "--ca-file", file))
	assert.Contains(t, s.Try("whoami").Stderr, "certificate")

	issue(t, file)
	assert.Eventually(t, func() bool { return s.Try("whoami", "--ca-file", file).Status == 0 }, time.Minute, 100*time.Millisecond)
}
