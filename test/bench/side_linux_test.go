package bench_test

import (
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/sqldb/connect"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// A side is one catalog, with what has been measured of it.
type side struct {
	routes    string
	caller    caller
	manifests storage.Location
	// start, which a catalog given by its URL lacks, runs it and returns its process's id.
	start func() int
	stop  func()
	// db is set for Reprieve.
	db      string
	figures map[string][]float64
}

// reprieve has no authentication, like the reference, unless it is given a role for its caller.
func reprieve(b *testing.B, files testtable.Storage, role string) *side {
	o := servertest.Options{DB: testserver.Database(b, "postgres"), Args: []string{"--warehouse", string(files.Root())}}
	if bucket := files.Bucket; bucket.Bucket != "" {
		o.Args, o.Env = append(o.Args, "--s3-endpoint", bucket.Endpoint, "--s3-path-style"), bucket.Env()
	}
	if role != "" {
		o.Args = append(o.Args, "--auth", "tokens")
	}
	s := servertest.Start(b, o)
	s.Stop()
	ours := &side{routes: s.URL + "/v1", manifests: seedSnapshot(b, files), db: s.DB, start: func() int { s.Restart(); return s.PID() }, stop: s.Stop}
	if role != "" {
		ours.caller = caller(s.NewToken("bench", role))
	}
	return ours
}

func reference(b *testing.B, files testtable.Storage) *side {
	db, err := url.Parse(testserver.Database(b, "postgres"))
	require.NoError(b, err)
	password, _ := db.User.Password()
	jdbc := "jdbc:postgresql://" + db.Host + db.Path + "?" + url.Values{"user": {db.User.Username()}, "password": {password}}.Encode()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	require.NoError(b, free.Close())
	args, env := []string{strconv.Itoa(free.Addr().(*net.TCPAddr).Port), b.TempDir(), jdbc, "clients=16", "io-impl=LoopbackCatalog$PlainFiles"}, os.Environ()
	if bucket := files.Bucket; bucket.Bucket != "" {
		args = append(args, "io-impl=org.apache.iceberg.aws.s3.S3FileIO", "warehouse="+string(files.Root()), "s3.endpoint="+bucket.Endpoint, "s3.path-style-access=true")
		env = append(env, bucket.Env()...)
	}
	script := testserver.ReferenceCatalog(b)
	var cmd *exec.Cmd
	return &side{
		routes: "http://" + free.Addr().String() + "/v1", manifests: seedSnapshot(b, files),
		start: func() int {
			cmd = exec.CommandContext(b.Context(), script, args...)
			cmd.Env = env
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
		_, err := s.caller.send(http.MethodGet, s.routes+"/namespaces", "", http.StatusOK, "namespaces")
		if err == nil {
			s.note("start", time.Since(start).Seconds()*1000)
			return pid
		}
		require.Less(b, time.Since(start), 2*time.Minute, err)
	}
}

func (s *side) note(what string, figure float64) {
	if s.figures == nil {
		s.figures = map[string][]float64{}
	}
	s.figures[what] = append(s.figures[what], figure)
}

// awaitNoRows returns how many milliseconds it took a server to empty a table, or the part that a condition after its name picks.
func awaitNoRows(b *testing.B, database, from string) float64 {
	start := time.Now()
	db, _, err := connect.Pool(database)
	require.NoError(b, err)
	defer db.Close()
	for left := 1; left > 0; time.Sleep(10 * time.Millisecond) {
		require.NoError(b, db.QueryRowContext(b.Context(), "SELECT COUNT(*) FROM (SELECT 1 FROM "+from+" LIMIT 1) one").Scan(&left))
	}
	return time.Since(start).Seconds() * 1000
}
