-- One row per usable control well and readout: its finite raw values in the relation `source_name`,
-- which has the columns of readout_values.
create macro list_control_cells(source_name) as table
-- The linter mistakes a macro's parameters for columns.
-- noqa: disable=LT02
with control_wells as (
    select
        plate,
        well,
        readout,
        role,
        control_thresholds.min_control_cells
    from stored.well_roles
    inner join stored.control_thresholds using (plate, readout, role)
),

well_cells as (
    select
        plate,
        well,
        readout,
        list(value) as cells
    from query_table(source_name)
    where
        -- Filtering by well name first is much faster than joining every cell.
        well in (
            select layout.well from stored.layout
            where layout.role in ('negative', 'positive')
            union
            select readout_roles.well from stored.readout_roles
        )
        and value is not null
    group by plate, well, readout
)

select
    well_cells.plate,
    well_cells.well,
    well_cells.readout,
    control_wells.role,
    well_cells.cells
from well_cells
inner join control_wells using (plate, well, readout)
where len(well_cells.cells) >= control_wells.min_control_cells
union all
-- A well's number of cells is its only value of cell_count.
select
    plate,
    well,
    readout,
    well_roles.role,
    [well_counts.n_cells::double] as cells
from stored.well_roles
inner join stored.well_counts using (plate, well, readout)
where
    well_roles.measurement = 'cell_count'
    and well_roles.role in ('negative', 'positive')
    and well_counts.n_cells is not null
