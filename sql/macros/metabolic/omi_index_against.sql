-- The OMI index against given means: redox ratio + NAD(P)H lifetime − FAD lifetime, each relative.
create macro omi_index_against(
    cell_ratio, cell_nadh_lifetime, cell_fad_lifetime,
    mean_ratio, mean_nadh_lifetime, mean_fad_lifetime
) as finite(
    cell_ratio::double / mean_ratio
    + cell_nadh_lifetime::double / mean_nadh_lifetime
    - cell_fad_lifetime::double / mean_fad_lifetime
)
