-- What the table holds, as its writer counted it, so that a drop need not read storage to tell.
ALTER TABLE table_meta ADD COLUMN row_count BIGINT;
ALTER TABLE table_meta ADD COLUMN byte_count BIGINT;
-- 1 if those are from its metadata file, also where that gives none.
ALTER TABLE table_meta ADD COLUMN measured INTEGER;

-- The bytes of a table's safety copies whose files are gone, when they were last weighed.
CREATE TABLE copy_weight (
    table_id   {{.Key 26}} NOT NULL,
    byte_count BIGINT NOT NULL,
    PRIMARY KEY (table_id)
){{.Options}};
