-- One row per migration that this file has been through.
create table schema_version (
    version integer not null,  -- The migration's number; the highest is the file's format.
    hetdb_version varchar not null,  -- The release that applied it.
    applied_at timestamp not null  -- When it was applied, in UTC.
);

-- One row per setting, defaults included; read one with setting('name').
create table settings (
    name varchar not null,  -- The key, with its TOML section before a dot.
    value varchar not null,  -- The value, as JSON.
    is_default boolean not null,  -- Whether the user has left it alone.
    shapes_verdicts boolean not null  -- Whether changing it makes plates unchecked.
);

-- One row per stage and plate that has been computed: what it was computed from.
create table stage_runs (
    stage varchar not null,  -- The stage, or `definitions` for the stored views and macros.
    plate varchar not null,  -- The plate; empty for a screen-wide stage.
    fingerprint varchar not null  -- A hash of the inputs.
);
