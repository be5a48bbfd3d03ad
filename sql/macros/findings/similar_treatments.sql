-- One row per other compound whose pooled distribution, at its most similar dose, is among the
-- `most` nearest to that of `of_treatment` at `at_dose` (NULL if it has no dose), nearest first.
-- Compounds are compared within each timepoint or other context.
create macro similar_treatments(of_readout, of_treatment, at_dose, most := 10) as table
-- The linter mistakes a macro's parameters for columns.
-- noqa: disable=LT02,AM07
with unpacked as (
    select
        treatment,
        dose,
        internal.replicate_context(treatment, replicate_group) as context,
        unnest(range(len(counts))) as bin,
        unnest(counts) as n_cells
    from analysis_wells
    inner join packed.histograms using (plate, well, readout)
    where readout = of_readout and treatment is not null and is_usable and mean is not null
),

binned as (
    select
        treatment,
        dose,
        context,
        bin,
        sum(n_cells)::double as n_cells
    from unpacked
    group by treatment, dose, context, bin
),

pooled as materialized (
    select
        treatment,
        dose,
        context,
        list(n_cells order by bin) as counts,
        sum(n_cells) as total
    from binned
    group by treatment, dose, context
),

target as materialized (
    select
        context,
        counts as target_counts,
        total as target_total
    from pooled
    where
        treatment = of_treatment
        -- Users type a dose with fewer digits than a dilution series has.
        and coalesce(abs(dose - at_dose) <= 1e-3 * dose, dose is null and at_dose is null)
),

nearest as (
    select
        treatment,
        dose,
        context,
        total::bigint as n_cells,
        internal.histogram_distance(counts, total, target_counts, target_total) as distance
    from pooled
    inner join target using (context)
    where treatment != of_treatment
    qualify row_number() over (partition by treatment, context order by distance, dose) = 1
)

select * from nearest
union all by name
select
    error(concat(
        'no well to analyse has "', of_treatment, '" at dose ', coalesce(at_dose::text, 'NULL'),
        ' for the readout "', of_readout, '". See analysis_wells.'
    )) as distance
from target
having count(*) = 0
order by distance, treatment
limit most
