-- One row per readout, metric, stratum and set of replicate wells, without failed plates.
-- wells: The names of those wells.
-- n_wells: The replicate wells that have enough cells in the stratum.
-- robust_z: The wells' median robust z against their plates' sample wells in the same stratum.
-- is_hit: Whether |robust_z| is at least 3, and every well's z has the same sign.
with usable as (
    select well_strata.* from well_strata
    semi join internal.analysis_plates using (plate, readout)
),

stratum_wells as (
    select
        plate,
        well,
        readout,
        metric,
        stratum,
        role,
        raw_mean,
        -- Fewer than 20 samples are no reliable baseline, so the negative controls are used.
        role = if(
            count(*) filter (role = 'sample') over stratum_on_plate >= 20, 'sample', 'negative'
        ) as is_baseline
    from usable
    where is_usable and role in ('sample', 'negative')
    window stratum_on_plate as (partition by plate, readout, metric, stratum)
),

baselines as (
    select
        plate,
        readout,
        metric,
        stratum,
        median(raw_mean) as centre,
        1.4826 * mad(raw_mean) as spread
    from stratum_wells
    where is_baseline
    group by plate, readout, metric, stratum
    having count(*) >= 4
),

scores as (
    select
        plate,
        stratum_wells.well,
        readout,
        metric,
        stratum,
        finite((stratum_wells.raw_mean - baselines.centre) / baselines.spread) as robust_z
    from stratum_wells
    inner join baselines using (plate, readout, metric, stratum)
    where stratum_wells.role = 'sample'
)

select
    scores.readout,
    scores.metric,
    scores.stratum,
    layout.replicate_group,
    min(layout.treatment) as treatment,
    min(layout.dose) as dose,
    string_agg(distinct scores.well, ', ' order by scores.well) as wells,
    count(*) as n_wells,
    median(scores.robust_z) as robust_z,
    abs(median(scores.robust_z)) >= 3
    and min(scores.robust_z) * max(scores.robust_z) > 0 as is_hit
from scores
inner join layout on scores.plate = layout.plate and scores.well = layout.well
where scores.robust_z is not null
group by scores.readout, scores.metric, scores.stratum, layout.replicate_group
