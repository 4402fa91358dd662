package purge_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/server/api"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// G11: a restore that the mark does not record would be forgotten by a backup, unnoticed.
func TestWhatReliesOnAnUnwritableMarkWaitsOrIsRefused(t *testing.T) {
	t.Parallel()
	s := serve(t, testtable.InBucket(t, testserver.Bucket(t)), "")
	s.program.CLI("policy", "set", "--name", "overdue", "--retention", "0")
	dropped := s.create("t")
	for _, name := range []string{"held", "unwanted", "overdue"} {
		s.create(name)
	}
	id, held, unwanted := s.drop("t"), s.drop("held"), s.drop("unwanted")
	s.program.CLI("hold", held, "--reason", "so that the warehouse has a mark")

	s.admit(func(r *http.Request) bool { return r.Method != http.MethodPut })
	s.refuses("cannot record the change", "restore", id)
	assert.Equal(s, http.StatusServiceUnavailable, s.tryRegister("twin", dropped.MetadataFile).Status)
	s.refuses("the hold is in force", "hold", held, "--reason", "audit")
	assert.EqualValues(s, "audit", s.record(held).HoldReason)
	assert.Contains(s, s.program.CLI("status"), "cannot write its mark in the warehouse")
	assert.Contains(s, s.expect(http.StatusOK, http.MethodGet, "/metrics", "").Body, `reprieve_problems{part="mark"} 1`)

	// The later order is carried out, so the earlier deadline has had its turn.
	overdue := s.drop("overdue")
	s.program.CLI("purge", unwanted, "--wait")
	assert.Equal(s, ledger.Deleted, s.record(overdue).State, "nobody could have restored it")

	s.gate.Store(nil)
	s.receipt(overdue)
	assert.NotContains(s, s.program.CLI("status"), "its mark")
	s.program.CLI("restore", id)
}

// The replica that makes each change never gets to the mark, as if it had died at once.
func TestAChangeReachesTheMarkThoughItsReplicaDies(t *testing.T) {
	t.Parallel()
	r := newReplica(t, testtable.Local(t), "sqlite")
	first := r.create("t")
	counter := func() int64 {
		raw, err := r.files.Read(r.Context(), r.files.Mark())
		require.NoError(r, err)
		return servertest.Decode[struct{ Counter int64 }](r, string(raw)).Counter
	}
	r.work()
	for name, change := range map[string]func(*replica){
		"register": func(o *replica) { o.register("twin", first.MetadataFile) },
		"pause":    func(o *replica) { o.post("/api/v1/pause", "") },
		"rule": func(o *replica) {
			o.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"retention": "90d"}`)
		},
	} {
		change(r.another())
		before := counter() // which a register has advanced once, before it committed
		r.work()
		r.work()
		assert.Equal(r, before+1, counter(), name)
	}
}

func TestARewindIsRefusedWhileTheMarkCannotBeWritten(t *testing.T) {
	t.Parallel()
	r := newReplica(t, testtable.Local(t), "sqlite")
	require.NoError(r, r.catalog.History().Begin(r.Context()))
	r.expect(http.StatusOK, http.MethodPut, "/api/v1/policy/rules", `{"retention": "14d"}`)
	r.create("t")
	id := r.drop("t")
	r.work()
	r.intercept(func(_ string, l location, do func() error) error {
		if l == r.files.Mark() {
			return errors.New("no space left on device")
		}
		return do()
	})
	drop := get[api.Changes](r.lake, "/api/v1/changes?operation=drop").Changes[0].ID
	request := `{"namespace": ["db"], "name": "t", "before": "` + drop + `"`
	for _, rest := range []string{`}`, `, "as": {"name": "old"}}`} {
		assert.Contains(r, r.expect(http.StatusServiceUnavailable, http.MethodPost, "/api/v1/rewind", request+rest).Body, "cannot record the change")
	}
	assert.Equal(r, ledger.Deleted, r.record(id).State)

	r.through.Store(nil)
	r.post("/api/v1/rewind", request+`}`)
}
