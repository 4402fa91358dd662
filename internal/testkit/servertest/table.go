package servertest

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/testkit/testtable"
)

// BytesPerRow is the size that [Server.CreateFilled] states for each row.
const BytesPerRow = 1024

// CreateFilled creates a table in the default warehouse, with one snapshot of two data files whose summary states so many rows.
func (s *Server) CreateFilled(namespace, name string, rows int) testtable.Table {
	s.t.Helper()
	created := Decode[struct {
		Metadata struct{ Location storage.Location }
	}](s.t, s.CreateTable(namespace, name).Body)
	w, err := storage.Open(s.t.Context(), storage.Config{Root: s.Warehouse()})
	require.NoError(s.t, err)
	written, updates, err := testtable.WriteSnapshot(s.t.Context(), w, testtable.Snapshot{ID: 1, Spec: testtable.Spec{Location: created.Metadata.Location, FilesPerCommit: 2}})
	require.NoError(s.t, err)
	updates = strings.Replace(updates, `"summary":{`, fmt.Sprintf(`"summary":{"total-records":"%d","total-files-size":"%d",`, rows, rows*BytesPerRow), 1)
	s.Expect(http.StatusOK, http.MethodPost, TableRoute(namespace, name), `{"requirements": [], "updates": [`+updates+`]}`)
	return written
}
