-- One row per usable well and readout: its cells against the pooled cells of its plate's baseline.
with compared as (
    select
        plate,
        readout,
        list(well) as wells,
        compare_wells(
            list(raw_lists.cells),
            list(baseline_wells.is_baseline::double),
            list(baseline_wells.is_positive::double)
        ) as scores
    from live.raw_lists
    inner join live.baseline_wells using (plate, well, readout)
    where baseline_wells.is_usable
    group by plate, readout
)

select
    plate,
    readout,
    unnest(wells) as well,
    unnest(scores['ssmd']) as ssmd,
    unnest(scores['signed_ks']) as signed_ks,
    unnest(scores['emd']) as raw_emd,
    unnest(scores['pct_responding']) as pct_responding
from compared
