-- One row: a hash of every input of the feature profile.
with facts as (
    select fingerprint as fact from internal.plate_inputs
    union all
    select name || value as fact from main.settings
    where shapes_verdicts and name != 'readouts'
)

select sum(md5_number_lower(fact))::varchar as fingerprint
from facts
