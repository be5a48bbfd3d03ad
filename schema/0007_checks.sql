-- One row per plate and readout: what the further checks measure on the plate alone.
create table plate_measures (
    plate varchar not null,
    readout varchar not null,
    ceiling double,  -- The raw value at which wells pile up; else the plate's highest.
    pct_clipped double,  -- Percent of signal-control cells in such piles; NULL for counts.
    n_piled_wells integer,  -- Wells with at least 5 cells, and 5%, at their highest value.
    n_crowded_wells integer,  -- Wells whose highest values are nearly, but not exactly, one value.
    crowd_spread double,  -- The spread of those wells' highest values, in cell SDs.
    top_spread double,  -- The spread of the brightest wells' highest values, in cell SDs.
    n_signal_cells bigint,  -- Cells in the usable signal-control wells.
    signal_max double,  -- The highest of them, normalized.
    typical_signal_max double,  -- The median of those wells' highest values, normalized.
    signal_well_sd double,  -- The SD of those wells' normalized means.
    robust_z_prime double,  -- Z′ from the medians and scaled MADs of the controls' well means.
    ssmd double,  -- The strictly standardized mean difference of the controls' well means.
    robust_ssmd double,  -- SSMD from their medians and scaled MADs.
    control_cv double,  -- The signal control's CV in percent, or a more variable background's.
    background_qc_ks double,  -- The mean QC-KS of the background-control wells.
    cells_per_well double,  -- The median cell count of the negative controls, else of samples.
    pct_sparse_wells double,  -- Percent of the wells in use that have too few cells.
    pct_missing double,  -- Percent of cells with no value.
    edge_difference double,  -- By what percent the outermost wells differ from like wells inside.
    edge_noise double,  -- The largest such difference that chance explains.
    line varchar,  -- The row or column that differs most surely from like wells elsewhere.
    line_difference double,  -- By what percent it differs.
    line_noise double  -- The largest such difference that chance explains.
);

-- One row per plate and readout: each further rule's measure, its limit, and whether it applies.
create table plate_checks (
    plate varchar not null,
    readout varchar not null,
    ceiling double,
    pct_clipped double,
    max_pct_clipped double,  -- The highest pct_clipped that passes.
    n_clipped_wells integer,  -- Wells that pile up at a ceiling, or end abruptly near one.
    max_clipped_wells integer,  -- The most such wells that pass.
    pct_tail_missing double,  -- Percent of the reference that lies above every signal-control cell.
    max_pct_tail_missing double,  -- The highest pct_tail_missing that passes.
    raw_signal_max double,  -- The highest raw value of a signal-control cell.
    robust_z_prime double,
    min_robust_z_prime double,  -- The lowest robust Z′ without a warning.
    ssmd double,
    min_ssmd double,  -- The lowest SSMD without a warning.
    control_cv double,
    max_control_cv double,  -- The highest control CV without a warning.
    background_role varchar,
    background_qc_ks double,
    max_background_qc_ks double,  -- The highest background_qc_ks without a warning.
    max_background_well_qc_ks double,  -- The QC-KS above which a background well is flagged.
    cells_per_well double,
    usual_cells_per_well double,  -- The median of cells_per_well over the plates of comparison.
    cell_count_fold double,  -- The larger of those two counts over the smaller.
    max_cell_count_fold double,  -- The highest cell_count_fold without a warning.
    pct_sparse_wells double,
    max_pct_sparse_wells double,  -- The highest pct_sparse_wells without a warning.
    pct_missing double,
    max_pct_missing double,  -- The highest pct_missing without a warning.
    edge_difference double,
    edge_effect double,  -- The size of edge_difference, without its sign.
    max_edge_effect double,  -- The highest edge_effect without a warning.
    line varchar,
    line_difference double,
    line_effect double,  -- The size of line_difference, without its sign.
    max_line_effect double,  -- The highest line_effect without a warning.
    drifting_measure varchar,  -- The measure with the clearer trend: the control signal, or S/B.
    drifting_since date,  -- The first date of that trend.
    drift_change double,  -- The trend's percent change from then to the plate's date.
    drift double,  -- By what percent the trend's higher end exceeds its lower.
    max_drift double,  -- The highest drift without a warning.
    clipping_applies boolean not null,  -- Whether pct_clipped is judged.
    clipped_wells_applies boolean not null,  -- Whether n_clipped_wells can fail the plate.
    missing_tail_applies boolean not null,  -- Whether pct_tail_missing is judged.
    shared_ceiling_applies boolean not null,  -- Whether n_clipped_wells can only give a warning.
    robust_z_prime_applies boolean not null,  -- Whether robust Z′ is judged.
    ssmd_applies boolean not null,  -- Whether SSMD is judged.
    control_cv_applies boolean not null,  -- Whether the control CV is judged.
    background_qc_ks_applies boolean not null,  -- Whether the background's QC-KS is judged.
    cell_count_applies boolean not null,  -- Whether the cell count is judged.
    sparse_wells_applies boolean not null,  -- Whether pct_sparse_wells is judged.
    missing_values_applies boolean not null,  -- Whether pct_missing is judged.
    edge_effect_applies boolean not null,  -- Whether the layout lets the edge be judged.
    line_effect_applies boolean not null,  -- Whether it lets a row or column be judged.
    drift_applies boolean not null  -- Whether there are enough dates for a trend.
);

-- One row per well, readout and thing that is amiss with it. A flag excludes nothing.
create table well_flags (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    flag varchar not null,  -- qc_ks, few_cells or replicate_outlier.
    observed double,  -- The well's QC-KS, its cell count, or its robust z among replicates.
    limit_value double,  -- The limit that it is beyond.
    reason varchar not null  -- What is amiss, in words.
);
