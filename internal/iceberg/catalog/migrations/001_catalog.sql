-- A catalog that knows nothing of deletions. Times are microseconds since the epoch.

CREATE TABLE namespace_meta (
    namespace_id {{.Key 26}} NOT NULL PRIMARY KEY,
    -- Empty at the top level.
    parent_id    {{.Key 26}} NOT NULL,
    name_key     {{.Key 32}} NOT NULL,
    -- A JSON array of the names from the top level down.
    levels       {{.Text}} NOT NULL,
    properties   {{.Text}} NOT NULL,
    version      BIGINT NOT NULL,
    created_at   BIGINT NOT NULL
){{.Options}};
CREATE UNIQUE INDEX namespace_meta_name ON namespace_meta (name_key);
CREATE INDEX namespace_meta_parent ON namespace_meta (parent_id, namespace_id);

-- Tables and views, which share their names.
CREATE TABLE table_meta (
    table_id          {{.Key 26}} NOT NULL PRIMARY KEY,
    kind              {{.Key 16}} NOT NULL,
    namespace_id      {{.Key 26}} NOT NULL,
    name_key          {{.Key 32}} NOT NULL,
    name              {{.Text}} NOT NULL,
    table_uuid        {{.Key 45}} NOT NULL,
    metadata_location {{.Text}} NOT NULL,
    version           BIGINT NOT NULL,
    registered        INTEGER NOT NULL,
    adopted_at        BIGINT,
    -- 1 if the table has gc.enabled=false, and otherwise NULL.
    gc_disabled       INTEGER,
    created_at        BIGINT NOT NULL
){{.Roomy}};
CREATE UNIQUE INDEX table_meta_name ON table_meta (name_key);
CREATE INDEX table_meta_namespace ON table_meta (namespace_id, table_id);
CREATE INDEX table_meta_uuid ON table_meta (table_uuid);
CREATE INDEX table_meta_gc ON table_meta (gc_disabled){{.Sparse "gc_disabled"}};

-- A table's recent versions, in a ring of slots.
CREATE TABLE table_version (
    table_id          {{.Key 26}} NOT NULL,
    slot              INTEGER NOT NULL,
    version           BIGINT NOT NULL,
    metadata_location {{.Text}} NOT NULL,
    committed_at      BIGINT NOT NULL,
    PRIMARY KEY (table_id, slot)
){{.Roomy}};

CREATE TABLE table_column (
    table_id    {{.Key 26}} NOT NULL,
    ordinal     INTEGER NOT NULL,
    field_id    BIGINT NOT NULL,
    name        {{.Text}} NOT NULL,
    column_type {{.Text}} NOT NULL,
    required    INTEGER NOT NULL,
    doc         {{.Text}},
    PRIMARY KEY (table_id, ordinal)
){{.Roomy}};

CREATE TABLE table_owner (
    table_id {{.Key 26}} NOT NULL PRIMARY KEY,
    owner    {{.Text}} NOT NULL
){{.Options}};

CREATE TABLE table_tag (
    table_id {{.Key 26}} NOT NULL,
    tag      {{.Key 1020}} NOT NULL,
    PRIMARY KEY (table_id, tag)
){{.Options}};

-- Who uses, or once used, each location. A claim outlives its table.
CREATE TABLE location_claim (
    table_id   {{.Key 26}} NOT NULL,
    location   {{.Key 1024}} NOT NULL,
    state      {{.Key 16}} NOT NULL,
    allocated  INTEGER NOT NULL,
    changed_at BIGINT NOT NULL,
    PRIMARY KEY (table_id, location)
){{.Options}};
CREATE INDEX location_claim_location ON location_claim (location);

-- The outcome of each request that had an Idempotency-Key.
CREATE TABLE request_outcome (
    request_key {{.Key 32}} NOT NULL PRIMARY KEY,
    operation   {{.Key 32}} NOT NULL,
    outcome     {{.Text}} NOT NULL,
    created_at  BIGINT NOT NULL
){{.Options}};
CREATE INDEX request_outcome_age ON request_outcome (created_at);
