-- The holds on namespaces that are in force. A row goes when its hold ends, and the
-- name with it: the audit trail has only the id.
CREATE TABLE namespace_hold (
    hold_id     {{.Key 26}} NOT NULL PRIMARY KEY,
    entity_type {{.Key 32}} NOT NULL,
    namespace   {{.Text}} NOT NULL,
    reason      {{.Text}} NOT NULL,
    placed_at   BIGINT NOT NULL,
    placed_by   {{.Text}} NOT NULL
){{.Options}};

-- One row. Whoever changes a hold locks it and sets a new revision; whoever starts a purge shares the lock.
CREATE TABLE hold_state (
    singleton {{.Key 8}} NOT NULL PRIMARY KEY,
    revision  {{.Key 26}} NOT NULL
){{.Options}};
INSERT INTO hold_state (singleton, revision) SELECT 'holds', '0' WHERE NOT EXISTS (SELECT 1 FROM hold_state);

-- The hold or the deletion whose end makes a parked delivery due.
ALTER TABLE event_delivery ADD COLUMN waits_for {{.Key 26}};
CREATE INDEX event_delivery_waits ON event_delivery (waits_for){{.Sparse "waits_for"}};

-- The changes for which a store's mark has yet to advance. Each has a row of its own, so that none waits for another.
CREATE TABLE ledger_change (
    store     {{.Key 32}} NOT NULL,
    change_id {{.Key 26}} NOT NULL,
    protects  INTEGER NOT NULL,
    PRIMARY KEY (store, change_id)
){{.Options}};

-- Since when the mark cannot be written.
ALTER TABLE ledger_mark ADD COLUMN failing_since BIGINT;
