-- One row per replacement, removal or return of a plate's cells, and per review that this ended.
create table plate_events (
    happened_at timestamp not null,  -- When it happened, in UTC.
    plate varchar not null,
    event varchar not null,  -- replaced, removed, restored or review lapsed.
    details varchar not null  -- What changed, and through which file.
);

-- One row per export and plate that `hetdb remove` deleted, and that later loads leave out.
create table removed_sources (
    plate varchar not null,
    barcode varchar not null,
    repeats varchar not null,
    path varchar not null,
    content_hash varchar not null,
    name_in_path varchar  -- The plate name that the path gives, if the export was renamed.
);

-- One row per export and plate that could not be loaded, until the export loads or is gone.
create table load_errors (
    path varchar not null,
    file_name varchar not null,  -- The export's name, without its directory.
    barcode varchar,
    message varchar not null,  -- Why it could not be loaded, without directories.
    first_seen_at timestamp not null  -- When a load first met this error, in UTC.
);

-- One row per plate map and suite file that the layout or the verdicts were computed from.
create table input_files (
    kind varchar not null,  -- plate map or suite.
    path varchar not null,
    content_hash varchar not null
);

alter table sources add column name_in_path varchar;
alter table reviews add column value_hashes varchar;  -- A hash of each judged column, as JSON.

comment on column reviews.cells_fingerprint is
'The fingerprint of the plate when it last held the values that were judged.';
