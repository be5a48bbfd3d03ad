-- One row per well and readout: its distribution, on the normalized scale.
with well_constants as (
    select
        well_roles.plate,
        well_roles.well,
        well_roles.readout,
        plate_distributions.content_hash,
        {
            'scale': plate_constants.scale,
            'shift': plate_constants.shift,
            'active_threshold': plate_constants.active_threshold,
            'qe_low': reference_constants.qe_low,
            'qe_high': reference_constants.qe_high,
            'qe_bins': readouts.qe_bins::double,
            'histogram_low': reference_constants.histogram_low,
            'histogram_high': reference_constants.histogram_high
        } as constants
    from stored.well_roles
    inner join stored.readouts using (readout)
    inner join stored.plate_constants using (plate, readout)
    inner join stored.reference_constants using (readout)
    left join stored.plate_distributions using (plate, readout, role)
),

measured as (
    select
        raw_lists.plate,
        raw_lists.well,
        raw_lists.readout,
        len(raw_lists.cells) as n_loaded,
        measure_well(raw_lists.cells, well_constants.constants, well_constants.content_hash) as raw
    from live.raw_lists
    left join well_constants using (plate, well, readout)
),

counted as (
    select
        plate,
        well,
        readout,
        well_counts.n_cells as cell_count
    from stored.well_counts
    inner join stored.readouts using (readout)
)

select
    well_roles.plate,
    well_roles.well,
    well_roles.readout,
    well_roles.role,
    well_roles.is_excluded,
    coalesce(measured.raw.n, counted.cell_count, 0)::bigint as n_cells,
    coalesce(measured.n_loaded, n_cells) - n_cells as n_missing,
    n_cells >= readouts.min_cells or counted.cell_count is not null as is_usable,
    control_thresholds.min_control_cells is not null
    and (is_usable or n_cells >= control_thresholds.min_control_cells) as is_usable_control,
    coalesce(measured.raw.mean, counted.cell_count) as raw_mean,
    coalesce(measured.raw.median, counted.cell_count) as raw_median,
    measured.raw.max as raw_max,
    measured.raw.n_at_max::bigint as n_at_max,
    stored.finite(raw_mean * plate_constants.scale + plate_constants.shift) as mean,
    stored.finite(measured.raw.sd * plate_constants.scale) as sd,
    stored.finite(raw_median * plate_constants.scale + plate_constants.shift) as median,
    if(is_usable, measured.raw.qe, null) as qe,
    if(is_usable, measured.raw.nnrm, null) as nnrm,
    if(is_usable, measured.raw.pct_outliers, null) as pct_outliers,
    measured.raw.pct_active,
    if(is_usable_control, measured.raw.qc_ks, null) as qc_ks,
    case
        when qe <= readouts.max_homogeneous_qe then 'homogeneous'
        when qe is null or nnrm is null then null
        -- The limit rises for few cells, as a small normal sample has a high nNRM by chance.
        when nnrm <= greatest(readouts.max_micro_nnrm, 1.03 / sqrt(n_cells)) then 'micro'
        else 'macro'
    end as heterogeneity,
    pct_outliers > readouts.max_pct_outliers as has_outliers,
    case
        when well_roles.is_excluded then 'the well is excluded'
        when readouts.measurement = 'cell_count' and not is_usable
            then 'it has no cells, but the plate''s export is incomplete'
        when not is_usable then format('fewer than {} cells have a value', readouts.min_cells)
        when plate_constants.scale is null then 'the plate cannot be normalized'
        when readouts.measurement = 'cell_count' then 'a count has no distribution of cells'
        when measured.raw.sd = 0 then 'all cells have the same value'
        when measured.raw.sd is null then 'the values are too large to square'
        when qe is null then 'the QE range is empty; set qe_range'
        when plate_constants.active_threshold is null then 'no control defines active cells'
    end as reason,
    coalesce(measured.raw.counts, list_resize([0], 62, 0)) as counts
from stored.well_roles
inner join stored.readouts using (readout)
left join stored.plate_constants using (plate, readout)
left join stored.control_thresholds using (plate, readout, role)
left join measured using (plate, well, readout)
left join counted using (plate, well, readout)
