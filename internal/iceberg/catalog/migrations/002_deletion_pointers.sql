-- A row with a deletion_id belongs to that deletion.
ALTER TABLE namespace_meta ADD COLUMN deletion_id {{.Key 26}};
ALTER TABLE table_meta ADD COLUMN deletion_id {{.Key 26}};
ALTER TABLE table_version ADD COLUMN deletion_id {{.Key 26}};
ALTER TABLE table_column ADD COLUMN deletion_id {{.Key 26}};
ALTER TABLE table_owner ADD COLUMN deletion_id {{.Key 26}};
ALTER TABLE table_tag ADD COLUMN deletion_id {{.Key 26}};

-- The longest retention, in nanoseconds, of any name that a writer moved the table from.
ALTER TABLE table_meta ADD COLUMN retention_floor BIGINT;

-- Deleted rows may share a name, so the ledger's name table takes over from the unique indexes.
INSERT INTO entity_name (name_key, entity_type, entity_id)
    SELECT name_key, 'namespace', namespace_id FROM namespace_meta WHERE name_key NOT IN (SELECT name_key FROM entity_name);
INSERT INTO entity_name (name_key, entity_type, entity_id)
    SELECT name_key, kind, table_id FROM table_meta WHERE name_key NOT IN (SELECT name_key FROM entity_name);
{{.DropIndex "namespace_meta" "namespace_meta_name"}};
{{.DropIndex "table_meta" "table_meta_name"}};
