// Package pemfile reads certificates and keys from files in PEM form.
package pemfile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Authorities returns the certificates in a file, as a pool to verify others by.
func Authorities(file string) (*x509.CertPool, error) {
	text, err := read(file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", file)
	}
	return pool, nil
}

// KeyPair returns a certificate chain and its private key.
func KeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, err := read(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := read(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// Explain adds to the error of a library that has read some files itself, if one has a byte-order mark. Those may be empty or missing.
func Explain(err error, files ...string) error {
	for i := 0; err != nil && i < len(files); i++ {
		raw, _ := os.ReadFile(files[i])
		if text, _ := read(files[i]); !bytes.Equal(raw, text) {
			return fmt.Errorf("%w; %s has a byte-order mark: save it as UTF-8 without one", err, files[i])
		}
	}
	return err
}

// read takes out byte-order marks, behind which a PEM block is not seen. Windows
// programs write them, and a chain that was joined from several files has several.
func read(file string) ([]byte, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return nil, fmt.Errorf("%s is not in the encoding that its byte-order mark names: %w", file, err)
	}
	return bytes.ReplaceAll(text, []byte("\uFEFF"), nil), nil
}
