package conformance_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// Loads share queries. One query is stuck until all the other loads have been answered.
func TestEachOfManyLoadsGetsItsOwnAnswer(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		const tables = 40
		for i := 0; i < tables; i += 2 {
			r.CreateTable("db", fmt.Sprint("t", i))
		}
		load := func(i int) {
			answer, err := r.Send(http.MethodGet, servertest.TableRoute("db", fmt.Sprint("t", i)), "")
			assert.NoError(t, err)
			assert.Contains(t, answer.Body, fmt.Sprintf([]string{"/t%d-", `db.t%d"`}[i%2], i))
		}
		var begun atomic.Bool
		r.wire.during(func(_ sqldb.Statement, send func() error) error {
			if !begun.Swap(true) {
				var others sync.WaitGroup
				for i := range tables {
					others.Go(func() { load(i) })
				}
				others.Wait()
			}
			return send()
		}, func() { load(0) })
	})
}
