-- What the entity held when it was deleted. NULL where that is not known.
ALTER TABLE entity_deletion ADD COLUMN row_count BIGINT;
ALTER TABLE entity_deletion ADD COLUMN byte_count BIGINT;

-- The attempts to take a name that the deletion reserves. They are no transitions: a job may make thousands.
ALTER TABLE entity_deletion ADD COLUMN refusals BIGINT;
ALTER TABLE entity_deletion ADD COLUMN refused_at BIGINT;
ALTER TABLE entity_deletion ADD COLUMN refused_by {{.Text}};

CREATE INDEX entity_deletion_actor ON entity_deletion ({{.Indexed "deleted_by"}}, deletion_id);
CREATE INDEX entity_deletion_kept ON entity_deletion (kept_files){{.Sparse "kept_files"}};

-- What became of each deletion in a restore of many. A report's id gives its time.
CREATE TABLE restore_report (
    report_id   {{.Key 26}} NOT NULL,
    ordinal     INTEGER NOT NULL,
    deletion_id {{.Key 26}} NOT NULL,
    outcome     {{.Key 16}} NOT NULL,
    note        {{.Text}},
    PRIMARY KEY (report_id, ordinal)
){{.Options}};
CREATE INDEX restore_report_deletion ON restore_report (deletion_id);
