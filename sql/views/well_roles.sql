-- One row per well and readout: the role that the well has for that readout.
select
    layout.plate,
    layout.well,
    readouts.readout,
    coalesce(readout_roles.role, layout.role) as role,
    excluded_wells.well is not null as is_excluded,
    readouts.assay,
    readouts.measurement
from layout
left join internal.assay_wells
    on layout.plate = assay_wells.plate and layout.well = assay_wells.well
inner join readouts on assay_wells.assay is not distinct from readouts.assay
left join internal.readout_roles
    on
        layout.plate = readout_roles.plate
        and layout.well = readout_roles.well
        and readouts.measurement = readout_roles.readout
left join internal.excluded_wells
    on layout.plate = excluded_wells.plate and layout.well = excluded_wells.well
