-- One row per cell and readout: its value on the normalized scale.
-- value: The normalized value; NULL where it is missing or the plate has no scale.
select
    readout_values.plate,
    readout_values.well,
    readout_values.readout,
    readout_values.value * plate_constants.scale + plate_constants.shift as value,
    readout_values.source_id,
    readout_values.source_row
from readout_values
inner join plate_constants
    on
        readout_values.plate = plate_constants.plate
        and readout_values.readout = plate_constants.readout
