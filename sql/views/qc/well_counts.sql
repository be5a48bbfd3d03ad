-- One row per well that is not excluded: its number of cells, as the readout `cell_count`.
-- n_cells: The number of cells; for a well without any, 0, or NULL if the export is incomplete.
select
    layout.plate,
    layout.well,
    internal.readout_name('cell_count', assay_wells.assay) as readout,
    layout.role,
    assay_wells.assay,
    coalesce(wells.n_cells, if(incomplete_exports.plate is null, 0, null)) as n_cells
from main.layout
left join main.wells on layout.plate = wells.plate and layout.well = wells.well
left join internal.assay_wells
    on layout.plate = assay_wells.plate and layout.well = assay_wells.well
left join internal.incomplete_exports on layout.plate = incomplete_exports.plate
anti join internal.excluded_wells
    on layout.plate = excluded_wells.plate and layout.well = excluded_wells.well
where assay_wells.assay is not null or not exists (select 1 from main.assays)
