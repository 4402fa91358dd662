package store

import (
	"context"
	"time"

	"github.com/reprieve-project/reprieve/internal/james/keyspace"
)

// eventLasts is how long an event waits for a James that is down.
const eventLasts = 7 * 24 * time.Hour

// The parts of the extension, as each names itself.
const (
	Hook     = "hook"
	Listener = "listener"
)

// A Heartbeat is the last sign of life from a part of the extension in one James process. It is kept for a week.
type Heartbeat struct {
	Part string
	// Lenient says that the hook lets a deletion go on when it cannot pin.
	Lenient bool
	At      time.Time
}

// Heartbeats returns those of the given parts.
func (s Store) Heartbeats(ctx context.Context, parts ...string) ([]Heartbeat, error) {
	if found, err := s.hasTable(ctx, keyspace.ExtensionTable); err != nil || !found {
		return nil, err
	}
	rows, err := s.Gather(ctx, keyspace.In("SELECT part, value, writetime(value) AS written FROM "+keyspace.ExtensionTable+" WHERE part IN ?", parts))
	beats := make([]Heartbeat, len(rows))
	for i, row := range rows {
		beats[i] = Heartbeat{row.Text("part"), row.Text("value") == "delete", row.Written("written")}
	}
	return beats, err
}

// A Change says where Reprieve has changed something: in a whole mailbox or, if
// Message is set, under one UID. The extension looks at what is there, and tells James.
type Change struct {
	Mailbox keyspace.ID
	Name    string
	UID     int64
	Message keyspace.ID
	// Purged says that the mailbox is gone for good.
	Purged bool
}

// Announce leaves changes for the extension. Without one it does nothing.
func (s Store) Announce(ctx context.Context, user string, changes ...Change) error {
	if beats, err := s.Heartbeats(ctx, Listener); err != nil || len(beats) == 0 {
		return err
	}
	writes := make([]keyspace.Statement, len(changes))
	for i, c := range changes {
		var message keyspace.Cell
		if c.Message != (keyspace.ID{}) {
			message = c.Message[:]
		}
		writes[i] = keyspace.CQL("INSERT INTO "+keyspace.EventTable+" (id, mailbox, user, name, uid, message, purged) VALUES (?, ?, ?, ?, ?, ?, ?) USING TTL ?",
			keyspace.NewID(), c.Mailbox, user, c.Name, c.UID, message, c.Purged, int(eventLasts.Seconds()))
	}
	return s.ExecAll(ctx, writes)
}

// Unannounced returns the time of a change that still waits for the extension, if one does.
func (s Store) Unannounced(ctx context.Context) (oldest time.Time, err error) {
	rows, err := s.All(ctx, keyspace.CQL("SELECT id FROM "+keyspace.EventTable+" LIMIT 100"))
	for _, row := range rows {
		if at := row.ID("id").Time(); oldest.IsZero() || at.Before(oldest) {
			oldest = at
		}
	}
	return oldest, err
}
