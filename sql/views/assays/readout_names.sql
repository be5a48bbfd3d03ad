-- One row per readout that a result can have: those in `readouts`, and each assay's cell count.
select
    readout,
    measurement,
    assay
from main.readouts
union
select
    internal.readout_name('cell_count', assay) as readout,
    'cell_count' as measurement,
    assay
from main.readouts
