-- One row per well and readout of the plates that did not fail: its chosen mixture.
with fitted as (
    select
        analysis_wells.plate,
        analysis_wells.well,
        analysis_wells.readout,
        analysis_wells.n_cells,
        analysis_wells.mean is not null as is_normalized,
        readouts.min_cells,
        subpopulations_by(
            if(analysis_wells.is_usable, normalized_lists.cells, null),
            stored.setting('subpopulations.rule'),
            stored.setting('subpopulations.enough_cells')::double
        ) as model
    from stored.analysis_wells
    inner join stored.readouts using (readout)
    left join live.normalized_lists using (plate, well, readout)
)

select
    plate,
    well,
    readout,
    n_cells,
    unnest(model),  -- noqa: AL03
    stored.mixture_reason(model, n_cells, min_cells, is_normalized) as reason
from fitted
