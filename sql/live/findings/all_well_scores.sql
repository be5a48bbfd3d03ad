-- One row per well and readout, failed plates included: its scores against its plate's baseline.
with plate_levels as (
    select
        plate,
        readout,
        any_value(measurement) = 'cell_count' as is_count,
        any_value(baseline) as baseline,
        count(*) filter (is_baseline) as n_baseline,
        avg(well_value) filter (is_baseline) as baseline_mean,
        stddev_samp(well_value) filter (is_baseline) as baseline_sd,
        median(well_value) filter (is_baseline) as baseline_median,
        1.4826 * mad(well_value) filter (is_baseline) as baseline_mad,
        avg(well_value) filter (is_positive) as positive_mean,
        list(well) as wells,
        list(role) as roles,
        list(well_value) as well_values,
        b_scores(
            list(stored.well_row(well)),
            list(stored.well_column(well)),
            list(well_value),
            list((is_usable and role = 'sample')::double)
        ) as b_scores
    from live.baseline_wells
    group by plate, readout
),

measured as (
    select
        * exclude (wells, roles, well_values, b_scores),
        unnest(wells) as well,
        unnest(roles) as role,
        unnest(well_values) as well_value,
        unnest(b_scores) as b_score
    from plate_levels
),

joined as (
    select
        measured.*,
        cell_scores.ssmd as cell_ssmd,
        cell_scores.signed_ks,
        cell_scores.raw_emd * abs(plate_constants.scale) as emd,
        cell_scores.pct_responding
    from measured
    left join live.cell_scores using (plate, well, readout)
    left join stored.plate_constants using (plate, readout)
)

select
    plate,
    well,
    readout,
    role,
    baseline,
    well_value,
    stored.finite(100 * well_value / baseline_mean) as pct_of_control,
    stored.finite(100 * (well_value - baseline_mean) / (positive_mean - baseline_mean))
        as pct_effect,
    stored.finite((well_value - baseline_mean) / baseline_sd) as z_score,
    stored.finite((well_value - baseline_median) / baseline_mad) as robust_z,
    b_score,
    if(is_count, z_score / sqrt(2), cell_ssmd) as ssmd,
    signed_ks,
    emd,
    pct_responding,
    case
        when well_value is null then 'too few cells have a value'
        when n_baseline = 0 then 'the plate has no usable baseline wells'
        when z_score is null or robust_z is null then 'the baseline wells are too few or too alike'
        when pct_of_control is null then 'the baseline wells'' mean is zero'
        when positive_mean is null then 'the plate has no usable positive control'
        when pct_effect is null then 'the positive control is no different from the baseline'
        when b_score is null then 'the sample wells do not fill a grid, as a B-score needs'
        when is_count then 'a count has no distribution of cells'
        when emd is null then 'the plate cannot be normalized'
    end as reason
from joined
