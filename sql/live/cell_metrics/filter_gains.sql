-- One row per readout and filter: whether it raises Z′, and whether it favours one control.
with controls as (
    select
        plate,
        readout,
        filtered.filter_name,
        filtered.role = 'positive' as is_positive,
        case when filtered.is_usable then filtered.raw_mean end as mean,
        unfiltered.raw_mean as baseline,
        100 * filtered.n_lost / unfiltered.n_cells as pct_lost,
        dense_rank() over (order by plate) as plate_number
    from stored.well_filters as filtered
    inner join stored.well_filters as unfiltered using (plate, well, readout)
    where
        filtered.role in ('negative', 'positive')
        and filtered.filter_name != 'none'
        and unfiltered.filter_name = 'none'
        and unfiltered.is_usable
),

plate_scores as (
    select
        readout,
        filter_name,
        z_prime(list(mean) filter (is_positive), list(mean) filter (not is_positive)) as z_prime,
        z_prime(
            list(baseline) filter (is_positive), list(baseline) filter (not is_positive)
        ) as baseline_z_prime
    from controls
    group by plate, readout, filter_name
),

scores as (
    select
        readout,
        filter_name,
        median(z_prime) as z_prime,
        median(baseline_z_prime) as baseline_z_prime
    from plate_scores
    group by readout, filter_name
),

tests as (
    select
        readout,
        filter_name,
        z_prime_gain_p(
            list(plate_number), list(is_positive::double), list(mean), list(baseline)
        ) as gain_p,
        avg(pct_lost) filter (not is_positive) as pct_lost_negative,
        avg(pct_lost) filter (is_positive) as pct_lost_positive,
        rank_sum_p(
            list(pct_lost) filter (is_positive), list(pct_lost) filter (not is_positive)
        ) as loss_p
    from controls
    group by readout, filter_name
)

select
    readout,
    filter_name,
    scores.z_prime,
    scores.baseline_z_prime,
    tests.gain_p,
    coalesce(scores.z_prime > scores.baseline_z_prime and tests.gain_p < 0.01, false) as is_gain,
    tests.pct_lost_negative,
    tests.pct_lost_positive,
    coalesce(
        abs(tests.pct_lost_positive - tests.pct_lost_negative) > 5 and tests.loss_p < 0.01, false
    ) as is_moved,
    case
        when tests.gain_p is null then 'no plate has 3 wells of each control that vary'
    end as reason
from scores
inner join tests using (readout, filter_name)
