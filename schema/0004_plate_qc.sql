-- One row per readout: what it is, and its settings with the screen's filled in.
create table readouts (
    readout varchar not null,
    expression varchar not null,  -- The column or SQL expression that gives it.
    min_cells integer not null,  -- The fewest cells that make a well usable.
    min_z_prime double not null,  -- The lowest Z′ that passes.
    min_signal_to_background double,  -- The S/B limit that the user set; NULL if automatic.
    qe_bins integer not null,  -- How many bins span the QE range.
    max_homogeneous_qe double not null,  -- The highest QE of a homogeneous well.
    max_micro_nnrm double not null,  -- The highest nNRM of a large micro-heterogeneous well.
    max_pct_outliers double not null,  -- The %OL above which a well is flagged.
    max_qc_ks double,  -- The QC-KS limit that the user set; NULL if automatic.
    uses_mad_limit boolean not null  -- Whether the paper's formula is the plates' QC-KS limit.
);

-- One row per readout and plate that the user named as its reference.
create table named_references (
    readout varchar not null,
    plate varchar not null
);

-- One row per readout: which control is which.
create table readout_controls (
    readout varchar not null,
    signal_role varchar,  -- The control with the higher values; NULL with no controls.
    background_role varchar,  -- The other control; NULL with fewer than two kinds.
    is_named boolean not null  -- Whether the user named the reference plates.
);

-- One row per readout and reference plate, named or automatic.
create table reference_plates (
    readout varchar not null,
    plate varchar not null,
    is_left_out boolean not null,  -- Whether it was named but is unlike the other named plates.
    qc_ks_among_named double,  -- Its QC-KS against the most typical named plates.
    limit_among_named double  -- The limit that those typical plates set.
);

-- One row per readout: the constants that the reference plates give.
create table reference_constants (
    readout varchar not null,
    normalization varchar not null,  -- ratio, shift, two_point or none.
    signal_median double,  -- The median of the pooled raw signal-control cells.
    background_median double,  -- The median of the pooled raw background-control cells.
    qe_low double,  -- The start of the QE range, on the normalized scale.
    qe_high double,  -- The end of the QE range, on the normalized scale.
    histogram_low double,  -- The start of the stored histograms' 60 bins.
    histogram_high double  -- The end of those bins.
);

-- One row per readout and control that has a reference distribution.
create table reference_distributions (
    readout varchar not null,
    role varchar not null,
    n_cells bigint not null,  -- How many cells it pools.
    content_hash varchar not null  -- A hash of their values.
);

-- One row per cell of a reference distribution.
create table reference_cells (
    readout varchar not null,
    role varchar not null,
    value double not null  -- The cell's normalized value.
);

-- One row per plate and readout: its controls' pooled cells and its normalization.
create table plate_constants (
    plate varchar not null,
    readout varchar not null,
    signal_median double,  -- The median of the plate's raw signal-control cells.
    background_median double,  -- The median of the plate's raw background-control cells.
    scale double,  -- Normalized = raw × scale + shift; NULL if the plate cannot be normalized.
    shift double,  -- What is added after scaling.
    active_threshold double,  -- The raw value above which a cell counts as active.
    signal_varies boolean  -- Whether the signal-control cells hold more than one value.
);

-- One row per well and readout: its distribution, on the normalized scale.
create table well_metrics (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    role varchar not null,
    is_excluded boolean not null,  -- Whether a reviewer excluded the well.
    is_usable boolean not null,  -- Whether it has enough cells for indices and as a control.
    n_cells bigint not null,  -- Cells with a finite value.
    n_missing bigint not null,  -- Cells whose value is empty, NaN or infinite.
    raw_mean double,  -- The mean before normalization.
    raw_median double,  -- The median before normalization.
    raw_max double,  -- The highest value before normalization.
    n_at_max bigint,  -- How many cells have that value.
    mean double,  -- The mean.
    sd double,  -- The standard deviation, dividing by n − 1.
    median double,  -- The median.
    qe double,  -- Quadratic entropy: the spread, over the range in reference_constants.
    nnrm double,  -- Non-normality: the KS distance to a normal with the same mean and SD.
    pct_outliers double,  -- Percent of cells beyond 1.5 IQR from the quartiles.
    pct_active double,  -- Percent of cells above the plate's active_threshold.
    qc_ks double,  -- For a control well, the KS distance to its role's reference.
    heterogeneity varchar,  -- homogeneous, micro or macro; depends on the QE range.
    has_outliers boolean,  -- Whether pct_outliers is above its limit.
    reason varchar  -- Why some of the numbers are NULL.
);

-- Kept out of `main`, whose columns are all flat for the sake of BI tools.
create schema packed;

-- One row per well and readout: its histogram, on the grid in reference_constants.
create table packed.histograms (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    counts integer[] not null  -- Cells below the grid, in each of its 60 bins, and above it.
);

-- One row per readout: the limits that the reference plates give.
create table qc_limits (
    readout varchar not null,
    median_qc_ks double,  -- The median QC-KS of the reference's signal-control wells.
    mad_qc_ks double,  -- Their median absolute deviation.
    wells_per_plate double,  -- Their median number on a plate.
    max_well_qc_ks double,  -- The paper's limit, median + 3 × 1.4826 × MAD.
    max_qc_ks double,  -- The highest QC-KS with which a plate passes.
    reference_signal_to_background double,  -- The reference plates' S/B.
    min_signal_to_background double  -- The lowest S/B that passes; NULL where S/B has no meaning.
);

-- One row per plate and readout: each rule's measure, its limit, and whether it applies.
create table plate_qc (
    plate varchar not null,
    readout varchar not null,
    scale double,
    z_prime double,  -- Z′ of the controls' well means.
    signal_to_background double,  -- The signal control's raw mean over the background's.
    qc_ks double,  -- The mean QC-KS of the signal-control wells.
    min_z_prime double,
    min_signal_to_background double,  -- The lowest S/B that passes.
    max_qc_ks double,  -- The highest QC-KS that passes.
    max_well_qc_ks double,
    signal_role varchar,
    background_role varchar,
    n_signal_wells integer not null,  -- Usable signal-control wells.
    n_background_wells integer not null,  -- Usable background-control wells.
    fewest_control_wells integer,  -- Usable wells of the scarcer control that the plate needs.
    signal_mean double,  -- The mean of the signal control's raw well means.
    background_mean double,  -- The mean of the background control's raw well means.
    signal_median double,
    signal_varies boolean,
    qc_ks_among_named double,
    limit_among_named double,
    stray_wells varchar,  -- Control wells that lie nearer the other control's median.
    signal_applies boolean not null,  -- Whether the plate must have the signal control.
    background_applies boolean not null,  -- Whether it must have the background control.
    qc_ks_applies boolean not null,  -- Whether it has the wells for its shape to be judged.
    z_prime_applies boolean not null,  -- Whether it has the wells for Z′ and direction.
    signal_to_background_applies boolean not null,  -- Whether S/B is judged.
    variation_applies boolean not null,  -- Whether the signal control must vary.
    reference_applies boolean not null,  -- Whether it was compared with other named plates.
    reason varchar  -- Why some of the numbers are NULL.
);
