package ledger_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprieve-project/reprieve/internal/ledger"
)

func TestOneThingIsNamedInTheSingular(t *testing.T) {
	for many, one := range map[string]string{
		"data files": "data file", "statistics files": "statistics file", "mailboxes": "mailbox", "safety copies of data files": "safety copy of data files",
	} {
		assert.Equal(t, one, ledger.Tally{What: many, Count: 1}.Noun())
		assert.Equal(t, many, ledger.Tally{What: many, Count: 2}.Noun())
	}
	assert.Equal(t, "row of table_meta", ledger.Tally{What: "table_meta", Unit: ledger.RowUnit, Count: 1}.Noun())
}
