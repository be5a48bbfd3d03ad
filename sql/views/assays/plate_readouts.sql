-- One row per plate and readout that it holds: with assays, only those of the plate's assays.
-- batch: The plate's batch; NULL with no batches.
with plate_assays as (
    select distinct
        plate,
        assay
    from internal.assay_wells
)

select
    plates.plate,
    readouts.readout,
    readouts.measurement,
    readouts.assay,
    plate_batches.batch,
    coalesce(plate_batches.batch_order, 1) as batch_order
from main.plates
left join internal.plate_batches on plates.plate = plate_batches.plate
left join plate_assays on plates.plate = plate_assays.plate
inner join main.readouts on plate_assays.assay is not distinct from readouts.assay
