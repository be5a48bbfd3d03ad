-- One row per well and readout: its normalized values, as the list that the functions take.
select
    plate,
    well,
    readout,
    list(value) as cells
from stored.normalized_cells
group by plate, well, readout
