-- One row per well and readout with replicates: how far it lies from them, in robust SDs.
with readouts as (
    select
        readout,
        any_value(reference_constants.normalization) as method,
        -- Noise grows with the level, so levels are compared as logarithms; asinh stays defined
        -- at zero. A readout that is shifted rather than scaled is compared as it is.
        if(method in ('shift', 'two_point'), 1e6, 0.1) * avg(well_metrics.sd) as asinh_scale
    from stored.well_metrics
    inner join stored.reference_constants using (readout)
    where well_metrics.is_usable
    group by readout
),

wells as materialized (
    select
        well_metrics.plate,
        well_metrics.well,
        well_metrics.readout,
        well_metrics.mean,
        readouts.asinh_scale,
        hash(well_metrics.readout, layout.replicate_group, well_metrics.role) as replicates,
        well_metrics.sd * well_metrics.sd / well_metrics.n_cells as variance,
        -- The medians of counts and calls are nearly all the same.
        if(readouts.method = 'none', well_metrics.mean, well_metrics.median) as level,
        asinh(level / readouts.asinh_scale) as log_level
    from stored.well_metrics
    inner join stored.layout using (plate, well)
    inner join readouts using (readout)
    where
        well_metrics.is_usable
        and well_metrics.sd is not null
        and layout.replicate_group is not null
        and readouts.asinh_scale > 0
),

centres as (
    select
        replicates,
        count(*) as n_wells,
        median(log_level) as log_level,
        median(mean) as mean,
        -- Both wells of a pair get the same score.
        if(n_wells = 2, max(variance), avg(variance)) as variance
    from wells
    group by replicates
    having n_wells > 1
),

deviations as materialized (
    select
        wells.*,
        centres.n_wells,
        centres.log_level as log_centre,
        -- Each of two lies half their difference from the centre, which halves its variance.
        if(centres.n_wells = 2, sqrt(2), 1) as weight,
        weight * abs(wells.log_level - centres.log_level) as log_deviation,
        weight * abs(wells.mean - centres.mean) as mean_deviation,
        greatest(wells.variance, centres.variance) as variance
    from wells
    inner join centres using (replicates)
),

noise as (
    select
        readout,
        1.4826 * median(log_deviation) as log_sd,
        1.4826 * median(mean_deviation) as mean_sd
    from deviations
    -- A group's median well has a deviation of zero, which would bias the estimate.
    where log_deviation > 0 and mean_deviation > 0
    group by readout
    having count(*) >= 10
),

compared as (
    select
        deviations.*,
        noise.log_sd,
        noise.mean_sd
    from deviations
    inner join noise using (readout)
)

select
    plate,
    well,
    readout,
    replicates,
    n_wells,
    level,
    asinh_scale * sinh(if(n_wells = 2, 2 * log_centre - log_level, log_centre)) as others_level,
    stored.finite(log_deviation / sqrt(
        log_sd * log_sd
        + variance
        / (asinh_scale * asinh_scale + greatest(level * level, others_level * others_level))
    )) as z,
    stored.finite(mean_deviation / sqrt(mean_sd * mean_sd + 2 * variance)) as z_of_mean
from compared
