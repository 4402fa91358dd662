-- 1 if the actor was no catalog admin, and otherwise NULL. Before grants only catalog admins could hold or extend.
ALTER TABLE entity_deletion_audit ADD COLUMN delegated INTEGER;

-- Who ordered the restore. A note can name its target, which others who may read the deletion may not see.
ALTER TABLE restore_report ADD COLUMN actor {{.Text}};
