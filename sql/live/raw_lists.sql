-- One row per well and readout: its raw values, as the list that the functions take.
select
    plate,
    well,
    readout,
    list(value) as cells
from stored.readout_values
group by plate, well, readout
