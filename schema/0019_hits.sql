alter table well_moments add column n_distinct bigint;  -- The number of different values.

alter table hit_tests add column pct_shift double;  -- The shift, in percent of the baseline's mean.
alter table hit_tests add column pct_cell_count double;  -- Its cell count, in % of the baseline's.
alter table hit_tests add column has_cell_loss boolean;  -- Whether its wells clearly lost cells.
alter table hit_tests add column n_flagged_wells integer;  -- Its wells left out for a well flag.
alter table hit_tests add column is_discordant boolean;  -- Significant, but replicates disagree.

alter table hit_baselines add column corrections varchar;  -- Effects removed from the samples.
alter table hit_baselines add column direction varchar;  -- Required of a hit: up, down or both.
alter table hit_baselines add column min_effect double;  -- The required change, in percent.

-- One row per readout and sample well on which hits were tested; `hit_wells` holds those of hits.
create table tested_wells (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,
    replicate_group varchar not null,
    well_z double,  -- The well's distance from the baseline, in SDs.
    is_flagged boolean not null,  -- Whether it was left out because it is in well_flags.
    target varchar,  -- The well's gene or other target, as in target_hits.
    target_context varchar  -- The context of that row of target_hits.
);

-- One row per replicate group, with a column for each of the plate maps' own columns.
create table replicate_labels (
    replicate_group varchar not null
);

-- One row per readout, target (such as a gene) and context: its reagents' combined evidence.
create table target_hits (
    readout varchar not null,
    target varchar not null,  -- The gene or other target, as in the plate map.
    context varchar not null,
    direction varchar,  -- up or down, whichever has the stronger evidence.
    score double,  -- The z of the second strongest reagent in that direction, or of the only one.
    q double,  -- The lowest false discovery rate at which it is a hit.
    n_reagents integer not null,  -- The target's reagents in the plate maps.
    n_active_reagents integer not null,  -- Those that are active in that direction.
    is_hit boolean not null,  -- Whether it is a hit; two reagents must be active if it has two.
    has_cell_loss boolean not null,  -- Whether over half of its active reagents lost cells.
    reason varchar,
    assay varchar,
    measurement varchar
);

-- One row per readout, target, context and reagent (such as an siRNA), at its highest dose.
create table reagent_scores (
    readout varchar not null,
    target varchar not null,
    context varchar not null,
    reagent varchar not null,  -- The reagent, as in the plate map, or else its plate and well.
    wells varchar not null,
    n_wells integer not null,
    z double,  -- The shift of its wells' mean, in standard errors.
    mean_well_z double,  -- The mean distance of its wells from the baseline, in SDs.
    min_well_z double,  -- The lowest of those distances.
    max_well_z double,  -- The highest of those distances.
    pct_shift double,
    pct_cell_count double,
    is_active boolean not null  -- Whether it is active in its target's direction.
);

-- The next refresh resolves the layout again, which fills replicate_labels.
delete from stage_runs
where stage = 'layout';
