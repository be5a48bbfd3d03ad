-- One row per measure or fuzzy metric of a cell, whether or not the loaded columns give it.
create table metric_definitions (
    metric varchar not null,  -- The cell evaluation metric.
    kind varchar not null,  -- imaging (for filters), biology (for strata) or part (of a fuzzy one).
    is_fuzzy boolean not null,  -- Whether it combines membership functions.
    is_available boolean not null,  -- Whether the loaded columns give it.
    origin varchar not null  -- What it is computed from, or what it lacks.
);

-- One row per plate that membership functions or the classifier are drawn from.
create table metric_basis (
    plate varchar not null,
    is_training boolean not null  -- Whether it trains the classifier, or else gives default ranges.
);

-- One row per fuzzy metric and part: the function that maps the part to 0 to 1.
create table membership_functions (
    metric varchar not null,
    part varchar not null,  -- The measure or metric that the function takes.
    shape varchar not null,  -- rising, falling, gaussian, convex or falling_convex.
    low double,  -- Where the range starts; NULL where it is not bounded or not known.
    high double,  -- Where the range ends; NULL where it is not bounded or not known.
    is_default boolean not null  -- Whether the range comes from the reference's control cells.
);

-- One row per plate and imaging filter or adopted stratum: the values that it keeps.
create table filter_limits (
    plate varchar not null,
    filter_name varchar not null,  -- The filter; none and all stand for no and every filter.
    low double,
    high double
);

-- One row per well, readout and filter, whether or not the filters are switched on.
create table well_filters (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    filter_name varchar not null,
    role varchar not null,
    n_cells bigint not null,  -- Cells with a finite value that the filter keeps.
    n_lost bigint not null,  -- Cells with a finite value that the filter flags.
    is_usable boolean not null,
    raw_mean double
);

-- One row per plate, readout and filter; query the view filter_qc instead.
create table filter_distances (
    plate varchar not null,
    readout varchar not null,
    filter_name varchar not null,
    ks_distance double  -- The KS distance between the two controls' pooled cells.
);

-- One row per readout and filter: whether it raises Z′ by more than chance.
create table filter_gains (
    readout varchar not null,
    filter_name varchar not null,
    z_prime double,  -- The plates' median Z′ with the filter.
    baseline_z_prime double,  -- The plates' median Z′ in the same wells without it.
    gain_p double,  -- The one-sided p-value of the gain, by a jackknife over wells.
    is_gain boolean not null,  -- Whether Z′ rose and gain_p is below 0.01.
    pct_lost_negative double,  -- Percent of cells lost by the average negative-control well.
    pct_lost_positive double,  -- Percent of cells lost by the average positive-control well.
    is_moved boolean not null,  -- Whether the positive control's treatment moves the metric.
    reason varchar
);

-- One row per plate, metric and stratum that holds cells.
create table metric_strata (
    plate varchar not null,
    metric varchar not null,
    stratum integer not null,  -- The metric's quartile (or other quantile) on the plate, from 1.
    low double not null,  -- The stratum holds values above this; the first, from this.
    high double not null  -- The stratum holds values up to and including this.
);

-- One row per well, readout, metric and stratum that holds cells, after any filters.
create table well_strata (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    metric varchar not null,
    stratum integer not null,
    role varchar not null,
    n_cells bigint not null,
    is_usable boolean not null,
    raw_mean double,
    mean double,  -- The mean, on the normalized scale.
    sd double  -- The standard deviation, on the normalized scale.
);

-- One row per plate, readout, metric and stratum; query the view stratum_qc instead.
create table stratum_distances (
    plate varchar not null,
    readout varchar not null,
    metric varchar not null,
    stratum integer not null,
    ks_distance double,
    baseline_ks_distance double  -- The same with the cells of every stratum.
);

-- One row per readout and metric: how much the readout differs between the metric's strata.
create table metric_ranking (
    readout varchar not null,
    metric varchar not null,
    rank integer,  -- The metric's place by QDD, from 1 for the highest.
    qdd double,  -- The mean over strata of |stratum mean − overall mean| / overall SD.
    rank_sum_p double,  -- Wilcoxon's test, paired by well, of the two extreme strata's means.
    control_shift double,  -- The positive controls' mean stratum less the negative controls'.
    is_moved boolean not null,
    reason varchar
);

-- One row per readout: the best stratum in half of the control wells, judged in the other half.
create table stratum_choice (
    readout varchar not null,
    metric varchar,
    stratum integer,
    choosing_z_prime double,  -- The plates' median Z′ in the wells that chose; it flatters.
    held_out_z_prime double,  -- The plates' median Z′ in the other wells.
    baseline_z_prime double,  -- The plates' median Z′ in those other wells, with every stratum.
    gain_p double,
    is_gain boolean not null,
    reason varchar
);

-- One row per cell that the voting classifier has judged.
create table cell_calls (
    plate varchar not null,
    well varchar not null,
    source_id bigint not null,
    source_row bigint not null,
    votes integer not null,  -- How many metrics' models call the cell positive.
    cell_call integer  -- 1 for positive, 0 for negative, NULL with too few votes for either.
);

-- One row per model and vote threshold, judged on cells of wells that it was not trained on.
create table classifier_qc (
    model varchar not null,  -- global, voting, or the metric whose strata vote alone.
    min_votes integer,  -- The votes that a call needs.
    sensitivity double,  -- The share of the classified positive cells that are called positive.
    specificity double,  -- The share of the classified negative cells that are called negative.
    share_classified double not null,  -- The share of cells that get a call.
    roc_area double not null,  -- The area under the ROC curve.
    delong_p double,  -- DeLong's test against the global model, with wells as clusters.
    is_gain boolean not null  -- Whether roc_area is above the global model's, at p below 0.01.
);

-- One row per model and point of its ROC curve on held-out wells.
create table classifier_roc (
    model varchar not null,
    false_positive_rate double not null,  -- The share of negative cells above a threshold.
    true_positive_rate double not null  -- The share of positive cells above it.
);
