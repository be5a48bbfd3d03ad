-- One row per plate: its position in the order of arrival.
-- A plate that has had a verdict precedes every new plate, so a new plate cannot displace it.
with first_verdicts as (
    select
        plate,
        cells_fingerprint as fingerprint,
        min(validation_id) as validation_id
    from stored.verdicts
    group by plate, cells_fingerprint
)

select
    plate,
    row_number() over (
        order by first_verdicts.validation_id nulls last, plates.acquired_at nulls last, plate
    ) as arrival
from stored.plates
left join first_verdicts using (plate, fingerprint)
