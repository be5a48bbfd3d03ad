-- One row per mixture fitted to a well: each family, with one to three components.
-- is_chosen: Whether this is the mixture in well_subpopulations.
with candidates as (
    select
        plate,
        well,
        readout,
        unnest(fits) as fit
    from packed.well_mixtures
)

select
    well_subpopulations.plate,
    well_subpopulations.well,
    well_subpopulations.readout,
    candidates.fit.family,
    candidates.fit.k,
    candidates.fit.log_likelihood,
    candidates.fit.aic,
    candidates.fit.bic,
    candidates.fit.family = well_subpopulations.family
    and candidates.fit.k = well_subpopulations.k as is_chosen
from candidates
inner join well_subpopulations using (plate, well, readout)
