-- One row per readout and set of replicate wells: the chosen mixture of their pooled cells.
with pooled as (
    select
        analysis_wells.readout,
        analysis_wells.replicate_group,
        min(analysis_wells.treatment) as treatment,
        min(analysis_wells.dose) as dose,
        count(*) as n_wells,
        sum(analysis_wells.n_cells)::bigint as n_cells,
        flatten(list(normalized_lists.cells)) as cells
    from stored.analysis_wells
    inner join live.normalized_lists using (plate, well, readout)
    where analysis_wells.replicate_group is not null and analysis_wells.mean is not null
    group by analysis_wells.readout, analysis_wells.replicate_group
),

fitted as (
    select
        pooled.*,
        readouts.min_cells,
        subpopulations_by(
            if(pooled.n_cells >= readouts.min_cells, pooled.cells, null),
            stored.setting('subpopulations.rule'),
            stored.setting('subpopulations.enough_cells')::double
        ) as model
    from pooled
    inner join stored.readouts using (readout)
)

select
    readout,
    replicate_group,
    treatment,
    dose,
    n_wells,
    n_cells,
    unnest(model),  -- noqa: AL03
    stored.mixture_reason(model, n_cells, min_cells, true) as reason
from fitted
