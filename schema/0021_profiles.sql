alter table readouts
add column check_features boolean;  -- Whether its verdict includes the rule on all features.

-- One row per readout with check_features, batch and feature: what its QC-KS is measured against.
create table packed.feature_baselines (
    readout varchar not null,
    batch_order integer not null,
    feature varchar not null,
    normalization varchar not null,
    anchor_percentile integer not null,  -- The negative controls' percentile that is aligned.
    anchor double,  -- Its value in the reference.
    max_shift double,  -- The largest shift that normalization may apply.
    quantiles double[] not null,  -- 256 quantiles of the reference's negative-control cells.
    max_qc_ks double
);

-- One row per plate, readout with check_features, and feature: QC-KS of the negative controls.
create table feature_qc (
    plate varchar not null,
    readout varchar not null,
    feature varchar not null,
    n_wells integer not null,  -- Negative-control wells with enough cells that have a value.
    qc_ks double,  -- Their mean QC-KS; NULL if there are none.
    max_qc_ks double,  -- The feature's limit.
    is_changed boolean not null  -- Whether QC-KS is over the limit, or undefined.
);

-- One row per plate and readout with check_features: the share of its features that have changed.
create table feature_checks (
    plate varchar not null,
    readout varchar not null,
    n_features integer not null,  -- The features that vary in the reference's negative controls.
    n_changed integer,  -- Those whose QC-KS is over its limit, or undefined.
    pct_changed double,  -- Their share, in percent.
    max_pct_changed double,  -- The highest share that passes.
    feature_group varchar,  -- The channel, compartment or kind that they have most in common.
    n_group_features integer,  -- The number of features in that group.
    pct_changed_in_group double,  -- The percent of those that have changed.
    max_pct_changed_in_group double,  -- The highest such percent that passes.
    features_applies boolean not null,  -- Whether the features could be checked.
    feature_group_applies boolean not null,  -- Whether a changed feature is in a group.
    reason varchar  -- Why the features could not be checked.
);

-- One row per feature and positive control, if `hetdb profile` last found several such controls.
create table feature_controls (
    feature varchar not null,
    assay varchar,
    positive_control varchar not null,  -- The control's treatment, and its dose if it has several.
    n_plates integer not null,  -- Plates on which it could be compared with the negative controls.
    n_plates_passing integer not null,  -- Those that would pass Z′ and direction with it.
    z_prime double,  -- The plates' median Z′.
    control_ks double,  -- The plates' median KS distance between the two controls' cells.
    direction varchar not null  -- Whether it moves the feature `up` or `down` on most plates.
);

alter table feature_constants
add column positive_control varchar;  -- The best of several positive controls; NULL with only one.
