-- One row per readout: the best stratum in half of the control wells, tested in the other half.
with controls as (
    select
        plate,
        well,
        readout,
        role = 'positive' as is_positive,
        raw_mean as baseline,
        row_number() over (
            partition by plate, readout, role order by right(well, 2), well
        ) % 2 = 1 as is_selection_half,
        dense_rank() over (order by plate) as plate_number,
        count(*) over (partition by readout) as n_controls
    from stored.well_metrics
    where is_usable and not is_excluded and role in ('negative', 'positive')
),

candidates as (
    select
        controls.*,
        well_strata.metric,
        well_strata.stratum,
        well_strata.raw_mean as mean
    from controls
    inner join stored.well_strata using (plate, well, readout)
    inner join stored.metric_ranking using (readout, metric)
    where well_strata.is_usable and metric_ranking.qdd is not null
),

halves as (
    select
        readout,
        metric,
        stratum,
        is_selection_half,
        count(*) / any_value(n_controls) as well_fraction,
        z_prime(list(mean) filter (is_positive), list(mean) filter (not is_positive)) as z_prime,
        z_prime(
            list(baseline) filter (is_positive), list(baseline) filter (not is_positive)
        ) as baseline_z_prime
    from candidates
    group by plate, readout, metric, stratum, is_selection_half
),

scores as (
    select
        readout,
        metric,
        stratum,
        median(z_prime) filter (is_selection_half) as choosing_z_prime,
        median(z_prime) filter (not is_selection_half) as held_out_z_prime,
        median(baseline_z_prime) filter (not is_selection_half) as baseline_z_prime
    from halves
    group by readout, metric, stratum
    -- A stratum that leaves many wells with too few cells is not usable as a readout.
    having sum(well_fraction) >= 0.8
),

best as (
    select * from scores
    where choosing_z_prime is not null
    qualify row_number() over (
        partition by readout order by round(choosing_z_prime, 9) desc, metric asc, stratum asc
    ) = 1
),

tests as (
    select
        readout,
        z_prime_gain_p(
            list(candidates.plate_number),
            list(candidates.is_positive::double),
            list(candidates.mean),
            list(candidates.baseline)
        ) as gain_p
    from candidates
    inner join best using (readout, metric, stratum)
    where not candidates.is_selection_half
    group by readout
),

stratified as (
    select distinct readout from stored.stratum_distances
)

select
    readout,
    best.metric,
    best.stratum,
    best.choosing_z_prime,
    best.held_out_z_prime,
    best.baseline_z_prime,
    tests.gain_p,
    coalesce(
        best.held_out_z_prime > best.baseline_z_prime and tests.gain_p < 0.01, false
    ) as is_gain,
    case
        when best.metric is null
            then 'no stratum has enough cells in enough wells of both controls'
        when tests.gain_p is null then 'no plate has 6 wells of each control, to test a gain'
    end as reason
from stratified
left join best using (readout)
left join tests using (readout)
