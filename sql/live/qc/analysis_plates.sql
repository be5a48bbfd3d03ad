-- One row per plate and readout that the analyses use: validated, and neither failed nor rejected.
select
    plate,
    readout
from stored.plate_status
semi join stored.plate_readouts using (plate, readout)
where
    validated_at is not null
    and load_error is null
    and review is distinct from 'rejected'
    and (not needs_review or stored.setting('include_failed')::boolean)
