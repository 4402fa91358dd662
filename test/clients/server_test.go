package clients

import (
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// A server is the built binary, with the commands that a user would run beside a client.
type server struct {
	*servertest.Server
	t *testing.T
}

func start(t *testing.T, flags ...string) *server {
	t.Helper()
	return &server{servertest.Start(t, servertest.Options{Args: flags}), t}
}

func startOnS3(t *testing.T, bucket testserver.S3, flags ...string) *server {
	t.Helper()
	return &server{servertest.Start(t, servertest.Options{Env: bucket.Env(), Args: append([]string{
		"--warehouse", "s3://" + bucket.Bucket + "/lake", "--s3-endpoint", bucket.Endpoint, "--s3-region", bucket.Region, "--s3-path-style",
	}, flags...)}), t}
}

// in returns s for a subtest.
func (s *server) in(t *testing.T) *server { return &server{s.For(t), t} }

// refusal runs a command that must fail, and returns its error.
func (s *server) refusal(args ...string) string {
	s.t.Helper()
	r := s.Try(args...)
	require.Equal(s.t, 1, r.Status, "reprieve %q: %s", args, r)
	return r.Stderr
}

// deletions returns the restorable deletions of a name, newest first.
func (s *server) deletions(name string) []ledger.Record {
	s.t.Helper()
	r := s.Expect(http.StatusOK, http.MethodGet, "/api/v1/deletions?state=DELETED&name="+url.QueryEscape(name), "")
	return servertest.Decode[struct{ Deletions []ledger.Record }](s.t, r.Body).Deletions
}

// deletion returns the one restorable deletion of a name.
func (s *server) deletion(name string) ledger.Record {
	s.t.Helper()
	all := s.deletions(name)
	require.Len(s.t, all, 1, "deletions of %s", name)
	return all[0]
}

func (s *server) restore(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.CLI("restore", string(s.deletion(name).ID))
	}
}

func (s *server) purge(name string) {
	s.t.Helper()
	s.CLI("purge", "--wait", string(s.deletion(name).ID))
}

// files returns the files under the folders of the warehouse that match a pattern.
func (s *server) files(pattern string) []string {
	s.t.Helper()
	return filesUnder(s.t, filepath.Join(s.Warehouse(), pattern))
}

func filesUnder(t *testing.T, pattern string) (all []string) {
	t.Helper()
	folders, err := filepath.Glob(pattern)
	require.NoError(t, err)
	for _, folder := range folders {
		require.NoError(t, filepath.WalkDir(folder, func(path string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() {
				all = append(all, path)
			}
			return err
		}))
	}
	return all
}

func freePort(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// launch runs another server until the test ends, and waits until it is ready.
func launch(t *testing.T, ready func() bool, script string, args ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), script, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "JAVA_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
	require.NoError(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // it is killed
	}()
	t.Cleanup(func() {
		<-ended
		if text, err := os.ReadFile(log.Name()); err == nil && t.Failed() {
			t.Logf("the end of the log of %s:\n%s", script, text[max(0, len(text)-8000):])
		}
	})
	for limit := time.After(10 * time.Minute); !ready(); {
		select {
		case <-ended:
			require.FailNow(t, script+" has ended")
		case <-limit:
			require.FailNow(t, script+" is not ready")
		case <-time.After(200 * time.Millisecond):
		}
	}
}
