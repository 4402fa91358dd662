package sweep_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/emersion/go-imap/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// James takes long to start, so the scenarios of a release share one. Each leaves a clean keyspace.
func TestAfterRealJames(t *testing.T) {
	setups := []string{"3.5", "3.8"}
	if testserver.Full() {
		setups = append(setups, "3.8 --cleanup=false", "3.8 --dedup=false")
	}
	for _, setup := range setups {
		t.Run(setup, func(t *testing.T) {
			t.Parallel()
			words := strings.Fields(setup)
			j := jamestest.Start(t, words[0], words[1:]...)
			r := serve(t, j.Keyspace, quiet("--min-age", "0")...)
			run := func(name string, scenario func(*testing.T, rig, *jamestest.James)) {
				if !t.Failed() {
					t.Run(name, func(t *testing.T) { scenario(t, r.For(t), j.For(t)) })
				}
			}
			run("leftovers", leftoversAreFoundAndRemoved)
			if j.Release == "3.5" {
				run("rescue", deletedFolderIsRescued)
				run("schedule", scheduledSweepCleansAlone)
			}
			run("traffic", func(t *testing.T, r rig, j *jamestest.James) {
				sweepingDuringTrafficDamagesNothing(t, r, j, !slices.Contains(words, "--dedup=false"))
			})
		})
	}
}

// pastTheWindow makes the ids that James gives out today 20 generations old, as waiting would.
var pastTheWindow = []string{"--generation", "29d"}

// The oracle is a census of the keyspace from before the doomed mail arrived.
func leftoversAreFoundAndRemoved(t *testing.T, r rig, j *jamestest.James) {
	user := jamestest.NewUser()
	c := j.Login(user)
	c.Create("Kept")
	c.Share("Kept", jamestest.NewUser(), "lr")
	shared := c.Append("INBOX", jamestest.MIME("copied to a doomed folder", 1), imap.FlagSeen, "work")
	twin := jamestest.MIME("delivered twice, so that its body serves both", 1)
	c.Append("Kept", twin)
	c.Expunge("INBOX", shared+1) // removes nothing, but James now forgets which of the messages are recent
	r.check(0)
	before := census(r.k)

	c.Create("Doomed", "Lost")
	for _, name := range []string{"Doomed", "Lost"} {
		c.Share(name, jamestest.NewUser(), "lrs")
		c.Append(name, jamestest.MIME(marker+name, 2), imap.FlagDeleted, marker)
		c.Copy("INBOX", name, shared)
	}
	c.Append("Doomed", strings.Replace(twin, "Message-ID: <", "Message-ID: <again", 1)) // James would break a common thread
	c.Delete("Doomed")
	r.k.Unlink(r.k.FindMailbox(user, "Lost")) // James's deletion, with its event lost
	c.Expunge("INBOX", c.Append("INBOX", jamestest.MIME(marker+"Expunged", 1), imap.FlagSeen))
	inbox, kept := c.Fetch("INBOX"), c.Fetch("Kept")
	require.NotEmpty(t, jamestest.Grep(r.k.Dump(), marker))

	found := r.check(1)
	assert.Equal(t, growth(before, census(r.k)), byTable(found.Dangling))
	assert.EqualValues(t, 2, found.DeadMailboxes)
	assert.Empty(t, found.Damaged)
	assert.Equal(t, found.Dangling, r.sweep().Dangling)
	waiting := slices.DeleteFunc(r.purgeAll(), func(k ledger.Kept) bool { return k.What != "blobs" })
	require.NotEmpty(t, waiting)
	assert.Equal(t, before, census(r.k))

	removed := r.gc()
	if j.Release != "3.5" {
		assert.Regexp(t, `mail gc.* from 20\d\d-`, waiting[0].Reason)
		assert.Zero(t, removed, "the blobs are of the current generation")
		removed = r.gc(pastTheWindow...)
	}
	assert.Positive(t, removed)
	assert.Zero(t, r.check(0).Retained)
	assert.Empty(t, jamestest.Grep(r.k.DumpAll(), marker))
	c = j.Login(user)
	assert.Equal(t, inbox, c.Fetch("INBOX"))
	assert.Equal(t, kept, c.Fetch("Kept"))
}

func deletedFolderIsRescued(t *testing.T, r rig, j *jamestest.James) {
	user := jamestest.NewUser()
	c := j.Login(user)
	c.Create("Contracts")
	for i, flags := range [][]imap.Flag{{imap.FlagSeen, imap.FlagAnswered}, {imap.FlagFlagged, "signed"}, nil} {
		c.Append("Contracts", jamestest.MIME(fmt.Sprint("contract ", i), i), flags...)
	}
	want, dead := c.Fetch("Contracts"), r.k.FindMailbox(user, "Contracts")
	_, charged := r.k.Quota(user)
	c.Delete("Contracts")

	swept := r.sweep()
	require.Len(t, swept.DeletionIDs, 1)
	id := string(swept.DeletionIDs[0])
	r.gc()
	assert.Regexp(t, `(?s)Recoverable +yes.*Newest message +20.*Messages +3\n`, r.CLI("show", id))
	assert.Contains(t, r.Try("restore", id).Stderr, "--into USER --as NAME")
	assert.Contains(t, r.CLI("restore", id, "--into", user, "--as", "Contracts"), "Restored")
	assert.NotEqual(t, dead.ID, r.k.FindMailbox(user, "Contracts").ID)

	// The old rows go, and take nothing of the new mailbox with them.
	require.EqualValues(t, 1, r.sweep().DeadMailboxes)
	r.purgeAll()
	r.gc()
	assert.Empty(t, jamestest.Grep(r.k.Dump(), dead.ID.String()))
	c = j.Login(user)
	got := c.Fetch("Contracts")
	assert.Equal(t, want.Messages, got.Messages)
	assert.NotEqual(t, want.UIDValidity, got.UIDValidity)
	_, recharged := r.k.Quota(user)
	assert.Equal(t, charged, recharged)
	assert.Equal(t, want.UIDNext, c.Append("Contracts", jamestest.MIME("a later contract", 0)))
	r.check(0)
}

func scheduledSweepCleansAlone(t *testing.T, r rig, j *jamestest.James) {
	user := jamestest.NewUser()
	c := j.Login(user)
	before := census(r.k)
	c.Create("Junk")
	c.Append("Junk", jamestest.MIME(marker+"Junk", 1))
	junk := r.k.FindMailbox(user, "Junk")
	r.restart(quiet("--min-age", "0", "--sweep-every", "200ms", "--retention", "1s")...)
	await(t, "the first sweep", func() bool { return strings.Contains(r.Log(), "actor="+ledger.System+" deletions=0") })

	c.Delete("Junk")
	var found []ledger.Record
	await(t, "a later sweep", func() bool {
		found = r.deletions("name=" + junk.ID.String())
		return len(found) > 0
	})
	record := r.Await(string(found[0].ID), ledger.Purged)
	assert.Equal(t, ledger.System, record.DeletedBy)
	assert.NotEmpty(t, record.Receipt.Removed)
	assert.Equal(t, before, census(r.k))
}
