-- The deletes that clients have made through the signer, and that have yet to take effect.
CREATE TABLE deferred_delete (
    -- Of a staged create, its UUID in base 32.
    table_id    {{.Key 26}} NOT NULL,
    location    {{.Key 1024}} NOT NULL,
    -- Set if the table had been dropped by then.
    deletion_id {{.Key 26}},
    due_at      BIGINT NOT NULL,
    -- 1 once a vacuum or a purge has set out to remove the file. It can then no longer be written.
    taken       INTEGER DEFAULT 0 NOT NULL,
    -- Of a staged create, its namespace and name as JSON.
    staged_as   {{.Text}},
    PRIMARY KEY (table_id, location)
){{.Options}};
CREATE INDEX deferred_delete_location ON deferred_delete (location);

-- The name by which a staged create's client asks for access to its files.
ALTER TABLE staged_location ADD COLUMN name_key {{.Key 32}};
CREATE INDEX staged_location_name ON staged_location (name_key);
