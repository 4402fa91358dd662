-- What the table holds, as its writer counted it, so that a drop need not read storage to tell.
ALTER TABLE table_meta ADD COLUMN row_count BIGINT;
ALTER TABLE table_meta ADD COLUMN byte_count BIGINT;
