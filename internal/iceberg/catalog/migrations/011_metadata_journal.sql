-- Metadata files that have been committed and not yet synced. After a power cut they are written again from here.
CREATE TABLE metadata_journal (
    batch_id   {{.Key 26}} NOT NULL,
    entry_id   {{.Key 26}} NOT NULL,
    table_id   {{.Key 26}} NOT NULL,
    written_at BIGINT NOT NULL,
    location   {{.Text}} NOT NULL,
    content    {{.Text}} NOT NULL,
    -- 1 once a replay has begun. Only a replay then removes the row.
    replaying  INTEGER,
    PRIMARY KEY (batch_id, entry_id)
){{.Options}};
