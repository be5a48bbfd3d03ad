-- One row per readout and filter: the medians of filter_qc over the plates, and the test of a gain.
-- z_prime: The plates' median Z′.
-- ssmd: The plates' median SSMD.
-- pct_lost: The percent of all cells that the filter flags.
with medians as (
    select
        readout,
        filter_name,
        median(z_prime) as z_prime,
        median(ks_distance) as ks_distance,
        median(ssmd) as ssmd,
        100 * sum(n_lost) / sum(n_cells + n_lost) as pct_lost
    from filter_qc
    group by readout, filter_name
)

select
    readout,
    filter_name,
    medians.z_prime,
    medians.ks_distance,
    medians.ssmd,
    medians.pct_lost,
    filter_gains.is_gain
from medians
left join filter_gains using (readout, filter_name)
order by readout, filter_name != 'none', filter_name = 'all', filter_name
