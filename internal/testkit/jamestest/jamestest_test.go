package jamestest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeyspaceIsLentEmpty(t *testing.T) {
	for _, layout := range Layouts {
		for range 2 {
			t.Run(layout, func(t *testing.T) {
				k := Open(t, layout)
				require.Len(t, k.Dump(), 1, "only the schema version")
				assert.Empty(t, k.Session.Layout.Unknown)

				inbox := k.CreateMailbox(NewUser(), "INBOX")
				k.Share(inbox, NewUser(), "lr")
				message := k.Append(inbox, Mail{Text: "needle", Attachments: 1, Keywords: []string{"work"}})
				k.Expunge(k.Copy(message, inbox))
				assert.NotEmpty(t, Grep(k.DumpAll(), "needle"))
				count, size := k.Quota(inbox.User)
				assert.Equal(t, []int64{1, message.Size}, []int64{count, size})
			})
		}
	}
}
