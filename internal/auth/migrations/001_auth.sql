-- A secret is stored only as its SHA-256. Times are microseconds since the epoch.

-- A revoked token stays, so that an actor in the audit trail can still be traced.
CREATE TABLE auth_token (
    token_id    {{.Key 12}} NOT NULL PRIMARY KEY,
    secret_hash {{.Key 64}} NOT NULL,
    name        {{.Key 64}} NOT NULL,
    role_name   {{.Key 16}} NOT NULL,
    created_at  BIGINT NOT NULL,
    created_by  {{.Text}} NOT NULL,
    expires_at  BIGINT,
    revoked_at  BIGINT,
    revoked_by  {{.Text}}
){{.Options}};
CREATE UNIQUE INDEX auth_token_secret ON auth_token (secret_hash);

CREATE TABLE auth_session (
    secret_hash {{.Key 64}} NOT NULL PRIMARY KEY,
    -- NULL if an identity provider vouched for the caller.
    token_id    {{.Key 12}},
    name        {{.Text}} NOT NULL,
    role_name   {{.Key 16}} NOT NULL,
    expires_at  BIGINT NOT NULL
){{.Options}};
CREATE INDEX auth_session_expiry ON auth_session (expires_at);
