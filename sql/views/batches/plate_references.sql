-- One row per plate and readout: how the reference of the plate's batch was chosen.
-- batch: The plate's batch; NULL with no batches.
with states as (
    select distinct
        reference_candidates.readout,
        coalesce(plate_batches.batch_order, 1) as batch_order,
        reference_candidates.is_named,
        reference_candidates.is_pinned
    from internal.reference_candidates
    left join internal.plate_batches on reference_candidates.plate = plate_batches.plate
)

select
    plate_readouts.plate,
    readout,
    plate_readouts.batch,
    batch_order,
    states.is_named,
    states.is_pinned
from internal.plate_readouts
inner join states using (readout, batch_order)
