package server

import (
	"context"

	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// Mail says where James's keyspace is, and how James is set up.
type Mail struct {
	// Cassandra has no hosts and no keyspace on a server that manages no mail.
	Cassandra keyspace.Config
	James     james.Config
}

// openMail does not connect: the catalog must start while Cassandra is down.
func (s *Server) openMail(ctx context.Context) (err error) {
	c := s.config.Mail
	if (len(c.Cassandra.Hosts) == 0) != (c.Cassandra.Keyspace == "") {
		return problem.Invalid.Errorf("--cassandra and --keyspace go together: give both or neither")
	}
	if len(c.Cassandra.Hosts) > 0 {
		if err := c.James.Check(); err != nil {
			return err
		}
		if s.cluster, err = keyspace.New(c.Cassandra); err != nil {
			return err
		}
		s.closers = append(s.closers, func() error { s.cluster.Close(); return nil })
		c.James.BlobNote = func(id string) string { return blobs.Waiting(id, s.config.Sweep.Generation) }
		if c.James.Blobs, err = blobs.Open(ctx, s.config.Sweep.Blobs, s.config.Warehouse.S3); err != nil {
			return err
		}
		c.James.MinAge, c.James.Log = s.config.Sweep.MinAge, s.config.Log
		s.mail = james.New(s.ledger, s.db, s.cluster, c.James)
		s.workers = append(s.workers, s.mail.Run)
	}
	s.Routes = append(s.Routes, api.MailRoutes(s.mail)...)
	return nil
}
