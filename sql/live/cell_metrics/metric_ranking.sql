-- One row per readout and metric: its QDD over all plates' normalized cells, and its tests.
with strata as (
    select
        readout,
        metric,
        stratum,
        sum(n_cells) as n_cells,
        sum(n_cells * mean) as total,
        sum(n_cells * mean * mean + (n_cells - 1) * coalesce(sd * sd, 0)) as squares
    from stored.well_strata
    where mean is not null
    group by readout, metric, stratum
),

metrics as (
    select
        readout,
        metric,
        count(*) as n_strata,
        stored.qdd(
            list(total / n_cells),
            sum(total) / sum(n_cells),
            sqrt(greatest(sum(squares) - pow(sum(total), 2) / sum(n_cells), 0) / (sum(n_cells) - 1))
        ) as qdd,
        arg_max(stratum, total / n_cells) as highest,
        arg_min(stratum, total / n_cells) as lowest
    from strata
    group by readout, metric
),

-- The well is the unit of the test, since its cells are not independent.
differences as (
    select
        readout,
        metric,
        sum(if(well_strata.stratum = metrics.highest, 1, -1) * well_strata.mean) as difference
    from stored.well_strata
    inner join metrics using (readout, metric)
    where well_strata.stratum in (metrics.highest, metrics.lowest)
    group by well_strata.plate, well_strata.well, readout, metric
    having count(well_strata.mean) = 2
),

tests as (
    -- Single precision keeps differences tied if they differ only by rounding error.
    select
        readout,
        metric,
        signed_rank_p(list(difference::float::double)) as extremes_p
    from differences
    group by readout, metric
),

control_wells as (
    select
        readout,
        metric,
        role,
        sum(n_cells * stratum) / sum(n_cells) as mean_stratum
    from stored.well_strata
    where role in ('negative', 'positive')
    group by plate, well, readout, metric, role
),

shifts as (
    select
        readout,
        metric,
        avg(mean_stratum) filter (role = 'positive')
        - avg(mean_stratum) filter (role = 'negative') as control_shift,
        rank_sum_p(
            list(mean_stratum) filter (role = 'positive'),
            list(mean_stratum) filter (role = 'negative')
        ) as shift_p
    from control_wells
    group by readout, metric
),

results as (
    select
        readout,
        metric,
        case when metrics.n_strata > 1 then metrics.qdd end as qdd,
        -- The two extremes were selected among all pairs of strata: a Bonferroni correction.
        tests.extremes_p * metrics.n_strata * (metrics.n_strata - 1) / 2 as corrected_p,
        shifts.control_shift,
        coalesce(abs(shifts.control_shift) > 0.25 and shifts.shift_p < 0.01, false) as is_moved,
        case
            when metrics.n_strata = 1 then 'the metric has one value, or nearly, so one stratum'
            when metrics.qdd is null then 'the readout has one value'
        end as reason
    from metrics
    left join tests using (readout, metric)
    left join shifts using (readout, metric)
)

select
    readout,
    metric,
    case
        when qdd is not null
            then row_number() over (partition by readout order by round(qdd, 10) desc, metric asc)
    end as rank,
    qdd,
    case when qdd + corrected_p is not null then least(corrected_p, 1) end as rank_sum_p,
    control_shift,
    is_moved,
    reason
from results
