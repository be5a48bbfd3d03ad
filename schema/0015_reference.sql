-- One row per readout and plate that was pinned as its reference; see also pinned_references.
create table reference_pins (
    readout varchar not null,
    plate varchar not null,
    pinned_at timestamp not null,  -- When the reference was pinned, in UTC.
    is_automatic boolean not null,  -- Whether a validation pinned it, and not `hetdb pin`.
    expression varchar not null,
    signal_role varchar,
    background_role varchar,
    cells_fingerprint varchar not null  -- The plate's cells when it was pinned, or last passed.
);

-- One row per readout and plate that the suites keep out of an automatic reference.
create table reference_exclusions (
    readout varchar not null,
    plate varchar not null,
    rule varchar not null  -- The first rule that it fails, of those that need no reference.
);

-- One row per readout and plate that the reference is chosen from, and the checks compare with.
create table reference_candidates (
    readout varchar not null,
    plate varchar not null
);

-- One row per plate and readout: the group of similar plates that it is in.
create table plate_groups (
    plate varchar not null,
    readout varchar not null,
    group_number integer,  -- 1 if it is like the reference, 2 in the largest other group, or NULL.
    group_difference varchar,  -- How group 2 differs from group 1, in words.
    first_group varchar,  -- The plates of group 1; a long list is shortened.
    second_group varchar,  -- The plates of group 2, if there are at least two.
    pct_smaller_group double,  -- The smaller group's percent of the plates in both groups.
    max_pct_smaller_group double not null,  -- The highest such percent that passes.
    two_groups_applies boolean not null  -- Whether it is in either group, with no fixed reference.
);

alter table readout_controls add column is_pinned boolean;  -- Whether the reference is pinned.

alter table reference_constants
add column anchor_percentile integer;  -- The percentile of the signal control that is aligned.
alter table reference_constants
add column signal_anchor double;  -- That percentile of the pooled raw signal-control cells.
alter table reference_constants
add column is_logarithmic boolean;  -- Whether the readout is a logarithm or an arcsinh.
alter table reference_constants
add column is_unscalable boolean;  -- Whether ties or a bound keep it from being normalized.

alter table well_metrics
add column is_usable_control boolean;  -- Whether it is a control with enough cells for its mean.

alter table qc_limits
add column n_reference_plates integer;  -- How many plates the limits are drawn from.
alter table qc_limits
add column reference_signal_mean double;  -- The mean of their signal control's raw well means.
alter table qc_limits
add column reference_window double;  -- That mean, less the background control's.
alter table qc_limits
add column reference_signal_sd double;  -- The median SD of the cells in a signal-control well.

alter table plate_qc
add column control_problem varchar;  -- Why it has no usable wells of a control that it needs.
alter table plate_qc
add column direction_problem varchar;  -- What it means that the signal is not above the background.
alter table plate_qc
add column low_signal_to_background_applies boolean;  -- Whether a low S/B is only a warning.
alter table plate_qc
add column is_export_incomplete boolean;  -- For cell_count, whether wells seem not to be exported.
alter table plate_qc
add column control_wells_applies boolean;  -- Whether it has signal-control wells to count.
alter table plate_qc
add column complete_export_applies boolean;  -- Whether the readout is cell_count, with controls.
