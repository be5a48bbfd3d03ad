-- One row per plate, readout, metric and stratum: the separation of the controls in it.
-- z_prime: Z′ of the control wells' means in the stratum.
-- ssmd: The SSMD of the positive controls' well means against the negative controls'.
-- n_cells: The control wells' cells in the stratum.
-- baseline_z_prime: Z′ with the cells of every stratum.
-- baseline_ssmd: The SSMD with the cells of every stratum.
-- reason: Why Z′ is NULL.
with controls as (
    select
        plate,
        readout,
        metric,
        stratum,
        sum(n_cells)::bigint as n_cells,
        list(raw_mean) filter (is_usable and role = 'positive') as positive_means,
        list(raw_mean) filter (is_usable and role = 'negative') as negative_means
    from well_strata
    where role in ('negative', 'positive')
    group by plate, readout, metric, stratum
),

unstratified as (
    select
        plate,
        readout,
        list(raw_mean) filter (role = 'positive') as positive_means,
        list(raw_mean) filter (role = 'negative') as negative_means
    from well_metrics
    where is_usable and not is_excluded and role in ('negative', 'positive')
    group by plate, readout
)

select
    plate,
    readout,
    metric,
    stratum,
    z_prime(controls.positive_means, controls.negative_means) as z_prime,
    stratum_distances.ks_distance,
    ssmd(controls.positive_means, controls.negative_means) as ssmd,
    coalesce(controls.n_cells, 0) as n_cells,
    z_prime(unstratified.positive_means, unstratified.negative_means) as baseline_z_prime,
    stratum_distances.baseline_ks_distance,
    ssmd(unstratified.positive_means, unstratified.negative_means) as baseline_ssmd,
    internal.why_no_z_prime(controls.positive_means, controls.negative_means) as reason
from internal.stratum_distances
left join controls using (plate, readout, metric, stratum)
left join unstratified using (plate, readout)
