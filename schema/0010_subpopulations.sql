-- One row per well and readout of the plates that did not fail: its chosen mixture.
create table well_subpopulations (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    n_cells bigint not null,
    finding varchar,  -- What the mixture shows, such as distinct, overlapping or too few cells.
    n_populations integer,  -- How many components of five cells or more can be told apart.
    k integer,  -- How many components the mixture has.
    k_aic integer,  -- How many the normal mixture with the lowest AIC has: the paper's choice.
    family varchar,  -- The components' distribution: normal or log-normal.
    cutoff double,  -- Parts the two largest distinct populations, equally many SDs from each.
    wh_index double,  -- The weighted heterogeneity index, on the normalized scale.
    log_likelihood double,  -- The mixture's log-likelihood, on the normalized scale.
    aic double,  -- Akaike's information criterion; lower is better.
    bic double,  -- The Bayesian information criterion; lower is better.
    reason varchar
);

-- One row per readout and set of replicate wells: the chosen mixture of their pooled cells.
create table treatment_subpopulations (
    readout varchar not null,
    replicate_group varchar not null,
    treatment varchar,
    dose double,
    n_wells integer not null,
    n_cells bigint not null,
    finding varchar,
    n_populations integer,
    k integer,
    k_aic integer,
    family varchar,
    cutoff double,
    wh_index double,
    log_likelihood double,
    aic double,
    bic double,
    reason varchar
);

-- One row per well and readout: the lists behind well_components and well_fits.
create table packed.well_mixtures (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    components struct(  -- The chosen mixture's components, in order of mean.
        weight double, mean double, sd double, location double, scale double,
        ashman_d double, cutoff double
    )[],
    fits struct(  -- Every mixture that was fitted.
        family varchar, k integer, log_likelihood double, aic double, bic double
    )[]
);

-- One row per readout and set of replicates: the lists behind their components and fits.
create table packed.treatment_mixtures (
    readout varchar not null,
    replicate_group varchar not null,
    components struct(
        weight double, mean double, sd double, location double, scale double,
        ashman_d double, cutoff double
    )[],
    fits struct(
        family varchar, k integer, log_likelihood double, aic double, bic double
    )[]
);
