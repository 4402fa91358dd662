package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/policy"
	"github.com/reprieve-project/reprieve/internal/sqldb"
	"github.com/reprieve-project/reprieve/internal/storage"
	"github.com/reprieve-project/reprieve/internal/timeparse"
)

// A Protection says whether the deletes that a client makes in one root can be undone.
type Protection struct {
	Root      storage.Location `json:"root"`
	Protected bool             `json:"protected"`
	// By is what protects it, or would.
	By string `json:"by"`
	// Reason is why it is not protected, and Remedy the one step that would change that.
	Reason string `json:"reason,omitempty"`
	Remedy string `json:"remedy,omitempty"`
	// Uncopied counts the files that should have a safety copy, and have none.
	Uncopied int64 `json:"files_without_copy"`
}

// How often a root is examined. An operator who mends one should soon see that.
const (
	examineEvery       = 5 * time.Minute
	examineFlawedEvery = 10 * time.Second
	examinePatience    = 2 * time.Second
)

// examinations has the latest of each root. Only a request for them starts another.
type examinations struct {
	mu     sync.Mutex
	byRoot map[storage.Location]*examination
}

type examination struct {
	storage.Protection
	at      time.Time     // zero until the first has ended
	running chan struct{} // closed when the one under way ends
}

// examine waits only briefly, since people ask for the status when a storage hangs.
func (c *Catalog) examine(ctx context.Context, roots []storage.Location) map[storage.Location]storage.Protection {
	x := &c.examinations
	x.mu.Lock()
	var waits []chan struct{}
	for _, root := range roots {
		e := cmp.Or(x.byRoot[root], &examination{})
		x.byRoot[root] = e
		if age := time.Since(e.at); e.running == nil && (age > examineEvery || age > examineFlawedEvery && (e.Flaw != "" || e.Lifetime > 0)) {
			e.running = make(chan struct{})
			go func() { // It ends with the storage's own timeout.
				p := c.files.Protection(context.WithoutCancel(ctx), root)
				x.mu.Lock()
				defer x.mu.Unlock()
				close(e.running)
				e.Protection, e.at, e.running = p, time.Now(), nil
			}()
		}
		if e.running != nil {
			waits = append(waits, e.running)
		}
	}
	x.mu.Unlock()
	patience, cancel := context.WithTimeout(ctx, examinePatience)
	defer cancel()
	for _, ended := range waits {
		select {
		case <-ended:
		case <-patience.Done():
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	found := map[storage.Location]storage.Protection{}
	for root, e := range x.byRoot {
		if found[root] = e.Protection; e.at.IsZero() {
			found[root] = storage.Protection{Flaw: "the storage has not answered yet", Remedy: "ask again"}
		}
	}
	return found
}

// Protection says, for each root, whether a client's deletes there can be undone.
func (c *Catalog) Protection(ctx context.Context) ([]Protection, error) {
	rules, err := c.ledger.CurrentPolicy(ctx)
	if err != nil {
		return nil, err
	}
	uncopied, err := c.index.Uncopied(c.db.Read(ctx))
	if err != nil {
		return nil, err
	}
	unread, err := sqldb.Values[storage.Location](c.db.Read(ctx), `SELECT c.location FROM indexed_table i JOIN location_claim c ON c.table_id = i.table_id
		WHERE i.retry_at > 0 AND i.unreadable IS NOT NULL AND i.copied = 1 AND c.state = ?`, claimUsed)
	if err != nil {
		return nil, err
	}
	roots := c.files.AllRoots()
	examined, all := c.examine(ctx, roots), make([]Protection, len(roots))
	for i, root := range roots {
		found, p := examined[root], &all[i]
		*p = Protection{Root: root, By: "versioning", Reason: found.Flaw, Remedy: found.Remedy}
		if longest := longestRetention(rules); p.Reason == "" && found.Lifetime > 0 && found.Lifetime < time.Duration(longest) {
			p.Reason = fmt.Sprintf("a lifecycle rule expires old versions after %s, and the retention is up to %s", timeparse.Duration(found.Lifetime), longest)
			p.Remedy = fmt.Sprintf("raise that rule's NoncurrentDays to %d or more", (time.Duration(longest)+24*time.Hour-1)/(24*time.Hour))
		}
		switch {
		case !root.IsLocal() && c.Delegate.Signer != nil:
			*p = Protection{Root: root, By: "deferred deletes"}
		case found.Unversioned && c.Delegate.Vendor != nil:
			*p = Protection{Root: root, By: "keys that cannot delete"}
		case root.IsLocal():
			p.By = "safety copies"
			if i := slices.IndexFunc(unread, root.Contains); i >= 0 {
				p.Reason, p.Remedy = fmt.Sprintf("the server cannot read all of the table at %s, so it cannot find the files to copy", unread[i]), "mend what reprieve check lists"
			}
			for _, u := range uncopied {
				if u.Root == root && u.Files > 0 {
					p.Uncopied, p.Reason, p.Remedy = p.Uncopied+u.Files, u.Flaw, u.Remedy
				}
			}
			if rules.Defaults.Settings[SafetyCopies] == Off {
				p.Reason, p.Remedy = "safety copies are off, except where a rule turns them on", "start the server with --safety-copies on"
			}
		}
		p.Protected = p.Reason == ""
	}
	return all, nil
}

func longestRetention(p *policy.Policy) timeparse.Duration {
	longest := p.Defaults.Retention
	for _, rule := range p.Rules {
		if rule.Retention != nil && (rule.EntityType == "" || HasFiles(rule.EntityType)) {
			longest = max(longest, *rule.Retention)
		}
	}
	return longest
}
