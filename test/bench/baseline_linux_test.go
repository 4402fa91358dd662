package bench_test

import (
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

const (
	tablesPerRound = 2000
	loadsPerTable  = 5
	warmUpRounds   = 3
	rounds         = 5
	starts         = 5
)

// A side is one catalog, with what has been measured of it.
type side struct {
	routes string
	// start, which a catalog given by its URL lacks, runs it and returns its process's id.
	start   func() int
	stop    func()
	figures map[string][]float64
}

func reprieve(b *testing.B, files storage.Location) *side {
	s := servertest.Start(b, servertest.Options{DB: testserver.Database(b, "postgres"), Args: []string{"--warehouse", string(files)}})
	s.Stop()
	return &side{routes: s.URL + "/v1", start: func() int { s.Restart(); return s.PID() }, stop: s.Stop}
}

func reference(b *testing.B, fileIO string) *side {
	script, files := testserver.ReferenceCatalog(b), b.TempDir()
	db, err := url.Parse(testserver.Database(b, "postgres"))
	require.NoError(b, err)
	password, _ := db.User.Password()
	jdbc := "jdbc:postgresql://" + db.Host + db.Path + "?" + url.Values{"user": {db.User.Username()}, "password": {password}}.Encode()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	require.NoError(b, free.Close())
	var cmd *exec.Cmd
	return &side{
		routes: "http://" + free.Addr().String() + "/v1",
		start: func() int {
			cmd = exec.CommandContext(b.Context(), script, strconv.Itoa(free.Addr().(*net.TCPAddr).Port), files, jdbc, "clients=16", "io-impl=LoopbackCatalog$"+fileIO)
			require.NoError(b, cmd.Start())
			return cmd.Process.Pid
		},
		stop: func() { _, _ = cmd.Process.Kill(), cmd.Wait() }, // the error is the signal
	}
}

// launch starts the catalog, and notes the time to its first answer.
func (s *side) launch(b *testing.B) (pid int) {
	start := time.Now()
	for pid = s.start(); ; time.Sleep(2 * time.Millisecond) {
		_, err := send(http.MethodGet, s.routes+"/namespaces", "", http.StatusOK, "namespaces")
		if err == nil {
			s.note("start", time.Since(start).Seconds()*1000)
			return pid
		}
		require.Less(b, time.Since(start), 2*time.Minute, err)
	}
}

func (s *side) note(what string, figure float64) { s.figures[what] = append(s.figures[what], figure) }

// round takes new tables through their lives, and notes the rate of each step.
func (s *side) round(b *testing.B, manifests storage.Location) {
	n, ids := newNamespace(b, s.routes, manifests), make([]string, tablesPerRound)
	measure := func(what string, calls int, call func(int) error) {
		syscall.Sync() // so that no step pays for another's writes
		s.note(what, inParallel(b, calls, call))
	}
	measure("create", tablesPerRound, n.create)
	measure("commit", tablesPerRound, n.commit)
	measure("load", loadsPerTable*tablesPerRound, func(i int) error { return n.load(i % tablesPerRound) })
	measure("drop", tablesPerRound, func(i int) (err error) { ids[i], err = n.drop(i); return err })
	inParallel(b, tablesPerRound, n.missing)
	if ids[0] != "" {
		measure("restore", tablesPerRound, func(i int) error { return n.restore(ids[i]) })
		inParallel(b, tablesPerRound, n.load)
	}
}

// BenchmarkCatalog gives each catalog the same load, in turns.
func BenchmarkCatalog(b *testing.B) {
	files, manifests := smallSnapshot(b)
	ours := reprieve(b, files.Root())
	// Reprieve syncs a metadata file before it commits. Iceberg's own local files are not synced.
	rivals := map[string]*side{"reference": reference(b, "PlainFiles"), "synced": reference(b, "SyncedFiles")}
	if routes := os.Getenv("REPRIEVE_TEST_CATALOG"); routes != "" {
		if routes = strings.TrimRight(routes, "/"); !strings.Contains(routes+"/", "/v1/") {
			routes += "/v1"
		}
		rivals = map[string]*side{"other": {routes: routes}}
	}
	sides, pids := []*side{ours}, map[*side]int{}
	for _, s := range rivals {
		sides = append(sides, s)
	}
	for _, s := range sides {
		if s.figures = map[string][]float64{}; s.start != nil {
			pids[s] = s.launch(b)
		}
	}
	for i := range warmUpRounds + rounds {
		for _, s := range sides {
			if i == warmUpRounds {
				clear(s.figures)
			}
			s.round(b, manifests)
		}
	}
	for s, pid := range pids {
		s.note("memory", testserver.Megabytes(pid, "VmRSS"))
		s.stop()
	}
	for s := range pids {
		for range starts {
			s.launch(b)
			s.stop()
		}
	}

	for name, rival := range rivals {
		for _, what := range []string{"create", "commit", "load", "drop"} {
			compare(b, what+"/"+name, "a second", ours.figures[what], rival.figures[what])
		}
		compare(b, "restore/"+name+"-drop", "a second", ours.figures["restore"], rival.figures["drop"])
		if rival.start != nil {
			compare(b, "memory/"+name, "MB", ours.figures["memory"], rival.figures["memory"])
			compare(b, "start/"+name, "ms", ours.figures["start"], rival.figures["start"])
		}
	}
}
