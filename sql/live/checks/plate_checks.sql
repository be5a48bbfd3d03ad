-- One row per plate and readout: each further rule's measure, its limit, and whether it applies.
with reference_backgrounds as (
    select
        well_metrics.readout,
        plate_readouts.batch_order,
        list(well_metrics.qc_ks) as qc_ks
    from stored.well_metrics
    inner join stored.reference_plates using (plate, readout)
    inner join stored.plate_readouts using (plate, readout)
    inner join stored.readout_controls using (readout)
    where
        not reference_plates.is_left_out
        and well_metrics.role = readout_controls.background_role
        and well_metrics.qc_ks is not null
    group by well_metrics.plate, well_metrics.readout, plate_readouts.batch_order
),

backgrounds as (
    select
        readout,
        batch_order,
        qc_ks_limits(flatten(list(qc_ks)), median(len(qc_ks)), null, false) as limits
    from reference_backgrounds
    group by readout, batch_order
),

counts as (
    select
        readout,
        batch_order,
        median(cells_per_well) as usual_cells_per_well
    from live.comparison_plates
    group by readout, batch_order
),

measures as (
    select
        plate_measures.*,
        plate_clipping.* exclude (plate, readout),
        plate_drift.* exclude (plate, readout),
        readout_controls.background_role,
        backgrounds.limits.max_qc_ks as max_background_qc_ks,
        backgrounds.limits.max_well_qc_ks as max_background_well_qc_ks,
        counts.usual_cells_per_well,
        coalesce(check_settings.min_robust_z_prime, readouts.min_z_prime) as min_robust_z_prime,
        check_settings.min_ssmd,
        check_settings.max_control_cv,
        check_settings.max_cell_count_fold,
        check_settings.max_pct_sparse_wells,
        check_settings.max_pct_missing,
        check_settings.max_position_effect as least_effect
    from stored.plate_measures
    inner join stored.readouts using (readout)
    inner join stored.readout_controls using (readout)
    inner join live.plate_clipping using (plate, readout)
    cross join live.check_settings
    left join live.plate_drift using (plate, readout)
    inner join stored.plate_readouts using (plate, readout)
    left join backgrounds using (readout, batch_order)
    left join counts using (readout, batch_order)
)

select
    *,  -- noqa: AM04
    stored.finite(
        greatest(cells_per_well / usual_cells_per_well, usual_cells_per_well / cells_per_well)
    ) as cell_count_fold,
    abs(edge_difference) as edge_effect,
    greatest(least_effect, edge_noise) as max_edge_effect,
    abs(line_difference) as line_effect,
    greatest(least_effect, line_noise) as max_line_effect,
    robust_z_prime is not null as robust_z_prime_applies,
    ssmd is not null as ssmd_applies,
    control_cv is not null as control_cv_applies,
    background_qc_ks is not null and max_background_qc_ks is not null as background_qc_ks_applies,
    cell_count_fold is not null as cell_count_applies,
    pct_sparse_wells is not null as sparse_wells_applies,
    pct_missing is not null as missing_values_applies,
    edge_effect is not null as edge_effect_applies,
    line_effect is not null as line_effect_applies,
    drift is not null and max_drift is not null as drift_applies
from measures
