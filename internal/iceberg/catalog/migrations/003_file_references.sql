-- In a location that a client chose, a table owns no file that is older than owned_since. NULL means any age.
ALTER TABLE location_claim ADD COLUMN owned_since BIGINT;
-- 1 if the location is only a write.data.path or the like.
ALTER TABLE location_claim ADD COLUMN data_path INTEGER DEFAULT 0 NOT NULL;

-- The locations that a staged create has taken.
CREATE TABLE staged_location (
    table_uuid  {{.Key 45}} NOT NULL,
    location    {{.Key 1024}} NOT NULL,
    allocated   INTEGER NOT NULL,
    owned_since BIGINT,
    staged_at   BIGINT NOT NULL,
    PRIMARY KEY (table_uuid, location)
){{.Options}};
CREATE INDEX staged_location_age ON staged_location (staged_at);

-- Each table whose files are not all purged. What it names in its home is not in file_reference.
CREATE TABLE indexed_table (
    table_id   {{.Key 26}} NOT NULL PRIMARY KEY,
    home       {{.Key 1024}},
    -- Why it cannot be read whole, and when that is tried again.
    unreadable {{.Text}},
    retry_at   BIGINT,
    -- A file that could not be read, and what reading it gave.
    gap_file      {{.Text}},
    gap_condition {{.Text}}
){{.Options}};
CREATE INDEX indexed_table_home ON indexed_table (home){{.Sparse "home"}};
CREATE INDEX indexed_table_retry ON indexed_table (retry_at){{.Sparse "retry_at"}};

CREATE TABLE file_reference (
    location {{.Key 1024}} NOT NULL,
    table_id {{.Key 26}} NOT NULL,
    kind     INTEGER NOT NULL,
    PRIMARY KEY (location, table_id)
){{.Options}};
CREATE INDEX file_reference_table ON file_reference (table_id, location);

-- Commits whose files are not in file_reference yet. Until due_at a task is left to its replica.
CREATE TABLE index_task (
    task_id  {{.Key 26}} NOT NULL PRIMARY KEY,
    table_id {{.Key 26}} NOT NULL,
    work     {{.Text}} NOT NULL,
    replica  {{.Key 26}},
    due_at   BIGINT NOT NULL
){{.Options}};
CREATE INDEX index_task_table ON index_task (table_id);

CREATE TABLE running_purge (
    table_id {{.Key 26}} NOT NULL,
    location {{.Key 1024}} NOT NULL,
    base     INTEGER NOT NULL,
    PRIMARY KEY (table_id, location)
){{.Options}};

CREATE TABLE purge_gate (
    slot   INTEGER NOT NULL PRIMARY KEY,
    -- How many purges have begun since it was last open.
    closed BIGINT NOT NULL
){{.Roomy}};
DELETE FROM purge_gate;
INSERT INTO purge_gate (slot, closed) VALUES (0, 0){{range $slot := 64}}{{if $slot}}, ({{$slot}}, 0){{end}}{{end}};

-- The purge of a table has left files for a keeper, and goes on when that has gone.
CREATE TABLE kept_for (
    keeper_id   {{.Key 26}} NOT NULL,
    table_id    {{.Key 26}} NOT NULL,
    deletion_id {{.Key 26}} NOT NULL,
    PRIMARY KEY (keeper_id, table_id)
){{.Options}};
CREATE INDEX kept_for_table ON kept_for (table_id);

-- Deletions of a table that lived on under another row, and has since been purged with its files.
CREATE TABLE succeeded_deletion (
    deletion_id {{.Key 26}} NOT NULL PRIMARY KEY
){{.Options}};

-- Every table from before the index is read in the background, and no purge runs ahead of that.
INSERT INTO indexed_table (table_id, home)
    SELECT table_id, COALESCE(MIN(CASE WHEN allocated = 1 THEN location END), MAX(location)) FROM location_claim
    WHERE state NOT IN ('pending', 'purged') AND table_id NOT IN (SELECT table_id FROM indexed_table) GROUP BY table_id;
INSERT INTO index_task (task_id, table_id, work, due_at)
    SELECT table_id, table_id, '{"whole":true}', 0 FROM indexed_table WHERE table_id NOT IN (SELECT task_id FROM index_task);
