package ledger_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

type noData struct{ ledger.Data }

func TestRegisterRejectsAWrongCombination(t *testing.T) {
	rows := &ledger.Rows{Root: ledger.Table{Name: "note", Key: "id"}}
	half := ledger.Step{Do: func(context.Context, *ledger.Job) error { return nil }}
	for _, c := range []struct {
		cause string
		ledger.Type
	}{
		{"a name is 1 to 32 lower-case letters, digits, hyphens and underscores", ledger.Type{Name: "Note", Rows: rows}},
		{"it is registered already", ledger.Type{Name: "first", Rows: rows}},
		{"it needs either Rows or Steps", ledger.Type{Name: "note"}},
		{"it needs either Rows or Steps", ledger.Type{Name: "note", Rows: rows, Steps: &ledger.Steps{}, Data: noData{}}},
		{"each of its tables needs a name and a key", ledger.Type{Name: "note", Rows: &ledger.Rows{}}},
		{"it lives outside SQL, so it needs Data to purge it", ledger.Type{Name: "note", Steps: &ledger.Steps{}}},
		{"a step needs both Do and Undo", ledger.Type{Name: "note", Steps: &ledger.Steps{Hide: half}, Data: noData{}}},
		{`another store is named "disk"`, ledger.Type{Name: "note", Rows: rows, Store: &ledger.Store{Name: "disk"}}},
	} {
		l := ledger.New(nil, ledger.Config{})
		l.Register(ledger.Type{Name: "first", Rows: rows, Store: &ledger.Store{Name: "disk"}})
		assert.PanicsWithValue(t, `ledger: entity type "`+c.Name+`": `+c.cause, func() { l.Register(c.Type) })
	}
}

func TestOnlyTheLedgerTouchesItsTables(t *testing.T) {
	query := regexp.MustCompile(`(FROM|JOIN|INTO|UPDATE)\s+(entity_deletion|entity_name|event_delivery|deletion_scratch|ledger_state|ledger_mark)`)
	read := 0
	require.NoError(t, filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.Name() == "ledger" || d.Name() == "testkit":
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := os.ReadFile(path)
		assert.Empty(t, string(query.Find(source)), path)
		read++
		return err
	}))
	assert.NotZero(t, read)
}
