-- As much of retention_floor as a rule gave, and not the server's default. Only a catalog admin can purge within it.
ALTER TABLE table_meta ADD COLUMN ruled_floor BIGINT;
UPDATE table_meta SET ruled_floor = retention_floor WHERE ruled_floor IS NULL AND retention_floor > 0;
