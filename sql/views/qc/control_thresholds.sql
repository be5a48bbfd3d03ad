-- One row per plate, readout and control: the fewest cells with which its wells are used.
-- A mean needs fewer cells than a distribution, so a cytotoxic control gets a lower threshold. If
-- the plate's other control is sparse too, the cells were lost, and the threshold stays.
-- min_control_cells: That number of cells.
with controls as (
    select
        well_roles.plate,
        well_roles.readout,
        well_roles.role,
        median(coalesce(wells.n_cells, 0)) as median_cells
    from main.well_roles
    left join main.wells on well_roles.plate = wells.plate and well_roles.well = wells.well
    where well_roles.role in ('negative', 'positive') and not well_roles.is_excluded
    group by well_roles.plate, well_roles.readout, well_roles.role
)

select
    controls.plate,
    controls.readout,
    controls.role,
    if(
        max(controls.median_cells) over plate_controls
        >= greatest(readouts.min_cells, 1.5 * controls.median_cells),
        least(
            readouts.min_cells,
            greatest(main.setting('checks.min_control_cells')::integer, controls.median_cells // 2)
        ),
        readouts.min_cells
    )::integer as min_control_cells
from controls
inner join main.readouts on controls.readout = readouts.readout
window plate_controls as (partition by controls.plate, controls.readout)
