-- One row per plate: a hash of its cells, its layout and its excluded wells.
with facts as (
    select
        plate,
        concat_ws('|', well, role, coalesce(treatment, ''), dose, replicate_group) as fact
    from main.layout
    union all
    select
        plate,
        concat_ws('|', 'role', well, readout, role) as fact
    from internal.readout_roles
    union all
    select
        plate,
        concat_ws('|', 'assay', well, assay) as fact
    from internal.assay_wells
    union all
    select
        plate,
        concat_ws('|', 'batch', batch, batch_order) as fact
    from internal.plate_batches
    union all
    select
        plate,
        concat_ws('|', 'excluded', well) as fact
    from internal.excluded_wells
    union all
    select
        plate,
        concat_ws('|', 'failed transfer', well, reason) as fact
    from internal.failed_transfers
    union all
    select
        plate,
        plate || fingerprint as fact
    from main.plates
    union all
    select
        plate,
        problem as fact
    from main.stale_links
)

select
    plate,
    md5(array_to_string(list_sort(list(fact)), chr(10))) as fingerprint
from facts
semi join main.plates using (plate)
group by plate
