-- The OMI index of each row of `cells`, relative to its plate's negative controls.
create macro omi_index(
    cell_ratio, cell_nadh_lifetime, cell_fad_lifetime, cell_plate, cell_well
) as omi_index_against(
    cell_ratio,
    cell_nadh_lifetime,
    cell_fad_lifetime,
    internal.control_mean(cell_ratio, cell_plate, cell_well),
    internal.control_mean(cell_nadh_lifetime, cell_plate, cell_well),
    internal.control_mean(cell_fad_lifetime, cell_plate, cell_well)
)
