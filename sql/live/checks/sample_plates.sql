-- One row per plate and readout: the plate-level inputs of sample_checks.
with fields as (
    select
        plate,
        well_metrics.readout,
        avg(wells.n_fields) as fields_per_well,
        quantile_disc(wells.n_fields, 0.5) as typical_fields
    from stored.well_metrics
    inner join stored.wells using (plate, well)
    -- A well with few cells has empty fields, and other controls may be cytotoxic.
    where
        well_metrics.is_usable
        and well_metrics.role in ('negative', 'sample')
    group by plate, well_metrics.readout
),

usual_fields as (
    select
        readout,
        comparison_plates.batch_order,
        -quantile_disc(-fields.fields_per_well, 0.5) as fields_per_well
    from fields
    inner join live.comparison_plates using (plate, readout)
    group by readout, comparison_plates.batch_order
)

select
    plate,
    readout,
    row_number() over (order by readout, batch_order, plate_order.arrival) - 1 as plate_index,
    dense_rank() over (order by readout, batch_order) - 1 as readout_index,
    plate_qc.scale,
    plate_qc.z_prime,
    plate_qc.min_z_prime,
    plate_qc.signal_role,
    plate_qc.signal_mean <= plate_qc.background_mean as is_reversed,
    readouts.measurement = 'cell_count' as is_count,
    plate_references.is_named or plate_references.is_pinned as is_named,
    comparison_plates.plate is not null as is_comparison,
    reference_constants.normalization in ('shift', 'two_point') as is_shifted,
    duplicate_plates.duplicate_of,
    coalesce(duplicate_plates.pct_duplicate_wells, 0) as pct_duplicate_wells,
    fields.fields_per_well,
    greatest(fields.typical_fields, usual_fields.fields_per_well) as usual_fields_per_well
from stored.plate_qc
inner join live.plate_order using (plate)
inner join stored.readouts using (readout)
inner join stored.plate_references using (plate, readout)
left join stored.reference_constants using (readout)
left join live.comparison_plates using (plate, readout, batch_order)
left join live.duplicate_plates using (plate, readout)
left join fields using (plate, readout)
left join usual_fields using (readout, batch_order)
