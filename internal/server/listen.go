package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/pemfile"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/web"
)

// TLS names the PEM files of a certificate chain and its key. Both are empty for plain HTTP.
type TLS struct{ Cert, Key string }

func (s *Server) listen(ctx context.Context) (err error) {
	c := s.config
	if err := c.Auth.Check(); err != nil {
		return err
	}
	exposed, secure := !web.Loopback(c.Listen), c.TLS != TLS{}
	if exposed && !c.Auth.Methods.Any() {
		return problem.Invalid.Errorf("without authentication the server listens only on loopback, not on %q: add --auth tokens", c.Listen)
	}
	cert := &certificate{files: c.TLS, log: c.Log}
	if secure {
		if err := cert.read(); err != nil {
			return err
		}
	} else if exposed {
		c.Log.WarnContext(ctx, "tokens cross the network in the clear, unless a proxy adds TLS: see --tls-cert")
	}
	if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", c.Listen); err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { _ = s.listener.Close(); return nil }) // Run may have closed it
	if secure {
		s.listener = tls.NewListener(s.listener, &tls.Config{GetCertificate: cert.get, NextProtos: []string{"h2", "http/1.1"}})
	}
	return nil
}

// URL returns where clients reach the server.
func (s *Server) URL() string {
	if s.config.TLS != (TLS{}) {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// A certificate follows its files, so that a renewal needs no restart.
type certificate struct {
	files TLS
	log   *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	readAt  time.Time
}

func (c *certificate) read() error {
	if c.files.Cert == "" || c.files.Key == "" {
		return problem.Invalid.Errorf("--tls-cert and --tls-key go together")
	}
	c.readAt = time.Now()
	pair, err := pemfile.KeyPair(c.files.Cert, c.files.Key)
	if err != nil {
		return problem.Invalid.Errorf("cannot use --tls-cert and --tls-key: %w", err)
	}
	c.current = &pair
	return nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) > time.Second {
		if err := c.read(); err != nil { // such as halfway through a renewal
			c.log.Warn("keeping the last good certificate", "error", err)
		}
	}
	return c.current, nil
}
