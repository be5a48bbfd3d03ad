-- One row per plate and readout that repeats rows of wells: the earlier plate with most of them.
-- Whole rows are compared, since single wells of a count or a call are often equal by chance.
with plate_rows as materialized (
    select
        plate,
        readout,
        count(*) as n_wells,
        count(distinct raw_mean) as n_values,
        list(distinct raw_mean) as well_means,
        bool_or(measurement = 'cell_count') as is_count,
        bit_xor(hash(well, n_cells, raw_mean::float, raw_median)) as content_hash
    from stored.well_metrics
    where n_cells > 0 and raw_mean between -1e38 and 1e38
    group by plate, readout, left(well, 1)
),

originals as (
    select
        plate_rows.*,
        sum(plate_rows.n_wells) over (partition by plate, plate_rows.readout) as n_plate_wells,
        arg_min(plate, plate_order.arrival)
            over (partition by plate_rows.readout, plate_rows.content_hash) as duplicate_of
    from plate_rows
    inner join live.plate_order using (plate)
)

select
    plate,
    readout,
    duplicate_of,
    100 * sum(n_wells) / any_value(n_plate_wells) as pct_duplicate_wells
from originals
where duplicate_of != plate
group by plate, readout, duplicate_of
-- Constant wells, such as those of a count that is always zero, are no evidence.
-- Nor are equal cell counts with few values: an export may have a fixed number of cells per well.
having
    (sum(n_values) >= 4 and sum(n_values) > count(*) or sum(n_values) >= 8)
    and list_unique(flatten(list(well_means))) >= if(bool_or(is_count), 8, 2)
qualify row_number() over (
    partition by plate, readout order by pct_duplicate_wells desc, duplicate_of asc
) = 1
