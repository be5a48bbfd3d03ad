-- One row per readout and plate on which its reference, direction or limits can depend: the named
-- or pinned plates or, if there are none or they lack one of the screen's controls, all its plates.
-- is_pinned: Whether the plate is in a pinned reference.
-- is_ruled_out: Whether a rejection or a failed rule keeps it out of the reference.
-- batch_order: The position of the plate's batch; each batch has a basis of its own.
with plate_keys as (  -- DuckDB plans a view at each reference, but a CTE only once.
    select * from internal.plate_readouts
),

rejected as (
    select * from internal.rejected_plates
),

all_named as (
    select
        readout,
        plate,
        plate_keys.batch_order,
        -- A rejected plate stays only if every named plate of its batch is rejected.
        rejected.plate is not null and bool_or(rejected.plate is null) over (
            partition by readout, plate_keys.batch_order
        ) as is_dropped
    from internal.named_references
    inner join plate_keys using (plate, readout)
    left join rejected using (plate, readout)
),

named as (
    select * from all_named
    where not is_dropped
),

named_roles as (
    select distinct
        readout,
        named.batch_order,
        well_roles.role
    from named
    inner join main.well_roles using (plate, readout)
),

incomplete as (
    select
        readout,
        batch_order
    from named
    inner join internal.control_kinds using (readout)
    anti join named_roles using (readout, batch_order, role)
),

fixed as (
    select
        readout,
        plate,
        batch_order,
        false as is_pinned
    from named
    anti join incomplete using (readout, batch_order)
    union all
    select
        readout,
        plate,
        plate_keys.batch_order,
        true as is_pinned
    from main.pinned_references
    inner join plate_keys using (plate, readout)
),

named_batches as (
    select distinct
        readout,
        batch_order
    from named
),

ruled_out as (
    select
        readout,
        plate
    from rejected
    union
    select
        readout,
        plate
    from internal.reference_exclusions
)

select
    readout,
    plate,
    is_pinned,
    false as is_ruled_out,
    batch_order
from fixed
union all
select
    readout,
    plate,
    false as is_pinned,
    coalesce(all_named.is_dropped, ruled_out.plate is not null and named_batches.readout is null)
        as is_ruled_out,
    batch_order
from plate_keys
left join ruled_out using (plate, readout)
left join all_named using (plate, readout, batch_order)
left join named_batches using (readout, batch_order)
anti join fixed using (readout, batch_order)
