-- One row per decision that a person recorded, on a plate or on one of its wells.
create table reviews (
    review_id integer not null,  -- The decision's number; a later one overrules an earlier one.
    reviewed_at timestamp not null,  -- When it was recorded, in UTC.
    plate varchar not null,
    well varchar,  -- The well that was excluded or included again; NULL for the whole plate.
    decision varchar not null,  -- accepted, rejected, cleared, excluded or included.
    reviewer varchar not null,  -- Who decided.
    reason varchar not null,  -- Why.
    cells_fingerprint varchar not null,  -- The plate's cells then; new cells need a new decision.
    known_failures varchar  -- The readouts and rules that the plate failed then, one a line.
);

-- One row per channel and present failure that it has been told of.
create table notifications (
    channel varchar not null,  -- slack, teams or email.
    plate varchar not null,
    readout varchar not null,
    rule varchar not null,
    cells_fingerprint varchar not null,
    sent_at timestamp not null  -- When the message went, in UTC.
);

-- One row per plugin that has added to this file. Nothing named here is ever run from here.
create table plugins (
    plugin varchar not null,  -- The name of its folder or entry point.
    fingerprint varchar not null,  -- A hash of its files.
    stored_tables varchar not null  -- The tables that hold its views' rows, separated by spaces.
);
