package sweep_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/servertest"
)

// The tests of package sweep stop at each statement in turn. This one shows that a real SIGKILL is such a stop.
func TestKillingTheServerIsSafe(t *testing.T) {
	t.Parallel()
	const dead = 20
	k, user := jamestest.Open(t, "3.8"), jamestest.NewUser()
	shared := k.Append(k.CreateOldMailbox(user, "INBOX", old), jamestest.Mail{Age: old, Attachments: 1})
	live := mailRows(k)
	for i := range dead {
		m := k.CreateOldMailbox(user, fmt.Sprint("Dead", i), old)
		k.Append(m, jamestest.Mail{Age: old, Attachments: 1})
		k.Expunge(k.Append(m, jamestest.Mail{Age: old}))
		k.Copy(shared, m)
		k.Unlink(m)
	}
	// The low rate makes each stage last long enough to be interrupted.
	r := serve(t, k, quiet("--cassandra-rate", "50")...)
	killDuring := func(command string, begun func() bool) string {
		var output bytes.Buffer
		client := servertest.Command(t, nil, "mail", command, "--server", r.URL)
		client.Stderr = &output
		require.NoError(t, client.Start())
		await(t, command, begun)
		r.Restart()
		_ = client.Wait() // a sweep may have ended just in time
		require.Subset(t, mailRows(k), live)
		return output.String()
	}

	killDuring("sweep", func() bool { return len(r.deletions("")) > 0 })
	r.sweep()
	all := r.deletions("")
	require.Len(t, all, dead+1, "each dead mailbox once, and one batch")

	batch := string(r.deletions("entity_type=loose_rows")[0].ID)
	previews := func() int { return len(k.Query("SELECT messageid FROM message_fast_view_projection")) }
	before := previews()
	r.CLI("purge", batch)
	await(t, "the purge", func() bool { return previews() < before })
	r.Kill()
	r.Args = connection(k, quiet()...)
	r.Restart()
	r.purgeAll()
	r.Await(batch, ledger.Purged)

	r.restart(quiet("--cassandra-rate", "50")...)
	descriptors := func() int { return len(k.Query("SELECT id FROM blobs")) }
	before = descriptors()
	assert.Contains(t, killDuring("gc", func() bool { return descriptors() < before }), "cut off, and can safely be run again")
	r.restart(quiet()...)
	removed := r.gc()
	assert.Positive(t, removed)
	assert.Equal(t, live, mailRows(k))
	r.check(0)
}
