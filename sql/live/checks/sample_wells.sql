-- One row per well in use and readout: the well-level inputs of sample_checks, as numbers.
with positions as (
    select
        well,
        coalesce(stored.well_row(well), 0) as row_number,
        coalesce(stored.well_column(well), 0) as column_number
    from stored.layout
    group by well
)

select
    plate,
    well_metrics.readout,
    well,
    positions.row_number,
    positions.column_number,
    well_metrics.role,
    well_metrics.is_usable,
    wells.n_cells is null as is_absent,
    -- A cytotoxic positive control has few cells, but still gives the window.
    if(well_metrics.is_usable or well_metrics.role = 'positive', well_metrics.raw_mean, null)
        as raw_mean,
    if(well_metrics.is_usable, well_metrics.sd, null) as sd,
    well_metrics.n_cells,
    layout.dose,
    -- Keys are cut to 52 bits, so that they are exact in a double.
    if(layout.treatment is null, null, hash(layout.treatment) >> 12) as treatment_key,
    case
        when layout.treatment is not null
            then hash(layout.treatment, replicate_groups.context, replicate_groups.plate_suffix)
        when layout.replicate_group is not null then hash(layout.replicate_group)
    end >> 12 as condition_key
from stored.well_metrics
inner join stored.layout using (plate, well)
inner join positions using (well)
left join stored.wells using (plate, well)
left join stored.replicate_groups using (replicate_group)
where well_metrics.role != 'empty' and not well_metrics.is_excluded
