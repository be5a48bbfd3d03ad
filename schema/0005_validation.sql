-- One row per validation ever run.
create table validations (
    validation_id integer not null,  -- The validation's number; the highest is the latest.
    validated_at timestamp not null,  -- When it ran, in UTC.
    hetdb_version varchar not null,
    settings varchar not null  -- All settings at the time, as JSON.
);

-- One row per rule, checked on a plate and readout in one validation.
create table qc_results (
    validation_id integer not null,
    validated_at timestamp not null,
    plate varchar not null,
    readout varchar not null,
    rule varchar not null,  -- The rule's name.
    severity varchar not null,  -- critical fails the plate; warning and info do not.
    observed double,  -- The value that was judged.
    limit_value double,  -- The limit that it was judged against.
    passed boolean not null,  -- Whether the rule held.
    reason varchar  -- What is wrong, in words.
);

-- One row per plate and readout in each validation: the suites' verdict.
create table verdicts (
    validation_id integer not null,
    validated_at timestamp not null,
    plate varchar not null,
    readout varchar not null,
    status varchar not null,  -- passed, failed or unchecked.
    reasons varchar,  -- Why it failed or is unchecked.
    warnings varchar,  -- What deserves a look, but does not fail it.
    since timestamp not null,  -- When these cells first had this status, in UTC.
    is_new boolean not null,  -- Whether its status, or a rule that it fails, is new.
    failures varchar,  -- The readout with each rule that fails the plate, one a line.
    cells_fingerprint varchar not null,  -- A hash of the plate's cells.
    fingerprint varchar not null  -- A hash of all that the verdict depends on.
);

-- One row per validation, readout and plate of the reference that it was judged against.
create table reference_history (
    validation_id integer not null,
    readout varchar not null,
    plate varchar not null,
    is_named boolean not null
);

-- One row per plate and readout that the analyses use: not rejected, nor failed unless accepted.
create table analysis_plates (
    plate varchar not null,
    readout varchar not null
);
