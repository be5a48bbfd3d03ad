-- One row per cell and readout: its most probable component in its well's and treatment's mixture.
-- value: The normalized value.
-- subpopulation: The most probable component of the well's mixture; see well_components.
-- probability: The probability that the cell belongs to it.
-- is_above_cutoff: Whether the cell lies above the well's cut-off; NULL if there is none.
-- treatment_subpopulation: The most probable component in treatment_components.
-- treatment_probability: The probability that the cell belongs to that one.
-- is_above_treatment_cutoff: Whether the cell lies above the pooled replicates' cut-off.
with models as (
    select
        per_well.plate,
        per_well.well,
        per_well.readout,
        per_well.family,
        per_well.cutoff,
        well_lists.components[1] as well_1,
        well_lists.components[2] as well_2,
        well_lists.components[3] as well_3,
        pooled.family as pooled_family,
        pooled.cutoff as pooled_cutoff,
        pooled_lists.components[1] as pooled_1,
        pooled_lists.components[2] as pooled_2,
        pooled_lists.components[3] as pooled_3
    from well_subpopulations as per_well
    inner join packed.well_mixtures as well_lists using (plate, well, readout)
    inner join layout using (plate, well)
    left join treatment_subpopulations as pooled using (readout, replicate_group)
    left join packed.treatment_mixtures as pooled_lists using (readout, replicate_group)
),

modelled as (
    select
        models.*,
        normalized_cells.source_id,
        normalized_cells.source_row,
        normalized_cells.value
    from normalized_cells
    inner join models using (plate, well, readout)
),

scored as (
    select
        plate,
        well,
        readout,
        source_id,
        source_row,
        value,
        cutoff,
        pooled_cutoff,
        finite(internal.component_score(value, family, well_1)) as well_score_1,
        internal.component_score(value, family, well_2) as well_score_2,
        internal.component_score(value, family, well_3) as well_score_3,
        finite(internal.component_score(value, pooled_family, pooled_1)) as pooled_score_1,
        internal.component_score(value, pooled_family, pooled_2) as pooled_score_2,
        internal.component_score(value, pooled_family, pooled_3) as pooled_score_3
    from modelled
),

assigned as (
    select
        *,
        internal.most_probable(well_score_1, well_score_2, well_score_3) as per_well,
        internal.most_probable(pooled_score_1, pooled_score_2, pooled_score_3) as pooled
    from scored
)

select
    assigned.plate,
    assigned.well,
    assigned.readout,
    assigned.source_id,
    assigned.source_row,
    assigned.value,
    assigned.per_well.component as subpopulation,
    assigned.per_well.probability,
    assigned.value > assigned.cutoff as is_above_cutoff,
    assigned.pooled.component as treatment_subpopulation,
    assigned.pooled.probability as treatment_probability,
    assigned.value > assigned.pooled_cutoff as is_above_treatment_cutoff
from assigned
