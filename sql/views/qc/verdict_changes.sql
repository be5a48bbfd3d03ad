-- One row per validation in which a plate got its first verdict, a new status or a new failure.
-- previous_status: The status in the plate's previous validation; NULL for its first.
select
    validation_id,
    validated_at,
    plate,
    readout,
    lag(status) over (partition by plate, readout order by validation_id) as previous_status,
    status,
    reasons
from verdicts
qualify is_new
