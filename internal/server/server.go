// Package server puts the parts together and runs them.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/iceberg/catalog"
	"github.com/reprieve-project/reprieve/internal/iceberg/rest"
	"github.com/reprieve-project/reprieve/internal/james"
	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/server/web"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
)

// grace is how long requests get to end once the server is told to stop.
const grace = 20 * time.Second

// A Server is one replica.
type Server struct {
	// Routes is everything that it serves.
	Routes []web.Route

	config   Config
	db       *sqldb.DB
	files    *storage.Warehouse
	delegate storage.Delegate
	ledger   *ledger.Ledger
	catalog  *catalog.Catalog
	cluster  *keyspace.Cluster // nil, like mail, without a keyspace
	mail     *james.Mail
	auth     *auth.Authenticator
	web      web.Config
	listener net.Listener
	// workers run in the background until their context ends.
	workers []func(context.Context)
	// closers are called last to first.
	closers []func() error
}

// Open migrates the database and listens. The caller must call [Server.Close].
func Open(ctx context.Context, c Config) (*Server, error) {
	s := &Server{config: c, web: web.Config{Log: c.Log}}
	for _, step := range []func(context.Context) error{
		s.listen,
		s.openWarehouse,
		s.openDatabase,
		s.openAccess,
		s.openLedger,
		s.openHistory,
		s.openGrants,
		s.openMetrics,
		s.openConsole,
		s.openMail,
		s.openSweep,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Server) openWarehouse(ctx context.Context) (err error) {
	c := s.config.Warehouse
	c.Root = cmp.Or(c.Root, filepath.Join(s.config.Data, "warehouse"))
	if s.files, err = storage.Open(ctx, c); err != nil {
		return err
	}
	if s.delegate, err = s.files.Delegate(s.config.S3Access); err != nil || !s.files.Root().IsLocal() {
		return err
	}
	// If the folder should have been there, it lacks the ledger's mark, and nothing is purged (G11).
	return os.MkdirAll(strings.TrimPrefix(string(s.files.Root()), "file://"), 0o777)
}

func (s *Server) openDatabase(ctx context.Context) (err error) {
	if s.db, err = s.config.Connect(ctx); err != nil {
		return err
	}
	s.closers = append(s.closers, s.db.Close)
	return s.db.Migrate(ctx, Schemas...)
}

func (s *Server) openLedger(ctx context.Context) error {
	c := s.config
	hooks, err := c.Webhooks.Subscribers()
	if err != nil {
		return err
	}
	s.ledger = ledger.New(s.db, ledger.Config{Defaults: c.Defaults, Retries: c.Retries, Subscribers: hooks, Log: c.Log})
	s.catalog = catalog.New(s.db, s.ledger, s.files, c.Log)
	s.catalog.PurgeVersions = c.PurgeVersions
	s.catalog.Delegate = s.delegate
	s.catalog.Journal().Recover(ctx)
	s.workers = append(s.workers, s.ledger.Run, s.catalog.Run)
	s.Routes = slices.Concat(s.Routes, s.healthRoutes(), rest.Routes(s.catalog), api.Routes(s.ledger, s.catalog))
	return nil
}

// Warehouse returns where new tables go.
func (s *Server) Warehouse() storage.Location { return s.files.Root() }

// Run serves until ctx ends. It lets requests finish, and then stops the
// background work, which any replica can take up again.
func (s *Server) Run(ctx context.Context) error {
	background, stop := context.WithCancel(storage.Patiently(context.WithoutCancel(ctx)))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for _, work := range s.workers {
		workers.Go(func() { work(ledger.Background(background, "")) })
	}
	server := &http.Server{
		Handler:           web.Handler(s.web, s.Routes),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.config.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	workers.Go(func() { failed <- server.Serve(s.listener) })
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	last, cancel := context.WithTimeout(background, grace)
	defer cancel()
	if server.Shutdown(last) != nil {
		return server.Close()
	}
	return nil
}

// Close releases what Open took.
func (s *Server) Close() error {
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
