package jamestest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// Releases lists the releases of James that [Start] can run.
var Releases = []string{"3.8", "3.5"}

// James is a running IMAP server, and the keyspace that it made.
type James struct {
	*Keyspace
	Addr string // of IMAP

	*process
}

// A process is one run of James.
type process struct {
	// start returns the command that runs it, on a port for IMAP.
	start     func(port string) *exec.Cmd
	command   *exec.Cmd
	questions io.Writer
	answers   *bufio.Reader
}

// Start runs a release of James on an empty keyspace until the test ends. The
// options, such as --cleanup=false, are those of its JamesDriver.java.
func Start(t testing.TB, release string, options ...string) *James {
	t.Helper()
	return start(t, release, "made by James", options)
}

// StartWithExtension runs James 3.8 with Reprieve's extension, which it builds if need be.
func StartWithExtension(t testing.TB, options ...string) *James {
	t.Helper()
	var complaints strings.Builder
	build := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(testserver.James(t, "3.8")), "extension.sh"))
	build.Stderr = &complaints
	jar, err := build.Output()
	require.NoError(t, err, "building the extension:\n%s", &complaints)
	return start(t, "3.8", "made by James with the extension", append(options, "--extension="+strings.TrimSpace(string(jar))))
}

func start(t testing.TB, release, kind string, options []string) *James {
	t.Helper()
	script, dir := testserver.James(t, release), t.TempDir()
	k, _ := lease(t, release, kind)
	host, port, err := net.SplitHostPort(k.Host)
	require.NoError(t, err)
	require.Equal(t, "127.0.0.1", host, "the test James reaches Cassandra on loopback only")

	log, err := os.Create(filepath.Join(dir, "james.log"))
	require.NoError(t, err)
	j := &James{Keyspace: k, process: &process{start: func(imapPort string) *exec.Cmd {
		// The script becomes the JVM, which the end of the test's context kills.
		command := exec.CommandContext(t.Context(), script, append([]string{"--cql-port=" + port, "--imap-port=" + imapPort, "--keyspace=" + k.Name}, options...)...)
		command.Stderr, command.Env = log, append(os.Environ(), "JAVA_OPTS="+os.Getenv("JAVA_OPTS")+" -Djava.io.tmpdir="+dir)
		return command
	}}}
	t.Cleanup(func() {
		if j.command != nil {
			_ = j.command.Wait()
		}
		_ = log.Close()
		if t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("the end of James's log:\n%s", text[max(0, len(text)-3000):])
		}
	})
	j.Addr = net.JoinHostPort("127.0.0.1", j.run("0"))
	k.connect()
	return j
}

// run starts the process, and returns its port for IMAP.
func (j *James) run(port string) string {
	j.t.Helper()
	command := j.start(port)
	questions, err := command.StdinPipe()
	require.NoError(j.t, err)
	answers, err := command.StdoutPipe()
	require.NoError(j.t, err)
	require.NoError(j.t, command.Start())
	j.command, j.questions, j.answers = command, questions, bufio.NewReader(answers)
	for {
		line, err := j.answers.ReadString('\n')
		require.NoError(j.t, err, "James %s did not start", j.Release)
		if port, ok := strings.CutPrefix(strings.TrimSpace(line), "READY "); ok {
			return port
		}
	}
}

// Kill ends James with no warning.
func (j *James) Kill() {
	j.t.Helper()
	require.NoError(j.t, j.command.Process.Kill())
	_ = j.command.Wait() // the error is the signal
}

// Revive starts James again after [James.Kill], on the same keyspace and address.
func (j *James) Revive() {
	j.t.Helper()
	_, port, _ := net.SplitHostPort(j.Addr)
	j.run(port)
}

// Destroy has James 3.8 delete a message by its id, as JMAP would.
func (j *James) Destroy(user, messageID string) {
	j.t.Helper()
	ask[Readable](j, "destroy "+user+" "+messageID)
}

// SetProperty sets a system property in James 3.8.
func (j *James) SetProperty(name, value string) {
	j.t.Helper()
	ask[Readable](j, "set "+name+" "+value)
}

// For returns the same server, reporting failures to a subtest.
func (j *James) For(t testing.TB) *James {
	sub := *j
	sub.Keyspace = j.Keyspace.For(t)
	return &sub
}

// A Visible mailbox is one that a user owns or that is shared with the user.
type Visible struct {
	ID, Owner, Name  string
	Messages, Unseen int64
}

// Visible asks James 3.8 for a user's mailboxes as JMAP would. Its IMAP does
// not show shared ones.
func (j *James) Visible(user string) []Visible {
	j.t.Helper()
	return ask[Visible](j, "mailboxes "+user)
}

// A Readable message is one copy that a user can read by the message's id.
type Readable struct {
	Mailbox, Thread, SHA256 string
	UID                     int64
	Attachments             []struct{ ID, SHA256 string }
}

// Readable asks James 3.8 for a message and its attachments as JMAP would.
func (j *James) Readable(user, messageID string) []Readable {
	j.t.Helper()
	return ask[Readable](j, "message "+user+" "+messageID)
}

func ask[T Visible | Readable](j *James, question string) []T {
	j.t.Helper()
	require.Equal(j.t, "3.8", j.Release, "only James 3.8 answers questions")
	fmt.Fprintln(j.questions, question)
	line, err := j.answers.ReadBytes('\n')
	require.NoError(j.t, err)
	var answer struct {
		Result []T
		Error  string
	}
	require.NoError(j.t, json.Unmarshal(line, &answer))
	require.Empty(j.t, answer.Error)
	return answer.Result
}
