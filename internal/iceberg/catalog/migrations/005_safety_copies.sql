-- 1 if the table's local files have been given safety copies, and when those that got none are tried again.
ALTER TABLE indexed_table ADD COLUMN copied INTEGER;
ALTER TABLE indexed_table ADD COLUMN recount_at BIGINT;
CREATE INDEX indexed_table_recount ON indexed_table (recount_at){{.Sparse "recount_at"}};

-- The version up to which the table's past has been let go of, and until when that work rests.
ALTER TABLE indexed_table ADD COLUMN released_version BIGINT;
ALTER TABLE indexed_table ADD COLUMN rest_until BIGINT;
-- It rises when such work begins, which leaves alone the references that were recorded since.
ALTER TABLE indexed_table ADD COLUMN generation INTEGER DEFAULT 0 NOT NULL;
ALTER TABLE file_reference ADD COLUMN generation INTEGER DEFAULT 0 NOT NULL;

-- When a purge or a vacuum last finished removing files there.
ALTER TABLE location_claim ADD COLUMN emptied_at BIGINT;

-- How many files of a table the file system has refused to link, and why.
CREATE TABLE uncopied_files (
    table_id {{.Key 26}} NOT NULL,
    root     {{.Key 1024}} NOT NULL,
    files    BIGINT NOT NULL,
    flaw     {{.Key 255}} NOT NULL,
    remedy   {{.Key 255}} NOT NULL,
    PRIMARY KEY (table_id, root)
){{.Options}};

-- The files that a purge or a vacuum has removed, up to 1,000 in a row, as gzipped JSON in base64.
CREATE TABLE removed_files (
    deletion_id {{.Key 26}} NOT NULL,
    batch_id    {{.Key 26}} NOT NULL,
    files       {{.Text}} NOT NULL,
    PRIMARY KEY (deletion_id, batch_id)
){{.Options}};
