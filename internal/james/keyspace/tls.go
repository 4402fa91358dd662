package keyspace

import (
	"crypto/tls"

	"github.com/reprieve-project/reprieve/internal/pemfile"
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
		roots, err := pemfile.Authorities(c.CAFile)
		if err != nil {
			return nil, problem.Invalid.Errorf("reading Cassandra's certificate authorities: %w", err)
		}
		config.RootCAs = roots
	}
	if c.CertFile != "" {
		pair, err := pemfile.KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, problem.Invalid.Errorf("reading the Cassandra client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
