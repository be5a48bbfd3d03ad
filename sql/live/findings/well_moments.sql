-- One row per usable well and readout: the L-moments on which shape hits are called.
with measured as (
    select
        plate,
        well,
        readout,
        l_moments(list(value)) as moments
    from stored.readout_values
    group by plate, well, readout
)

select
    plate,
    well,
    readout,
    measured.moments.l_scale * plate_constants.scale as l_scale,
    measured.moments.l_skewness,
    measured.moments.l_kurtosis,
    measured.moments.n_distinct::bigint as n_distinct
from measured
inner join stored.well_metrics using (plate, well, readout)
inner join stored.plate_constants using (plate, readout)
where well_metrics.is_usable
