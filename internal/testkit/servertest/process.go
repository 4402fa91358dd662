// Package servertest runs the built reprieve binary for a test, and talks to it
// as its users do. Only tests import it.
package servertest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// Options say how to start a server. The zero value gives the embedded defaults, in a temporary folder.
type Options struct {
	// Data and DB are --data and --db. Replicas share them.
	Data, DB string
	// Args are further flags of serve, and Env further variables for it and for its commands.
	Args, Env []string
	// Binary is the program to run as the server and for its commands. By default it is this checkout's.
	Binary string
	// Damaged says that the test leaves a database on which a check fails.
	Damaged bool
}

// A Server is a running "reprieve serve". When the test ends it is stopped, and
// must have left a database that passes "reprieve check", and no 500 in its log.
type Server struct {
	// Options may be changed for the next Restart.
	Options
	// URL stays the same across restarts.
	URL string
	// Token, if set, signs requests and commands.
	Token string

	t       testing.TB
	log     string
	process *exec.Cmd
}

// Start starts a server, and waits until it answers.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	if o.Data == "" {
		o.Data = t.TempDir()
	}
	s := &Server{Options: o, t: t, log: filepath.Join(t.TempDir(), "serve.log")}
	t.Cleanup(s.finish)
	s.start("127.0.0.1:0")
	return s
}

// Warehouse returns the folder of the default warehouse.
func (s *Server) Warehouse() string { return filepath.Join(s.Data, "warehouse") }

func (s *Server) database() []string { return []string{"--data", s.Data, "--db", s.DB} }

// Command returns reprieve with arguments, and none of the contributor's own settings.
func Command(t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	return Options{Env: env}.command(t, args)
}

func (o Options) command(t testing.TB, args []string) *exec.Cmd {
	t.Helper()
	if o.Binary == "" {
		o.Binary = testserver.Binary(t)
	}
	cmd := exec.Command(o.Binary, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "REPRIEVE_") })
	cmd.Env = slices.Concat(inherited, []string{"AWS_EC2_METADATA_DISABLED=true"}, o.Env)
	return cmd
}

func (s *Server) start(listen string) {
	s.t.Helper()
	log, err := os.OpenFile(s.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(s.t, err)
	defer log.Close()
	cmd := s.command(s.t, slices.Concat([]string{"serve", "--listen", listen}, s.database(), s.Args))
	cmd.Stderr = log
	out, err := cmd.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, cmd.Start())
	s.process = cmd
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if _, url, found := strings.Cut(lines.Text(), "URI:"); found {
			s.URL = strings.TrimSpace(url)
			go func() { _, _ = io.Copy(io.Discard, out) }() // ends with the process
			return
		}
	}
	require.FailNow(s.t, "the server did not start", s.Log())
}

// PID returns the id of the server's process.
func (s *Server) PID() int { return s.process.Process.Pid }

// Kill ends the server with SIGKILL, if it is running.
func (s *Server) Kill() { _ = s.end(syscall.SIGKILL) } // the error is the signal

// Stop ends the server with SIGTERM, if it is running, and expects it to exit with 0.
func (s *Server) Stop() {
	s.t.Helper()
	assert.NoError(s.t, s.end(syscall.SIGTERM), "stopping the server")
}

func (s *Server) end(signal os.Signal) error {
	cmd := s.process
	if cmd == nil {
		return nil
	}
	s.process = nil
	return errors.Join(cmd.Process.Signal(signal), cmd.Wait())
}

// Restart kills the server if it is running, and starts it again at the same address.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	_, address, _ := strings.Cut(s.URL, "://")
	s.start(address)
}

// Log returns all that the server has logged.
func (s *Server) Log() string {
	log, err := os.ReadFile(s.log)
	require.NoError(s.t, err)
	return string(log)
}

func (s *Server) finish() {
	s.Stop()
	log := s.Log()
	assert.NotRegexp(s.t, `status(=|":)500|DATA RACE`, log[max(0, len(log)-1<<20):])
	if !s.Damaged && s.URL != "" {
		check := s.Run(s.t, append([]string{"check"}, s.database()...)...)
		assert.Zero(s.t, check.Status, "reprieve check: %s", check)
	}
	if s.t.Failed() {
		s.t.Logf("the end of the server's log:\n%s", log[max(0, len(log)-4000):])
	}
}

// A Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

func (r Result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.Status, r.Stdout, r.Stderr) }

// Run runs a command that needs no server.
func Run(t testing.TB, env []string, args ...string) Result {
	t.Helper()
	return Options{Env: env}.Run(t, args...)
}

// Run runs a command that needs no server, with the options' Binary and Env.
func (o Options) Run(t testing.TB, args ...string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := o.command(t, args)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Try runs a command against the server.
func (s *Server) Try(args ...string) Result {
	s.t.Helper()
	o := s.Options
	o.Env = slices.Concat(s.Env, []string{"REPRIEVE_SERVER=" + s.URL, "REPRIEVE_TOKEN=" + s.Token})
	return o.Run(s.t, args...)
}

// CLI runs a command that must succeed, and returns what it printed.
func (s *Server) CLI(args ...string) string {
	s.t.Helper()
	r := s.Try(args...)
	require.Zero(s.t, r.Status, "reprieve %q: %s", args, r)
	return r.Stdout
}
