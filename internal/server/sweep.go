package server

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/james/sweep"
	"github.com/reprieve-project/reprieve/internal/problem"
	"github.com/reprieve-project/reprieve/internal/server/api"
)

// Sweep says where James's blobs are, and how to clean up after it.
type Sweep struct {
	// Blobs is a location as [blobs.Open] takes it.
	Blobs      string
	Generation time.Duration
	MinAge     time.Duration
	// Every is the time between scheduled sweeps. Zero means none.
	Every time.Duration
}

func (s *Server) openSweep(context.Context) error {
	c := s.config.Sweep
	if s.mail == nil {
		if c.Every > 0 {
			return problem.Invalid.Errorf("--sweep-every needs a keyspace to sweep: give --cassandra and --keyspace")
		}
		s.Routes = append(s.Routes, api.SweepRoutes(nil, s.config.Log)...)
		return nil
	}
	if err := blobs.CheckGeneration(c.Generation); err != nil {
		return err
	}
	sweeper := sweep.New(s.ledger, s.cluster, s.mail, sweep.Config{
		Blobs: s.mail.Blobs(), Generation: c.Generation, MinAge: c.MinAge, Settle: s.config.Mail.James.Settle, Log: s.config.Log,
	})
	s.Routes = append(s.Routes, api.SweepRoutes(sweeper, s.config.Log)...)
	if c.Every > 0 {
		s.workers = append(s.workers, func(ctx context.Context) { sweeper.Run(ctx, c.Every) })
	}
	return nil
}
