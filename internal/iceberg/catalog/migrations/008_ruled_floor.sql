-- As much of retention_floor as only a catalog admin can purge within: what a rule gave, or what a writer took to other admins.
ALTER TABLE table_meta ADD COLUMN ruled_floor BIGINT;
UPDATE table_meta SET ruled_floor = retention_floor WHERE ruled_floor IS NULL AND retention_floor > 0;
