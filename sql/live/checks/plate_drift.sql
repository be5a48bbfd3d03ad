-- One row per dated plate and readout: the trend of its controls up to its date.
with plates as (
    select
        plate_qc.plate,
        plate_qc.readout,
        plate_readouts.batch_order,
        plates.acquired_at::date as acquired_on,
        unnest(['the control signal', 'S/B', 'the control window']) as measure,
        -- A small S/B hardly changes when the window between the controls shrinks.
        unnest([
            plate_qc.signal_mean,
            plate_qc.signal_to_background,
            (plate_qc.signal_mean - plate_qc.background_mean) * plate_qc.scale
        ]) as level
    from stored.plate_qc
    inner join stored.plate_readouts using (plate, readout)
    inner join stored.plates using (plate)
    where plates.acquired_at is not null
),

-- The plates of a day share their reagents, so a day counts once.
days as (
    select
        readout,
        batch_order,
        measure,
        acquired_on,
        acquired_on - date '2000-01-01' as day_number,
        ln(median(level)) as log_level
    from plates
    where level > 0
    group by readout, batch_order, measure, acquired_on
),

fits as (
    select
        readout,
        batch_order,
        measure,
        acquired_on,
        min(acquired_on) over up_to_date as first_day,
        count(*) over up_to_date - 2 as df,
        regr_slope(log_level, day_number) over up_to_date as slope,
        regr_syy(log_level, day_number) over up_to_date as level_sum_squares,
        regr_sxx(log_level, day_number) over up_to_date as day_sum_squares
    from days
    window up_to_date as (partition by readout, batch_order, measure order by acquired_on)
),

trends as (
    select
        *,
        slope * (acquired_on - first_day) as change,
        sqrt(greatest(level_sum_squares / day_sum_squares - slope * slope, 0) / df)
        * (acquired_on - first_day) as standard_error,
        -- The factor approximates Student's t for a two-sided p of 0.001.
        3.3 * exp(3.6 / df) * standard_error as noise
    from fits
    where df >= 3
)

select
    plates.plate,
    plates.readout,
    plates.measure as drifting_measure,
    trends.first_day as drifting_since,
    stored.finite(100 * (exp(trends.change) - 1)) as drift_change,
    stored.finite(100 * (exp(abs(trends.change)) - 1)) as drift,
    greatest(check_settings.max_drift, least(100 * (exp(trends.noise) - 1), 1e9)) as max_drift
from plates
inner join trends using (readout, batch_order, measure, acquired_on)
cross join live.check_settings
qualify
    row_number() over (
        partition by plates.plate, plates.readout
        order by
            abs(trends.change) - greatest(trends.noise, ln(1 + check_settings.max_drift / 100))
            desc,
            plates.measure asc
    ) = 1
