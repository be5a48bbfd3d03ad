-- One row per measurement, compound, dose and assay, without failed plates: its wells' effect.
-- context: What its wells share besides the assay, such as a second agent, or ''.
-- pct_of_control: The wells' mean, as a percent of the negative controls of their plate and assay.
-- pct_of_control_se: The standard error of that mean between wells; NULL for one well.
-- pct_effect: The wells' mean, from 0 at those negative controls to 100 at the positive ones.
with wells as (
    select
        readout,
        role,
        treatment,
        dose,
        replicate_group,
        raw_mean,
        avg(raw_mean) filter (role = 'negative') over plate_wells as negative_mean,
        avg(raw_mean) filter (role = 'positive') over plate_wells as positive_mean
    from analysis_wells
    where is_usable and exists (select 1 from assays)
    window plate_wells as (partition by plate, readout)
),

scores as (
    select
        *,
        finite(100 * raw_mean / negative_mean) as pct_of_control,
        finite(100 * (raw_mean - negative_mean) / (positive_mean - negative_mean)) as pct_effect
    from wells
    where treatment is not null and role not in ('negative', 'empty')
)

select
    readouts.measurement,
    replicate_groups.treatment,
    replicate_groups.shared_context as context,
    replicate_groups.dose,
    replicate_groups.dose_unit,
    readouts.assay,
    assays.time_series,
    assays.assay_time,
    count(*) as n_wells,
    avg(scores.pct_of_control) as pct_of_control,
    stddev_samp(scores.pct_of_control) / sqrt(count(scores.pct_of_control)) as pct_of_control_se,
    avg(scores.pct_effect) as pct_effect,
    readouts.readout,
    assays.assay_order
from scores
inner join readouts on scores.readout = readouts.readout
inner join assays on readouts.assay = assays.assay
inner join replicate_groups on scores.replicate_group = replicate_groups.replicate_group
group by all
