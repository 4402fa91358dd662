-- The size of the data files that only the snapshots which a change expired had named.
ALTER TABLE catalog_change ADD COLUMN expired_bytes BIGINT;
CREATE INDEX catalog_change_expired ON catalog_change (expired_bytes){{.Sparse "expired_bytes"}};
