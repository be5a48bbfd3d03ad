-- One row per readout, compound and measure: its four-parameter logistic fit. A readout with no
-- doses has no rows.
with points as (
    select
        points.readout,
        points.treatment,
        points.context,
        points.dose,
        if(points.dose > 0, layout.dose_unit, null) as dose_unit,
        -- As a readout, the cell count is the response, not a reason to doubt it.
        if(wells.measurement = 'cell_count', null, wells.n_cells + wells.n_missing) as cell_count,
        unnest(['mean', 'pct_active']) as measure,
        unnest(if(points.dose is null, null, [points.mean, points.pct_active])) as response,
        -- One cell is added to each side of the binomial, so that 0% and 100% have a variance.
        unnest([
            wells.sd * wells.sd,
            (points.pct_active + 100 / wells.n_cells)
            * (100 - points.pct_active + 100 / wells.n_cells)
        ]) / wells.n_cells as sampling_variance
    from stored.dose_response_points as points
    inner join stored.layout using (plate, well)
    inner join stored.well_metrics as wells using (plate, well, readout)
    qualify bool_or(points.dose != 0) over (partition by points.readout)
),

by_dose as (
    select
        readout,
        treatment,
        context,
        measure,
        dose,
        dose_unit,
        avg(response) as level,
        stddev_samp(response) as spread,
        list(dose) as doses,
        list(response) as responses,
        list(sampling_variance) as sampling_variances,
        avg(cell_count) as cell_count
    from points
    group by readout, treatment, context, measure, dose, dose_unit
),

fitted as (
    select
        readout,
        treatment,
        context,
        measure,
        count(distinct dose_unit) > 1 as mixes_units,
        if(count(distinct dose_unit) > 1, null, min(dose_unit)) as dose_unit,
        _fit_dose_series(
            if(count(distinct dose_unit) > 1, null, flatten(list(doses))),
            if(count(distinct dose_unit) > 1, null, flatten(list(responses))),
            if(count(distinct dose_unit) > 1, null, flatten(list(sampling_variances)))
        ) as fit,
        -- The highest dose keeps under a third of the cells, or under half and no usable well.
        arg_max(cell_count * if(level is null, 2, 3), dose) < max(cell_count) as loses_cells,
        count(dose) as n_listed,
        count(level) as n_measured,
        count(spread) filter (dose > 0) as n_replicated,
        1 - 6 * avg(spread) / (max(level) - min(level)) as v_factor,
        min(dose) filter (dose > 0 and level is not null) as lowest_dose,
        max(dose) filter (level is not null) as highest_dose
    from by_dose
    group by readout, treatment, context, measure
),

second_agents as (
    select distinct
        context,
        second_agent,
        second_dose,
        second_dose_unit
    from stored.replicate_groups
),

-- Cell loss explains a missing or doubtful EC50, but does not discard one that is well determined.
classified as (
    select
        *,
        case
            when mixes_units then 'mixed_units'
            when n_listed > 0 and n_measured = 0 then 'not_measured'
            when loses_cells and fit['status'] not in ('fitted', 'below_range', 'negative_dose')
                then 'toxic'
            else fit['status']
        end as status,
        if(status in ('fitted', 'uncertain'), fit, null) as curve
    from fitted
)

select
    readout,
    treatment,
    context,
    measure,
    status,
    curve['ec50'] as ec50,
    curve['ec50_low'] as ec50_low,
    curve['ec50_high'] as ec50_high,
    dose_unit,
    curve['hill'] as hill,
    fit['direction'] as direction,
    curve['bottom'] as bottom,
    curve['top'] as top,
    fit['effect'] as effect,
    fit['auc'] as auc,
    fit['max_effect'] as max_effect,
    fit['max_effect_dose'] as max_effect_dose,
    fit['rss'] as rss,
    fit['r_squared'] as r_squared,
    fit['p_value'] as p_value,
    if(n_replicated > 0 and fit['rss'] is not null, stored.finite(v_factor), null) as v_factor,
    fit['n_doses'] as n_doses,
    fit['n_points'] as n_wells,
    lowest_dose,
    highest_dose,
    case
        when mixes_units then 'its doses are in different units'
        when n_listed = 0 then 'its wells have no doses; name their column with --dose-column'
        when n_measured = 0 and measure = 'mean' then 'no well is usable'
        when n_measured = 0 then 'no usable well has a %Active, which needs a control'
        when status = 'toxic' or (status = 'fitted' and loses_cells)
            then 'most cells are lost at the highest dose'
        when fit['reason'] is not null then fit['reason']
        when n_replicated = 0 then 'with one well a dose there is no V-factor'
    end as reason,
    second_agents.* exclude (context)
from classified
left join second_agents using (context)
