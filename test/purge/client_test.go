// Package purge_test checks purges from end to end, on local files and on S3.
// Most tests run the built program. Those that must stop a purge at a chosen
// call to the storage run the same packages in this process.
package purge_test

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// python is the one process of testdata/client.py.
var python struct {
	sync.Mutex
	process  *exec.Cmd
	requests io.WriteCloser
	answers  *json.Decoder
}

func TestMain(m *testing.M) {
	m.Run()
	if python.process != nil {
		_ = python.requests.Close()
		_ = python.process.Wait()
	}
}

func startPython(t *testing.T) {
	t.Helper()
	cmd := exec.Command(testserver.Python(t), "testdata/client.py")
	cmd.Env, cmd.Stderr = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true"), os.Stderr
	requests, err := cmd.StdinPipe()
	require.NoError(t, err)
	answers, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	python.process, python.requests, python.answers = cmd, requests, json.NewDecoder(answers)
}

// ask calls a method of client.py on a table in the namespace "db".
func ask[T any](l *lake, table, method string, args ...any) T {
	l.Helper()
	python.Lock()
	defer python.Unlock()
	if python.process == nil {
		startPython(l.T)
	}
	require.NoError(l, json.NewEncoder(python.requests).Encode(struct {
		URI    string        `json:"uri"`
		S3     testserver.S3 `json:"s3"`
		Table  string        `json:"table"`
		Method string        `json:"method"`
		Args   []any         `json:"args"`
	}{l.uri, l.files.Bucket, "db." + table, method, args}))
	var answer struct {
		Result T
		Error  string
	}
	require.NoError(l, python.answers.Decode(&answer))
	require.Empty(l, answer.Error, "%s of %s", method, table)
	return answer.Result
}

func (l *lake) tell(table, method string, args ...any) {
	l.Helper()
	ask[struct{}](l, table, method, args...)
}

// A shape says how PyIceberg makes a table.
type shape struct {
	at         location // by default, where the catalog says
	properties map[string]string
	commits    int // each adds two rows
}

func (l *lake) write(name string, s shape) table {
	l.Helper()
	l.tell(name, "create", s.at, s.properties)
	l.tell(name, "append", s.commits)
	return l.load(name)
}

// readsWhole checks that PyIceberg gets the rows of a number of commits.
func (l *lake) readsWhole(name string, commits int) {
	l.Helper()
	want := make([]int, 2*commits)
	for i := range want {
		want[i] = i
	}
	require.Equal(l, want, ask[[]int](l, name, "read"), "the rows of %s", name)
}

// references returns which of a table's files names which, as PyIceberg reads them.
func (l *lake) references(name string) testtable.Table {
	l.Helper()
	t := testtable.Table{MetadataFile: l.load(name).MetadataFile, Files: map[location]testtable.File{}}
	for file, names := range ask[map[location][]location](l, name, "references") {
		t.Files[file] = testtable.File{Names: names}
	}
	return t
}
