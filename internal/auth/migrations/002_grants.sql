-- What an identity provider said of the caller. The groups are a JSON array.
ALTER TABLE auth_session ADD COLUMN subject {{.Text}};
ALTER TABLE auth_session ADD COLUMN group_names {{.Text}};

-- grant_key is a hash of the grantee, the namespace and the pattern, which together have one role.
CREATE TABLE auth_grant (
    grant_key    {{.Key 32}} NOT NULL PRIMARY KEY,
    grantee      {{.Text}} NOT NULL,
    role_name    {{.Key 16}} NOT NULL,
    -- A JSON array of the names from the top level down.
    namespace    {{.Text}} NOT NULL,
    name_pattern {{.Text}} NOT NULL,
    granted_at   BIGINT NOT NULL,
    granted_by   {{.Text}} NOT NULL
){{.Options}};

-- One row. Whoever changes a grant sets a new revision, so that every replica reads them again.
CREATE TABLE auth_grant_state (
    singleton INTEGER NOT NULL PRIMARY KEY,
    revision  {{.Key 26}} NOT NULL
){{.Options}};
INSERT INTO auth_grant_state (singleton, revision) SELECT 1, '0' WHERE NOT EXISTS (SELECT 1 FROM auth_grant_state);
