-- One row per well whose distribution is among the `most` nearest to that of `of_well` on
-- `of_plate`, by KS distance, nearest first.
create macro similar_wells(of_readout, of_plate, of_well, most := 10) as table
-- The linter mistakes a macro's parameters for columns.
-- noqa: disable=LT02,AM07
with target as (
    select
        first(counts) as target_counts,
        coalesce(
            nullif(list_sum(first(counts)), 0)::double,
            error(concat(
                'well "', of_well, '" of plate "', of_plate, '" has no cells for the readout "',
                of_readout, '". See well_metrics.'
            ))
        ) as target_total
    from packed.histograms
    where readout = of_readout and plate = of_plate and well = of_well
)

select
    plate,
    well,
    role,
    treatment,
    dose,
    n_cells,
    internal.histogram_distance(counts, n_cells, target_counts, target_total) as distance
from analysis_wells
inner join packed.histograms using (plate, well, readout)
cross join target
where
    readout = of_readout and is_usable and mean is not null
    and (plate, well) != (of_plate, of_well)
order by distance, plate, well
limit most
