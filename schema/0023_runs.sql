-- One row per `hetdb run` that reached a verdict, including those that found nothing changed.
create table runs (
    ran_at timestamp not null,  -- When it ran, in UTC.
    validation_id integer not null,  -- The validation whose verdicts it reported.
    is_unchanged boolean not null  -- Whether it found nothing changed, and so did not validate.
);

-- One row for the latest validation and one for each output file: a hash of the state it left.
create table internal.state_hashes (
    name varchar not null,  -- validation, or a hash of the output's path.
    state_hash varchar not null  -- While the state has this hash, `hetdb run` skips that step.
);
