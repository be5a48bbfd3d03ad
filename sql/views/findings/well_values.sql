-- One row per well and readout, `cell_count` included, failed plates too: the value to score.
select
    plate,
    well,
    readout,
    role,
    is_usable,
    case when is_usable then raw_mean end as well_value,
    assay,
    measurement
from main.well_metrics
where not is_excluded
union all
select
    plate,
    well,
    readout,
    role,
    coalesce(n_cells >= main.setting('min_cells')::int, false) as is_usable,
    n_cells as well_value,
    assay,
    'cell_count' as measurement
from internal.well_counts
-- As a readout of its own, the count is in well_metrics.
anti join main.readouts using (readout)
