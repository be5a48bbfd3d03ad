-- One row per component of the mixture chosen for pooled replicates, on the normalized scale.
-- component: Its number, from 1, in order of mean.
-- weight: Its fraction of the cells.
-- sd: Its standard deviation.
-- location: Its mean; for a log-normal component, that of the natural logarithm.
-- scale: Its SD; for a log-normal component, that of the natural logarithm.
-- ashman_d: Its separation from the next component; below 2 they overlap.
-- cutoff: The value equally many SDs from it and the next; NULL if they overlap.
with unnested as (
    select
        readout,
        replicate_group,
        generate_subscripts(components, 1) as component,
        unnest(components) as part
    from packed.treatment_mixtures
)

select
    treatment_subpopulations.readout,
    treatment_subpopulations.replicate_group,
    treatment_subpopulations.treatment,
    treatment_subpopulations.dose,
    treatment_subpopulations.family,
    unnested.component::integer as component,
    unnested.part.weight,
    unnested.part.mean,
    unnested.part.sd,
    unnested.part.location,
    unnested.part.scale,
    unnested.part.ashman_d,
    unnested.part.cutoff
from unnested
inner join treatment_subpopulations using (readout, replicate_group)
