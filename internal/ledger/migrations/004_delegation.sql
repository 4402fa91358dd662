-- 1 if the actor was no catalog admin, and otherwise NULL. Before grants only catalog admins could hold or extend.
ALTER TABLE entity_deletion_audit ADD COLUMN delegated INTEGER;
