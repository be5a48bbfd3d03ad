-- One row per usable control well and readout: its finite raw values.
with filtered_values as (  -- noqa: ST03
    select * from stored.readout_values
)

select
    plate,
    well,
    readout,
    role,
    cells
from live.list_control_cells('filtered_values')
