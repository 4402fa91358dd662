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

	questions io.Writer
	answers   *bufio.Reader
}

// Start runs a release of James on an empty keyspace until the test ends. The
// options, such as --cleanup=false, are those of its JamesDriver.java.
func Start(t testing.TB, release string, options ...string) *James {
	t.Helper()
	script := testserver.James(t, release)
	k, _ := lease(t, release, "made by James")
	host, port, err := net.SplitHostPort(k.Host)
	require.NoError(t, err)
	require.Equal(t, "127.0.0.1", host, "the test James reaches Cassandra on loopback only")

	log, err := os.Create(filepath.Join(t.TempDir(), "james.log"))
	require.NoError(t, err)
	defer log.Close()
	// The script becomes the JVM, which the end of the test's context kills.
	command := exec.CommandContext(t.Context(), script, append([]string{"--cql-port=" + port, "--keyspace=" + k.Name}, options...)...)
	command.Stderr = log
	questions, err := command.StdinPipe()
	require.NoError(t, err)
	answers, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	t.Cleanup(func() {
		_ = command.Wait()
		if t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("the end of James's log:\n%s", text[max(0, len(text)-3000):])
		}
	})

	j := &James{Keyspace: k, questions: questions, answers: bufio.NewReader(answers)}
	for j.Addr == "" {
		line, err := j.answers.ReadString('\n')
		require.NoError(t, err, "James %s did not start", release)
		if imapPort, ok := strings.CutPrefix(strings.TrimSpace(line), "READY "); ok {
			j.Addr = net.JoinHostPort("127.0.0.1", imapPort)
		}
	}
	k.connect()
	return j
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
