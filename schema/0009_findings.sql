-- One row per well and readout, failed plates included; `well_scores` leaves those out.
-- The readout `cell_count` scores each well's number of cells.
create table all_well_scores (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    role varchar not null,
    baseline varchar not null,  -- What the wells are compared with: negative or samples.
    well_value double,  -- What is scored: the well's raw mean, or its number of cells.
    pct_of_control double,  -- 100 × the value over the baseline wells' mean.
    pct_effect double,  -- 0 at the baseline wells' mean, 100 at the positive controls'.
    z_score double,  -- Distance from the baseline wells' mean, in their SDs.
    robust_z double,  -- Distance from the baseline wells' median, in 1.4826 × their MAD.
    b_score double,  -- Residual of the sample wells' median polish, in 1.4826 × its MAD.
    ssmd double,  -- SSMD of the well's cells against the baseline's; for counts, z / √2.
    signed_ks double,  -- KS distance to the baseline's pooled cells; positive when above them.
    emd double,  -- Earth mover's distance to the baseline's pooled cells, on the normalized scale.
    pct_responding double,  -- Percent of cells on the positive control's side of the best cut.
    reason varchar
);

-- One row per usable well and readout: the L-moments on which shape hits are called.
create table well_moments (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    l_scale double,  -- Half the mean distance between two cells, on the normalized scale.
    l_skewness double,  -- L-skewness: 0 if symmetric, positive with a tail of high cells.
    l_kurtosis double  -- L-kurtosis: 0.123 if normal, lower if two-peaked, higher with tails.
);

-- One row per readout and set of replicate wells: their cells pooled, on the normalized scale.
create table treatments (
    readout varchar not null,
    replicate_group varchar not null,  -- Names the set of replicate wells, as in layout.
    treatment varchar,
    dose double,
    role varchar not null,
    n_plates integer not null,  -- How many plates the wells are on.
    n_wells integer not null,  -- How many wells there are.
    n_cells bigint not null,
    mean double,
    sd double,
    median double,
    pct_active double,
    qe double,
    nnrm double,
    pct_outliers double,
    reason varchar
);

-- One row per readout, compound and measure: its four-parameter logistic fit.
create table dose_response (
    readout varchar not null,
    treatment varchar,
    context varchar not null,  -- The timepoint and replicate_columns that its wells share, or ''.
    measure varchar not null,  -- What was fitted: each well's mean, or its pct_active.
    status varchar not null,  -- fitted, uncertain, flat, above_range, below_range, or why not.
    ec50 double,  -- The dose halfway between the plateaus; NULL unless it is among those tested.
    ec50_low double,  -- The start of its 95% interval; NULL if that end is open.
    ec50_high double,  -- The end of its 95% interval; NULL if that end is open.
    dose_unit varchar,
    hill double,  -- The Hill slope, always positive.
    direction varchar,  -- Whether the response goes up or down.
    bottom double,  -- The lower plateau.
    top double,  -- The upper plateau.
    effect double,  -- The fitted change from the first dose, zero included, to the highest.
    rss double,  -- The residual sum of squares.
    r_squared double,  -- The share of the wells' variance that the curve explains.
    p_value double,  -- The F test of the curve against a constant.
    v_factor double,  -- 1 − 6 × the mean of the doses' SDs / the range of their means.
    n_doses integer not null,  -- Distinct doses, zero included.
    n_wells integer not null,
    lowest_dose double,  -- The lowest dose above zero.
    highest_dose double,  -- The highest dose.
    reason varchar
);

-- One row per readout and set of replicate sample wells, hit or not; `hits` holds the hits.
create table hit_tests (
    readout varchar not null,
    replicate_group varchar not null,
    treatment varchar,
    dose double,
    wells varchar not null,  -- The plate and name of its first few wells.
    n_wells integer not null,
    hit varchar,  -- mean, shape (a change that the mean misses), or NULL for neither.
    change varchar,  -- What changed, in words.
    replicates_agree boolean,  -- Whether it holds without its strongest well; NULL for one well.
    mean_shift double,  -- The wells' mean less the baseline's, on the normalized scale.
    mean_z double,  -- That shift in standard errors, from the variation between wells.
    mean_q double,  -- The lowest false discovery rate at which it is a hit by its mean.
    shape_z double,  -- The largest change of spread, skew or tails, in standard errors.
    shape_q double,  -- The lowest false discovery rate at which it is a hit by its shape.
    baseline varchar not null,
    reason varchar
);

-- One row per readout: the baseline against which hits were called, and why.
create table hit_baselines (
    readout varchar not null,
    baseline varchar,
    explanation varchar not null,  -- Why that baseline was taken, or why there is none.
    false_discovery_rate double not null,  -- The rate at which hits were called.
    replicate_correlation double  -- The correlation of replicate wells' shifts of the mean.
);

-- One row per usable well and readout: the class of its distribution's shape.
create table well_shapes (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    shape_class integer not null,  -- The cluster of histograms; class 1 has the highest values.
    tree_class integer,  -- The class that the decision tree gives from the three indices.
    forest_class integer,  -- The class that the forest gives; for at most 50,000 wells.
    split varchar  -- training or held_out; NULL for a well in neither.
);

-- One row per readout, shape class and bin: the mean histogram of the class's wells.
create table shape_classes (
    readout varchar not null,
    shape_class integer not null,
    n_wells integer not null,
    bin integer not null,  -- The bin's number, from 1; the end bins take what lies beyond them.
    bin_low double not null,  -- Where the bin starts.
    bin_high double not null,  -- Where the bin ends.
    fraction double not null  -- The share of cells in the bin.
);

-- One row per readout and classifier: how well the three indices predict the shape class.
create table shape_models (
    readout varchar not null,
    model varchar not null,  -- forest or tree.
    held_out_accuracy double,  -- Percent right among wells that it was not trained on.
    overall_accuracy double,  -- Percent right with the training wells too, as the paper counts.
    paper_accuracy double not null,  -- The paper's percent, on its own screen, counted that way.
    majority_accuracy double,  -- Percent right, held out, by always naming the commonest class.
    held_out varchar not null,  -- What was held out: plates, or wells if there is one plate.
    n_training integer not null,  -- Wells that it was trained on.
    n_held_out integer not null,  -- Wells that it was tested on.
    case_sql varchar  -- The tree as a SQL CASE over qe, nnrm and pct_outliers.
);

-- One row per readout, classifier, split and pair of classes: a cell of a confusion matrix.
create table shape_confusion (
    readout varchar not null,
    model varchar not null,
    split varchar not null,
    shape_class integer not null,
    predicted_class integer not null,  -- The class that the classifier gives.
    n_wells integer not null
);

-- One row per readout, classifier, index and class: how much the classifier needs the index.
create table shape_importances (
    readout varchar not null,
    model varchar not null,
    index_name varchar not null,  -- qe, nnrm or pct_outliers.
    shape_class integer,  -- The class; NULL for all classes together.
    importance double  -- Points of held-out accuracy that are lost when the index is shuffled.
);

-- One row per readout and leaf of the decision tree.
create table shape_rules (
    readout varchar not null,
    leaf integer not null,  -- The leaf's number.
    condition varchar not null,  -- The SQL condition on qe, nnrm and pct_outliers.
    shape_class integer not null,
    n_wells integer not null,  -- Training wells that meet the condition.
    pct_right double not null  -- Percent of them that are of this class.
);
