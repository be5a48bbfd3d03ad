-- One row per plate and readout: the row of qc_limits that applies, which is that of its batch.
select
    plate_readouts.plate,
    qc_limits.*  -- noqa: AM04
from internal.plate_readouts
inner join main.qc_limits
    on
        plate_readouts.readout = qc_limits.readout
        and plate_readouts.batch is not distinct from qc_limits.batch
