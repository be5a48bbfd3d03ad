-- One row per mixture fitted to pooled replicates: each family, with one to three components.
-- is_chosen: Whether this is the mixture in treatment_subpopulations.
with candidates as (
    select
        readout,
        replicate_group,
        unnest(fits) as fit
    from packed.treatment_mixtures
)

select
    treatment_subpopulations.readout,
    treatment_subpopulations.replicate_group,
    treatment_subpopulations.treatment,
    treatment_subpopulations.dose,
    candidates.fit.family,
    candidates.fit.k,
    candidates.fit.log_likelihood,
    candidates.fit.aic,
    candidates.fit.bic,
    candidates.fit.family = treatment_subpopulations.family
    and candidates.fit.k = treatment_subpopulations.k as is_chosen
from candidates
inner join treatment_subpopulations using (readout, replicate_group)
