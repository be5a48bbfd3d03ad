-- One row per component of the mixture chosen for a well, on the normalized scale.
-- component: Its number, from 1, in order of mean.
-- weight: Its fraction of the cells.
-- sd: Its standard deviation.
-- location: Its mean; for a log-normal component, that of the natural logarithm.
-- scale: Its SD; for a log-normal component, that of the natural logarithm.
-- ashman_d: Its separation from the next component; below 2 they overlap.
-- cutoff: The value equally many SDs from it and the next; NULL if they overlap.
with unnested as (
    select
        plate,
        well,
        readout,
        generate_subscripts(components, 1) as component,
        unnest(components) as part
    from packed.well_mixtures
)

select
    well_subpopulations.plate,
    well_subpopulations.well,
    well_subpopulations.readout,
    well_subpopulations.family,
    unnested.component::integer as component,
    unnested.part.weight,
    unnested.part.mean,
    unnested.part.sd,
    unnested.part.location,
    unnested.part.scale,
    unnested.part.ashman_d,
    unnested.part.cutoff
from unnested
inner join well_subpopulations using (plate, well, readout)
