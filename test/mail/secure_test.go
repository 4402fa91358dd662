package mail_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// identity writes a key and its self-signed certificate for 127.0.0.1 to one file.
func identity(t *testing.T, name string) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), name+".pem")
	require.NoError(t, os.WriteFile(path, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})), 0o600))
	return path
}

// securedCassandra starts a node that wants TLS, a client certificate and a password, and returns its address.
func securedCassandra(t *testing.T, node, client string) string {
	t.Helper()
	testserver.James(t, "3.8") // which needs the same Java and Maven
	settings, err := os.ReadFile("../servers/cassandra/cassandra.yaml")
	require.NoError(t, err)
	dir := t.TempDir()
	config := filepath.Join(dir, "cassandra.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(settings, `
authenticator: PasswordAuthenticator
client_encryption_options:
  enabled: true
  optional: false
  require_client_auth: true
  ssl_context_factory: {class_name: org.apache.cassandra.security.PEMBasedSslContextFactory}
  keystore: %s
  truststore: %s
`, node, client), 0o600))
	free, err := exec.CommandContext(t.Context(), "python3", "../servers/ports.py", "2").Output()
	require.NoError(t, err)
	ports := strings.Fields(string(free))

	var log strings.Builder
	// The script becomes the JVM, which the end of the test's context kills.
	cassandra := exec.CommandContext(t.Context(), "../servers/cassandra/start.sh", dir, ports[0], ports[1])
	cassandra.Env = append(os.Environ(), "JAVA_OPTS=-Xms256m -Dcassandra.superuser_setup_delay_ms=0 -Dcassandra.config=file://"+config)
	cassandra.Stdout, cassandra.Stderr = &log, &log
	require.NoError(t, cassandra.Start())
	t.Cleanup(func() {
		_ = cassandra.Wait()
		if text := log.String(); t.Failed() {
			t.Logf("the end of Cassandra's log:\n%s", text[max(0, len(text)-3000):])
		}
	})
	return net.JoinHostPort("127.0.0.1", ports[0])
}

func TestCassandraWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	node, client := identity(t, "node"), identity(t, "client")
	host := securedCassandra(t, node, client)
	// Only a client that has logged in can learn that this keyspace is not James's.
	const admitted = "is not laid out as by James"
	answers := func(want string, changes ...string) {
		s := serve(t, host, "system_traces", append([]string{
			"--cassandra-ca", node, "--cassandra-cert", client, "--cassandra-key", client,
			"--cassandra-user", "cassandra", "--cassandra-password", "cassandra",
		}, changes...)...)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.Contains(c, s.Try("mail", "list", "bob").Stderr, want)
		}, 5*patience, time.Second)
		s.Stop()
		assert.NotContains(t, s.Log(), "not the password")
	}
	answers(admitted)
	answers(admitted, "--cassandra-consistency", "local_quorum", "--cassandra-datacenter", "datacenter1")
	answers("password are incorrect", "--cassandra-password", "not the password")
	answers("unknown authority", "--cassandra-ca", client)
}
