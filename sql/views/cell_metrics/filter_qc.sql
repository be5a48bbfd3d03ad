-- One row per plate, readout and filter: the separation of the controls with that filter alone.
-- z_prime: Z′ of the controls' well means.
-- ssmd: The SSMD of the positive controls' well means against the negative controls'.
-- n_cells: The plate's cells that the filter keeps.
-- n_lost: The plate's cells that it flags.
-- reason: Why Z′ is NULL.
with plate_wells as (
    select
        plate,
        readout,
        filter_name,
        sum(n_cells)::bigint as n_cells,
        sum(n_lost)::bigint as n_lost,
        list(raw_mean) filter (is_usable and role = 'positive') as positive_means,
        list(raw_mean) filter (is_usable and role = 'negative') as negative_means
    from well_filters
    group by plate, readout, filter_name
)

select
    plate,
    readout,
    filter_name,
    z_prime(plate_wells.positive_means, plate_wells.negative_means) as z_prime,
    filter_distances.ks_distance,
    ssmd(plate_wells.positive_means, plate_wells.negative_means) as ssmd,
    plate_wells.n_cells,
    plate_wells.n_lost,
    internal.why_no_z_prime(plate_wells.positive_means, plate_wells.negative_means) as reason
from plate_wells
inner join internal.filter_distances using (plate, readout, filter_name)
