package keyspace

import (
	"crypto/tls"
	"crypto/x509"
	"os"

	"github.com/reprieve-project/reprieve/internal/problem"
)

// encryption returns nil if none is asked for. It reads the files at once, so
// that a wrong path stops the start and does not pass for an outage.
func (c Config) encryption() (*tls.Config, error) {
	if (c.CertFile == "") != (c.KeyFile == "") {
		return nil, problem.Invalid.Errorf("a Cassandra client certificate and its key go together: give both or neither")
	}
	if !c.TLS && c.CAFile == "" && c.CertFile == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		text, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, problem.Invalid.Errorf("reading Cassandra's certificate authorities: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, problem.Invalid.Errorf("%s holds no certificate in PEM form", c.CAFile)
		}
	}
	if c.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, problem.Invalid.Errorf("reading the Cassandra client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
