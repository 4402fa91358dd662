-- Times are microseconds since the epoch, and flags are 0 or 1.

CREATE TABLE entity_deletion (
    deletion_id          {{.Key 26}} NOT NULL PRIMARY KEY,
    entity_type          {{.Key 32}} NOT NULL,
    entity_id            {{.Key 255}} NOT NULL,
    entity_version       BIGINT NOT NULL,
    parent_id            {{.Key 255}},
    name                 {{.Text}} NOT NULL,
    namespace            {{.Text}} NOT NULL,
    details              {{.Text}},
    deleted_at           BIGINT NOT NULL,
    deleted_by           {{.Text}} NOT NULL,
    request_id           {{.Text}} NOT NULL,
    correlation_id       {{.Text}},
    purge_requested      INTEGER NOT NULL,
    follows              {{.Key 26}},
    -- What transitions change.
    state                {{.Key 16}} NOT NULL,
    revision             BIGINT NOT NULL,
    active_name_key      {{.Key 32}},
    active_entity_key    {{.Key 32}},
    pending              {{.Key 16}},
    pending_undo         INTEGER NOT NULL,
    step_at              BIGINT,
    retention_expires_at BIGINT NOT NULL,
    hold_reason          {{.Text}},
    purge_files          INTEGER NOT NULL,
    files_ordered        INTEGER NOT NULL,
    cleanup_status       {{.Key 16}},
    purge_job_id         {{.Key 128}},
    last_error           {{.Text}},
    purge_started_at     BIGINT,
    ended_at             BIGINT,
    restore_request      {{.Text}},
    restoration          {{.Text}},
    followed_by          {{.Key 26}},
    erased               INTEGER NOT NULL,
    -- What a purge writes as it goes.
    receipt              {{.Text}},
    kept_files           BIGINT,
    kept_bytes           BIGINT,
    -- Derived from the name and the namespace, for filters.
    name_hash            {{.Key 32}},
    root_hash            {{.Key 32}},
    lineage              {{.Text}},
    search_text          {{.Text}}
){{.Options}};
CREATE UNIQUE INDEX entity_deletion_name ON entity_deletion (active_name_key){{.Sparse "active_name_key"}};
CREATE UNIQUE INDEX entity_deletion_active ON entity_deletion (active_entity_key){{.Sparse "active_entity_key"}};
CREATE INDEX entity_deletion_state ON entity_deletion (state, deletion_id);
CREATE INDEX entity_deletion_entity ON entity_deletion (entity_id);
CREATE INDEX entity_deletion_parent ON entity_deletion (parent_id, state);
CREATE INDEX entity_deletion_named ON entity_deletion (name_hash, deletion_id);
CREATE INDEX entity_deletion_root ON entity_deletion (root_hash, deletion_id);

CREATE TABLE entity_deletion_audit (
    deletion_id    {{.Key 26}} NOT NULL,
    revision       BIGINT NOT NULL,
    event_id       {{.Key 26}} NOT NULL,
    event_type     {{.Key 32}} NOT NULL,
    entity_type    {{.Key 32}} NOT NULL,
    prior_state    {{.Key 16}},
    new_state      {{.Key 16}} NOT NULL,
    actor          {{.Text}} NOT NULL,
    request_id     {{.Text}},
    correlation_id {{.Text}},
    reason         {{.Text}},
    occurred_at    BIGINT NOT NULL,
    PRIMARY KEY (deletion_id, revision)
){{.Options}};
CREATE INDEX entity_deletion_audit_event ON entity_deletion_audit (event_id);
{{.AppendOnly "entity_deletion_audit" "deletion_id" "revision"}};

-- The primary key decides who holds a name: the entity, or its deletion if deletion_id is set.
CREATE TABLE entity_name (
    name_key    {{.Key 32}} NOT NULL PRIMARY KEY,
    entity_type {{.Key 32}} NOT NULL,
    entity_id   {{.Key 255}} NOT NULL,
    deletion_id {{.Key 26}}
){{.Roomy}};

-- A dead letter has no due_at.
CREATE TABLE event_delivery (
    delivery_id {{.Key 128}} NOT NULL PRIMARY KEY,
    listener    {{.Key 64}} NOT NULL,
    deletion_id {{.Key 26}} NOT NULL,
    revision    BIGINT NOT NULL,
    attempt     BIGINT NOT NULL,
    failures    INTEGER NOT NULL,
    due_at      BIGINT,
    last_error  {{.Text}}
){{.Options}};
CREATE INDEX event_delivery_due ON event_delivery (listener, due_at);

-- What the jobs of an active deletion must remember across a crash.
CREATE TABLE deletion_scratch (
    deletion_id {{.Key 26}} NOT NULL,
    item_key    {{.Key 255}} NOT NULL,
    item_value  {{.Text}} NOT NULL,
    PRIMARY KEY (deletion_id, item_key)
){{.Options}};

-- One row. Deletions read it and never lock it.
CREATE TABLE ledger_state (
    singleton       INTEGER NOT NULL PRIMARY KEY,
    ledger_id       {{.Key 26}},
    pause_revision  BIGINT NOT NULL,
    paused_at       BIGINT,
    paused_by       {{.Text}},
    pause_reason    {{.Text}},
    policy_revision BIGINT NOT NULL,
    policy_rules    {{.Text}}
){{.Options}};
INSERT INTO ledger_state (singleton, pause_revision, policy_revision) SELECT 1, 0, 0 WHERE NOT EXISTS (SELECT 1 FROM ledger_state);

-- The ledger's own copy of the mark that each store carries.
CREATE TABLE ledger_mark (
    store         {{.Key 32}} NOT NULL PRIMARY KEY,
    counter       BIGINT NOT NULL,
    token         {{.Key 26}} NOT NULL,
    written       INTEGER NOT NULL,
    last_event_id {{.Key 26}}
){{.Options}};
{{if .Latched}}
-- Stands in for shared row locks, which H2 lacks.
CREATE TABLE row_latch (bucket INTEGER NOT NULL, slot INTEGER NOT NULL, PRIMARY KEY (bucket, slot));
MERGE INTO row_latch KEY (bucket, slot) SELECT "X" / 64, MOD("X", 64) FROM SYSTEM_RANGE(0, 2047);
{{end}}
