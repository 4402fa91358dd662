package credentials_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// A fault decides on each request to S3 that has a table's UUID in it. Calling pass has the request carried out.
type fault func(r *http.Request, pass func()) (failed bool)

// startWithFaults starts a lake that signs, and a function that sets the fault for a table, or ends it.
func startWithFaults(t *testing.T) (*lake, func(table, fault)) {
	type aimed struct {
		uuid string
		fault
	}
	var current atomic.Pointer[aimed]
	b := testserver.Bucket(t)
	target, err := url.Parse(b.Endpoint)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The store refuses one that is cut short.
		r.Body = io.NopCloser(bytes.NewReader(body))
		if a := current.Load(); a != nil && a.fault != nil && strings.Contains(r.RequestURI+string(body), a.uuid) &&
			a.fault(r, func() { proxy.ServeHTTP(httptest.NewRecorder(), r) }) {
			w.WriteHeader(http.StatusBadRequest) // which the SDK does not retry
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(site.Close)
	b.Endpoint = site.URL
	l := start(t, b, "", "--s3-access", "sign", "--retry-delay", "50ms", "--retry-attempts", "100")
	return l, func(tb table, f fault) { current.Store(&aimed{tb.Metadata.UUID, f}) }
}

func removes(r *http.Request) bool {
	return r.Method == http.MethodDelete || r.URL.Query().Has("delete")
}

// beginVacuum is "reprieve vacuum --now" for a table of finance's, without the wait.
func (l *lake) beginVacuum(tb table) {
	r, err := l.Send(http.MethodPost, "/api/v1/vacuum", fmt.Sprintf(`{"namespace": ["finance"], "name": %q, "now": true}`, path.Base(tb.route)))
	require.NoError(l.t, err)
	require.Contains(l.t, r.Body, "deletion_id")
}

// removals each have a client delete files in a new table. They return the files that must stay, and a function that starts the removal of the others.
var removals = map[string]func(*lake, table) (stay []storage.Location, begin func()){
	"vacuum": func(l *lake, tb table) ([]storage.Location, func()) {
		gone := append(l.overwrite(tb, 1), l.files.Put(l.t, tb.file("data/stray"), "rows"))
		l.overwrite(tb, 2)
		files := l.filesOf(tb)
		l.delete(tb, files...)
		stay := slices.DeleteFunc(files, func(f storage.Location) bool { return slices.Contains(gone, f) })
		return stay, func() { l.beginVacuum(tb) }
	},
	"purge": func(l *lake, tb table) ([]storage.Location, func()) {
		expired := l.overwrite(tb, 1)
		l.overwrite(tb, 2)
		files := slices.DeleteFunc(l.filesOf(tb), func(f storage.Location) bool { return slices.Contains(expired, f) })
		l.delete(tb, expired...)
		dropped := l.Drop(tb.route)
		l.delete(tb, files...)
		return []storage.Location{l.files.Put(l.t, tb.file("notes"), "text")}, func() { l.CLI("purge", dropped) }
	},
}

// Each step is a listing or a removal, which is carried out and then said to have failed.
func TestRemovalSurvivesAFaultAtEachStep(t *testing.T) {
	t.Parallel()
	for name, prepare := range removals {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, set := startWithFaults(t)
			for step := int64(1); ; step++ {
				tb := l.create(l.finance, "finance", fmt.Sprint("t", step))
				stay, begin := prepare(l, tb)
				var seen atomic.Int64
				set(tb, func(r *http.Request, pass func()) bool {
					if !removes(r) && !r.URL.Query().Has("list-type") || seen.Add(1) != step {
						return false
					}
					pass()
					return true
				})
				begin()
				l.awaitVacuums()
				set(tb, nil)
				assert.Equal(t, stay, l.filesOf(tb), "step %d", step)
				if seen.Load() < step {
					require.Greater(t, step, int64(4), "the faults should have struck")
					return
				}
			}
		})
	}
}

func TestRemovalSurvivesAKill(t *testing.T) {
	t.Parallel()
	steps := []int64{2}
	if testserver.Full() {
		steps = []int64{1, 2, 3}
	}
	for name, prepare := range removals {
		for _, step := range steps {
			t.Run(fmt.Sprint(name, step), func(t *testing.T) {
				t.Parallel()
				l, set := startWithFaults(t)
				tb := l.create(l.finance, "finance", "payroll")
				stay, begin := prepare(l, tb)
				var seen atomic.Int64
				var stalled atomic.Bool
				set(tb, func(r *http.Request, pass func()) bool {
					if !removes(r) || seen.Add(1) != step {
						return false
					}
					pass()
					stalled.Store(true)
					<-r.Context().Done()
					return true
				})
				begin()
				l.await("the removal should come to that step", stalled.Load)
				l.Restart()
				l.awaitVacuums()
				assert.Equal(t, stay, l.filesOf(tb))
			})
		}
	}
}

func TestFileIsNotWrittenWhileItsRemovalRuns(t *testing.T) {
	t.Parallel()
	l, set := startWithFaults(t)
	tb := l.create(l.finance, "finance", "payroll")
	file := l.files.Put(t, tb.file("data/part-0"), "rows")
	l.delete(tb, file)
	var failed atomic.Bool
	set(tb, func(r *http.Request, _ func()) bool {
		if removes(r) {
			failed.Store(true)
		}
		return removes(r)
	})
	l.beginVacuum(tb)
	l.await("the vacuum should try", failed.Load)
	write := call{method: "PUT", uri: l.uri(file), body: "new rows"}
	for range 2 {
		r := l.askToSign(l.finance, tb, write)
		assert.Equal(t, http.StatusConflict, r.Status, "the vacuum would remove the new file")
		assert.Contains(t, r.Body, "is being removed")
		l.delete(tb, file)
	}

	late := l.files.Put(t, tb.file("data/late"), "rows")
	l.delete(tb, late)
	set(tb, nil)
	l.awaitVacuums()
	assert.Equal(t, 1, l.present(late), "the admin did not end its window")
	assert.Equal(t, 0, l.present(file))

	require.Equal(t, http.StatusOK, l.send(l.finance, tb, write).Status)
	l.CLI("vacuum", "finance.payroll", "--now")
	l.awaitVacuums()
	assert.Equal(t, 0, l.present(late))
	assert.Equal(t, 1, l.present(file))
}
