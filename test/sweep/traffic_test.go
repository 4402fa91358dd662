package sweep_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprieve-project/reprieve/internal/james/blobs"
	"github.com/reprieve-project/reprieve/internal/ledger"
	"github.com/reprieve-project/reprieve/internal/testkit/jamestest"
	"github.com/reprieve-project/reprieve/internal/testkit/testserver"
)

// With no age floor, no retention and no generation window, only the check just before each removal protects the mail.
func sweepingDuringTrafficDamagesNothing(t *testing.T, r rig, j *jamestest.James, deduplicates bool) {
	rounds := 2
	if testserver.Full() {
		rounds = 10
	}
	r.restart(append([]string{"--min-age", "0", "--retention", "0", "--sweep-every", "100ms"}, pastTheWindow...)...)
	began := "&since=" + time.Now().UTC().Format(time.RFC3339Nano)

	var enough atomic.Bool
	var collections atomic.Int64
	var running sync.WaitGroup
	stop := func() { enough.Store(true); running.Wait() }
	defer stop()
	users := make([]*user, 2)
	for i := range users {
		u := &user{name: jamestest.NewUser(), random: rand.New(rand.NewPCG(8, uint64(i))), has: map[string][]jamestest.Fetched{}}
		users[i] = u
		running.Go(func() {
			t.Run("user", func(t *testing.T) {
				c := j.For(t).Login(u.name)
				for c.Create("Kept"); !enough.Load(); time.Sleep(50 * time.Millisecond) {
					u.act(c)
				}
			})
		})
	}
	running.Go(func() {
		for !enough.Load() {
			var report blobs.Report
			answer, err := r.Send(http.MethodPost, "/api/v1/mail/gc", "")
			if !assert.NoError(t, err) || !assert.Equal(t, http.StatusOK, answer.Status, answer.Body) {
				return
			}
			assert.NoError(t, json.Unmarshal([]byte(answer.Body), &report))
			if removed, _ := report.TotalRemoved(ledger.FileUnit); removed > 0 {
				collections.Add(1)
			}
		}
	})
	await(t, "purges and collections that removed something", func() bool {
		time.Sleep(200 * time.Millisecond)
		// Without deduplication James deletes blobs itself, and leaves gc none.
		collected := collections.Load() >= int64(rounds) || !deduplicates
		return t.Failed() || collected && len(r.deletions("state=PURGED"+began)) >= rounds
	})
	stop()
	assert.NotContains(t, r.Log(), "cannot sweep")

	r.restart(quiet("--min-age", "0")...)
	r.sweep()
	r.purgeAll()
	r.gc(pastTheWindow...)
	r.check(0)
	for _, u := range users {
		c := j.Login(u.name)
		for mailbox, want := range u.has {
			var got []jamestest.Fetched
			for _, m := range c.Fetch(mailbox).Messages {
				got = append(got, jamestest.Fetched{UID: m.UID, Content: m.Content})
			}
			require.ElementsMatch(t, want, got, mailbox)
		}
	}
}

// A user works on two mailboxes, and knows what should be in them.
type user struct {
	name   string
	random *rand.Rand
	has    map[string][]jamestest.Fetched
	// expunged is content that is likely to have lost its last reference.
	expunged []string
	steps    int
}

func (u *user) act(c *jamestest.IMAP) {
	u.steps++
	deliver := func(content string) {
		u.has["INBOX"] = append(u.has["INBOX"], jamestest.Fetched{UID: c.Append("INBOX", content), Content: content})
	}
	expunge := func(mailbox string) {
		oldest := u.has[mailbox][0]
		c.Expunge(mailbox, oldest.UID)
		u.has[mailbox], u.expunged = u.has[mailbox][1:], append(u.expunged, oldest.Content)
	}
	switch choice := u.random.IntN(8); {
	case len(u.has["INBOX"]) < 3:
		deliver(jamestest.MIME(fmt.Sprint(u.name, u.steps), choice%3))
	case choice < 3:
		expunge("INBOX")
	case choice == 3 && len(u.has["Kept"]) > 2:
		expunge("Kept")
	case choice == 4 && len(u.expunged) > 0: // its blobs get the ids that gc may be about to remove
		deliver(u.expunged[u.random.IntN(len(u.expunged))])
	case choice == 5:
		c.Create("Brief")
		c.Copy("INBOX", "Brief", u.has["INBOX"][1].UID)
		c.Delete("Brief")
	default: // a move, so that no mailbox has one message twice, which James itself damages
		oldest := u.has["INBOX"][0]
		c.Copy("INBOX", "Kept", oldest.UID)
		oldest.UID = c.Fetch("Kept").UIDNext - 1
		u.has["Kept"] = append(u.has["Kept"], oldest)
		expunge("INBOX")
	}
}
