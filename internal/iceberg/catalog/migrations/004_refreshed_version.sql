-- The last version that came from the catalog that the table was imported from. Any later one was made here.
ALTER TABLE table_meta ADD COLUMN refreshed_version BIGINT;
