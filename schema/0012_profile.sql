-- One row per plate and feature, as `hetdb profile` last found them.
create table feature_plates (
    plate varchar not null,
    feature varchar not null,  -- A numeric column of the cells.
    n_wells integer not null,  -- Wells with enough cells that have a value.
    scale double,
    z_prime double,
    is_right_way_round boolean,  -- Whether the signal control is above the background.
    qc_ks double,  -- The mean QC-KS of the signal-control wells.
    control_ks double,  -- The KS distance between the two controls' pooled cells.
    qe double,  -- The median QE of the plate's wells.
    nnrm double,  -- The median nNRM of the plate's wells; NULL if all are constant.
    pct_outliers double  -- The median %OL of the plate's wells.
);

-- One row per feature: the constants with which `hetdb profile` last judged it.
create table feature_constants (
    feature varchar not null,
    signal_role varchar,
    normalization varchar not null,
    qe_low double,
    qe_high double,
    min_z_prime double not null,
    max_qc_ks double  -- The highest QC-KS with which a plate passes.
);
