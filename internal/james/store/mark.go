package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
	"github.com/reprieve-project/reprieve/internal/problem"
)

const (
	markKey = "ledger"
	// leaseLasts is how long a worker that has died keeps others from a user's counters.
	leaseLasts = 30 * time.Second
	leasePoll  = 25 * time.Millisecond
)

// hasTable does not trust a layout that lacks one of Reprieve's tables, since it may be seconds old.
func (s Store) hasTable(ctx context.Context, name string) (bool, error) {
	if s.Layout.Table(name) != nil {
		return true, nil
	}
	_, found, err := s.One(ctx, keyspace.CQL("SELECT table_name FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?", s.Keyspace(), name))
	return found, err
}

func (s Store) createMarkTable(ctx context.Context) error {
	if found, err := s.hasTable(ctx, keyspace.MarkTable); err != nil || found {
		return err
	}
	return s.Exec(ctx, keyspace.CQL("CREATE TABLE IF NOT EXISTS "+keyspace.MarkTable+" (name text PRIMARY KEY, value text)"))
}

// ReadMark returns the ledger's mark, or [fs.ErrNotExist].
func (s Store) ReadMark(ctx context.Context) ([]byte, error) {
	found, err := s.hasTable(ctx, keyspace.MarkTable)
	var row keyspace.Row
	if found {
		row, found, err = s.One(ctx, keyspace.CQL("SELECT value FROM "+keyspace.MarkTable+" WHERE name = ?", markKey))
	}
	if err == nil && !found {
		err = fs.ErrNotExist
	}
	return row.Cell("value"), err
}

// WriteMark stores the ledger's mark, and creates its table if need be.
func (s Store) WriteMark(ctx context.Context, mark []byte) error {
	if err := s.createMarkTable(ctx); err != nil {
		return err
	}
	return s.Exec(ctx, keyspace.CQL("INSERT INTO "+keyspace.MarkTable+" (name, value) VALUES (?, ?)", markKey, string(mark)))
}

// Exclusively runs a short change to a user's counters while no other holder
// does, on any replica. Two that applied the same difference would double it.
// A holder, which is a deletion's id, may take over its own lease.
func (s Store) Exclusively(ctx context.Context, holder, user string, change func(context.Context) error) error {
	if err := s.createMarkTable(ctx); err != nil {
		return err
	}
	key := leaseKey(user)
	take := keyspace.CQL("UPDATE "+keyspace.MarkTable+" USING TTL ? SET value = ? WHERE name = ? IF value IN (null, ?)", int(leaseLasts.Seconds()), holder, key, holder)
	giveUp := time.After(2 * leaseLasts)
	for {
		taken, err := s.Apply(ctx, take)
		if err != nil {
			return err
		}
		if taken {
			break
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-giveUp:
			return problem.Unavailable.Errorf("other deletions keep the user's counters busy: try again")
		case <-time.After(leasePoll):
		}
	}
	leased, cancel := context.WithTimeoutCause(ctx, leaseLasts/2, problem.Unavailable.Errorf("Cassandra took too long to change the user's counters"))
	defer cancel()
	failure := change(leased)
	return cmp.Or(failure, s.Release(ctx, holder, user))
}

// Release ends a lease that a failed [Store.Exclusively] may have left.
func (s Store) Release(ctx context.Context, holder, user string) error {
	found, err := s.hasTable(ctx, keyspace.MarkTable)
	if found {
		_, err = s.Apply(ctx, keyspace.CQL("DELETE FROM "+keyspace.MarkTable+" WHERE name = ? IF value = ?", leaseKey(user), holder))
	}
	return err
}

// leaseKey is a hash too short to identify a user, so an erasure leaves no trace in it.
// Users whose hashes collide only wait for each other.
func leaseKey(user string) string {
	sum := sha256.Sum256([]byte(user))
	return "counters " + hex.EncodeToString(sum[:2])
}
