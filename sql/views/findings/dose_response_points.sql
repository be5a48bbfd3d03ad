-- One row per compound and well that its curve is fitted to. The negative controls of the
-- compound's plates are its dose zero; for a combination, the wells with only its second agent are,
-- on the plates that have any. The treatment is NULL if the screen names none.
with nonempty_wells as materialized (
    select
        readout,
        treatment,
        internal.replicate_context(treatment, replicate_group) as context,
        internal.control_context(treatment, replicate_group) as control_context,
        replicate_group,
        plate,
        well,
        role,
        dose,
        case when is_usable then mean end as mean,
        case when is_usable then pct_active end as pct_active
    from analysis_wells
    where role != 'empty'
),

treated as (
    select * from nonempty_wells
    where role != 'negative'
    -- Where compounds have names, the wells without a name do not form a curve.
    qualify
        treatment is not null
        or (
            role = 'sample'
            and count(treatment) filter (role = 'sample') over (partition by readout) = 0
        )
),

in_series as materialized (
    select
        *,
        count(distinct dose) filter (dose > 0) over dose_series as dose_count,
        role = 'sample' or dose_count >= 3 as is_listed
    from treated
    window dose_series as (partition by readout, treatment, context)
),

series_plates as (
    select
        in_series.readout,
        in_series.treatment,
        in_series.context,
        in_series.control_context,
        in_series.plate,
        min(replicate_groups.zero_dose_group) as zero_dose_group,
        bool_or(in_series.dose = 0 and replicate_groups.second_agent is not null) as has_zero_dose
    from in_series
    left join replicate_groups on in_series.replicate_group = replicate_groups.replicate_group
    where
        in_series.is_listed and in_series.dose_count >= 2
        and in_series.dose is not null and in_series.mean is not null
    group by all
),

second_agent_wells as materialized (
    select
        series_plates.readout,
        series_plates.treatment,
        series_plates.context,
        series_plates.plate,
        nonempty_wells.well,
        0 as dose,
        nonempty_wells.mean,
        nonempty_wells.pct_active
    from series_plates
    inner join nonempty_wells
        on
            series_plates.plate = nonempty_wells.plate
            and series_plates.readout = nonempty_wells.readout
            and series_plates.zero_dose_group = nonempty_wells.replicate_group
    where nonempty_wells.mean is not null
),

controlled_plates as (
    select * from series_plates
    anti join second_agent_wells using (readout, treatment, context, plate)
    where not has_zero_dose
)

select
    readout,
    treatment,
    context,
    plate,
    well,
    dose,
    mean,
    pct_active
from in_series
where is_listed
union all
select * from second_agent_wells
union all
select
    readout,
    controlled_plates.treatment,
    controlled_plates.context,
    plate,
    nonempty_wells.well,
    0 as dose,
    nonempty_wells.mean,
    nonempty_wells.pct_active
from controlled_plates
inner join nonempty_wells using (plate, readout, control_context)
where nonempty_wells.role = 'negative'
