package auth

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reprieve-project/reprieve/internal/ledger/access"
	"github.com/reprieve-project/reprieve/internal/sqldb"
)

// grantTTL is how long a replica goes by the grants that it has, counted from before it
// asked. A change of grants waits that long, so once it has returned every replica obeys it.
const grantTTL = 250 * time.Millisecond

// The kinds of grantee, as the start of [access.Grant.Who].
const (
	tokenKind   = "token:"
	subjectKind = "subject:"
	groupKind   = "group:"
)

// grantees returns the names under which a caller may have grants. The kinds never
// mix: a person who is called as a token is does not get that token's grants.
func (g grant) grantees() []string {
	if g.tokenID != "" {
		return []string{tokenKind + strings.ToLower(g.Name)}
	}
	names := []string{subjectKind + g.Subject}
	for _, group := range g.Groups {
		names = append(names, groupKind+group)
	}
	return names
}

// A grantCache has every grant in memory, so that a request pays nothing for them.
type grantCache struct {
	db     *sqldb.DB
	turn   chan struct{} // full while somebody asks the database
	latest atomic.Pointer[grantSet]
}

// A grantSet is all grants, as of one revision. It never changes.
type grantSet struct {
	revision string
	asked    time.Time
	trees    map[string]*access.Tree // by grantee
}

func newGrantCache(db *sqldb.DB) *grantCache {
	c := &grantCache{db: db, turn: make(chan struct{}, 1)}
	c.latest.Store(&grantSet{})
	return c
}

// of returns a caller's grants.
func (c *grantCache) of(ctx context.Context, g grant) (trees []*access.Tree, _ error) {
	if g.Role == access.Admin {
		return nil, nil
	}
	set, err := c.fresh(ctx, time.Now())
	for _, name := range g.grantees() {
		if t := set.trees[name]; t != nil {
			trees = append(trees, t)
		}
	}
	// One who goes by a role alone can still read the metrics of an outage.
	if err != nil && (len(trees) > 0 || !g.Role.Includes(access.Reader)) {
		return nil, errNoDatabase(err)
	}
	return trees, nil
}

// fresh returns the grants for a request that began at start. With an error it returns the last that it knew.
func (c *grantCache) fresh(ctx context.Context, start time.Time) (*grantSet, error) {
	known := c.latest.Load()
	if start.Sub(known.asked) < grantTTL {
		return known, nil
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return known, ctx.Err()
	}
	if known = c.latest.Load(); start.Sub(known.asked) < grantTTL {
		return known, nil
	}
	r, next := c.db.Read(ctx), &grantSet{asked: time.Now(), trees: known.trees}
	var err error
	if next.revision, err = sqldb.Value[string](r, selectRevision); err == nil && next.revision != known.revision {
		next.trees, err = readTrees(r)
	}
	if err != nil {
		return known, err
	}
	c.latest.Store(next)
	return next, nil
}

const (
	selectRevision = "SELECT revision FROM auth_grant_state"
	selectGrants   = "SELECT grantee, role_name, namespace, name_pattern, granted_at, granted_by FROM auth_grant"
)

func grantFields(g *access.Grant) []any {
	return []any{&g.Who, &g.Role, sqldb.AsJSON(&g.Namespace), &g.Name, &g.GrantedAt, &g.GrantedBy}
}

func readTrees(r sqldb.Reader) (map[string]*access.Tree, error) {
	all, err := sqldb.All(r, grantFields, selectGrants+" ORDER BY granted_at, grant_key")
	byGrantee, trees := map[string][]access.Grant{}, map[string]*access.Tree{}
	for _, g := range all {
		byGrantee[g.Who] = append(byGrantee[g.Who], g)
	}
	for who, grants := range byGrantee {
		trees[who] = access.NewTree(grants)
	}
	return trees, err
}
