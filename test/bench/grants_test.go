package bench_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprieve-project/reprieve/internal/auth"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// BenchmarkLoadWithGrants compares the rate of loads by a caller who has only grants with an admin's.
func BenchmarkLoadWithGrants(b *testing.B) {
	const grants, tables, loads, rounds = 10_000, 20, 2000, 15
	admin := servertest.StartWithTokens(b, servertest.Options{})
	team := admin.As(admin.NewToken("team0", "none"))
	ok := func(s *servertest.Server, method, path, body string) error {
		r, err := s.Send(method, path, body)
		if err == nil && r.Status != http.StatusOK {
			err = fmt.Errorf("%s: %d %s", path, r.Status, r.Body)
		}
		return err
	}
	// The caller has a tenth of them. Half are on patterns, as is the one that lets it load.
	var granting errgroup.Group
	granting.SetLimit(250) // each waits for the replicas
	for i := range grants {
		req := auth.GrantRequest{Who: fmt.Sprint("team", i%10), Role: "reader", Namespace: fmt.Sprint("n", i)}
		if i < grants/2 {
			req.Name = new("t*")
		}
		granting.Go(func() error { return ok(admin, http.MethodPost, "/api/v1/grants", servertest.JSON(req)) })
	}
	require.NoError(b, granting.Wait())
	admin.CreateNamespace("n0")
	for i := range tables {
		admin.CreateTable("n0", fmt.Sprint("t", i))
	}
	rate := func(s *servertest.Server) float64 {
		return inParallel(b, loads, func(i int) error {
			return ok(s, http.MethodGet, servertest.TableRoute("n0", fmt.Sprint("t", i%tables)), "")
		})
	}
	var ours, theirs []float64
	for b.Loop() {
		for range rounds {
			ours, theirs = append(ours, rate(team)), append(theirs, rate(admin))
		}
	}
	compare(b, "grants/admin", "loads a second", ours, theirs)
}
