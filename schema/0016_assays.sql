-- One row per assay: a set of wells with its own controls. Empty in a screen without assays.
create table assays (
    assay varchar not null,  -- The assay, such as a cell line or timepoint; NULL with no assays.
    assay_order integer not null,  -- The order in which to show the assays, from 1.
    time_series varchar,  -- The assay's name without its timepoint; NULL if it has no timepoint.
    assay_time double  -- The timepoint as a number: in hours if it has a unit.
);

-- One row per assay and value that defines it.
create table assay_parts (
    assay varchar not null,
    defined_by varchar not null,  -- The column, or `timepoint`, or `wells` for named wells.
    part varchar not null  -- The value, which is a part of the assay's name.
);

-- One row per well that is in an assay.
create table assay_wells (
    plate varchar not null,
    well varchar not null,
    assay varchar not null
);

-- One row per plate, in a screen that is divided into batches: its lot or instrument.
create table plate_batches (
    plate varchar not null,
    batch varchar not null,  -- The batch, which has its own reference; NULL with no batches.
    batch_order integer not null  -- The batch's position in time, from 1; 1 with no batches.
);

alter table qc_limits add column batch varchar;  -- The batch; NULL with no batches.
alter table reference_cells add column batch varchar;  -- The batch; NULL with no batches.
alter table reference_distributions add column batch varchar;  -- The batch; NULL with no batches.
alter table reference_distributions
add column earlier_batch varchar;  -- The latest earlier batch that has this reference.
alter table reference_distributions
add column ks_to_earlier double;  -- The KS distance to that batch's reference, after normalization.
alter table reference_candidates
add column is_named boolean;  -- Whether the reference of the plate's batch is named.
alter table reference_candidates
add column is_pinned boolean;  -- Whether the reference of the plate's batch is pinned.

alter table readouts add column assay varchar;
alter table readouts add column measurement varchar;  -- The readout's name without its assay.
alter table plate_qc add column assay varchar;
alter table plate_qc add column measurement varchar;
alter table well_metrics add column assay varchar;
alter table well_metrics add column measurement varchar;
alter table all_well_scores add column assay varchar;
alter table all_well_scores add column measurement varchar;
alter table treatments add column assay varchar;
alter table treatments add column measurement varchar;
alter table hit_tests add column assay varchar;
alter table hit_tests add column measurement varchar;
alter table dose_response add column assay varchar;
alter table dose_response add column measurement varchar;

alter table metric_basis add column assay varchar;
alter table membership_functions add column assay varchar;
alter table filter_limits add column assay varchar;
alter table metric_strata add column assay varchar;
alter table classifier_qc add column assay varchar;
alter table classifier_roc add column assay varchar;
alter table feature_plates add column assay varchar;
alter table feature_constants add column assay varchar;

alter table replicate_groups add column assay varchar;
alter table replicate_groups add column shared_context varchar;  -- The context without the assay.

alter table reviews add column assay varchar;  -- The assay that was judged; NULL for all of them.
alter table reviews add column judged_wells varchar;  -- That assay's wells then, one a line.

update readouts set measurement = readout;
update plate_qc set measurement = readout;
update well_metrics set measurement = readout;
update all_well_scores set measurement = readout;
update treatments set measurement = readout;
update hit_tests set measurement = readout;
update dose_response set measurement = readout;

-- The next refresh resolves the layout again, which finds the assays.
delete from stage_runs
where stage = 'layout';
