-- Times are microseconds since the epoch, and flags are 0 or 1.

-- One row for each change to a table, a view or a namespace. No deletion stamps these rows.
CREATE TABLE catalog_change (
    change_id         {{.Key 26}} NOT NULL PRIMARY KEY,
    entity_type       {{.Key 16}} NOT NULL,
    entity_id         {{.Key 26}} NOT NULL,
    entity_version    BIGINT NOT NULL,
    changed_at        BIGINT NOT NULL,
    -- The end of the window in which it can be undone. NULL once the window has been closed for good.
    expires_at        BIGINT,
    actor             {{.Text}} NOT NULL,
    request_id        {{.Text}} NOT NULL,
    operation         {{.Key 16}} NOT NULL,
    summary           {{.Text}} NOT NULL,
    destructive       INTEGER NOT NULL,
    -- 1 if it may have taken snapshots or statistics out of the metadata.
    removes           INTEGER NOT NULL,
    rows_before       BIGINT,
    rows_after        BIGINT,
    namespace         {{.Text}} NOT NULL,
    name              {{.Text}} NOT NULL,
    -- Set where the change gave the entity a new metadata file.
    metadata_location {{.Text}},
    -- Set where it dropped the entity.
    deletion_id       {{.Key 26}},
    -- Derived from the path, for filters. name_key is set only where the entity took or left its name.
    name_key          {{.Key 32}},
    root_hash         {{.Key 32}} NOT NULL,
    lineage           {{.Text}} NOT NULL,
    -- What the change replaced, in the catalog's rows and in the metadata file.
    prior_state       {{.Text}} NOT NULL,
    prior_metadata    {{.Text}}
){{.Options}};
CREATE INDEX catalog_change_entity ON catalog_change (entity_id, change_id);
CREATE INDEX catalog_change_root ON catalog_change (root_hash, change_id);
CREATE INDEX catalog_change_name ON catalog_change (name_key){{.Sparse "name_key"}};

-- The name that a change moved an entity from. It is apart so that commits do not pay for its indexes.
CREATE TABLE catalog_move (
    change_id {{.Key 26}} NOT NULL PRIMARY KEY,
    entity_id {{.Key 26}} NOT NULL,
    namespace {{.Text}} NOT NULL,
    name      {{.Text}} NOT NULL,
    name_key  {{.Key 32}} NOT NULL,
    root_hash {{.Key 32}} NOT NULL,
    lineage   {{.Text}} NOT NULL
){{.Options}};
CREATE INDEX catalog_move_root ON catalog_move (root_hash, change_id);
CREATE INDEX catalog_move_name ON catalog_move (name_key);

-- One row, which says since when changes have been recorded.
CREATE TABLE history_state (
    singleton INTEGER NOT NULL PRIMARY KEY,
    began_at  BIGINT
){{.Options}};
INSERT INTO history_state (singleton) SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM history_state);
