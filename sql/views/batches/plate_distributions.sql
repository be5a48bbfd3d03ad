-- One row per plate, readout and control: the reference distribution of the plate's batch.
select
    plate_readouts.plate,
    plate_readouts.readout,
    reference_distributions.role,
    reference_distributions.content_hash
from internal.plate_readouts
inner join internal.reference_distributions
    on
        plate_readouts.readout = reference_distributions.readout
        and plate_readouts.batch is not distinct from reference_distributions.batch
