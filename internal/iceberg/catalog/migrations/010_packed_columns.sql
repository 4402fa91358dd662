-- The columns that follow the row's own, as JSON, so that a drop has few rows to stamp.
-- A row that an earlier release wrote has none.
ALTER TABLE table_column ADD COLUMN next_columns {{.Text}};
