-- One row per readout and set of replicate wells that is a hit, by its mean or by its shape. The
-- plate maps' own columns come last.
-- strength_rank: From 1 in each readout and kind of hit, by z; each treatment's best dose is first.
with called as (
    select
        *,
        case hit when 'shape' then shape_z else abs(mean_z) end as strength,
        row_number() over (
            partition by readout, hit, coalesce(treatment, replicate_group)
            order by strength desc, replicate_group asc
        ) as dose_rank
    from hit_tests
    where hit is not null
)

select
    called.readout,
    called.treatment,
    called.dose,
    called.wells,
    called.hit,
    called.change,
    called.replicates_agree,
    called.n_wells,
    called.mean_shift,
    called.mean_z,
    called.mean_q,
    called.shape_z,
    called.shape_q,
    called.baseline,
    called.replicate_group,
    called.assay,
    called.measurement,
    called.second_agent,
    called.second_dose,
    called.second_dose_unit,
    called.pct_shift,
    called.pct_cell_count,
    called.has_cell_loss,
    called.n_flagged_wells,
    row_number() over (
        partition by called.readout, called.hit
        order by called.dose_rank > 1, called.strength desc, called.replicate_group asc
    ) as strength_rank,
    labels.* exclude (replicate_group)  -- noqa: AM04
from called
left join internal.replicate_labels as labels on called.replicate_group = labels.replicate_group
