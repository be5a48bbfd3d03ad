-- One row per plate and readout: what plate_groups compares between plates, besides histograms.
with samples as (
    select
        well_metrics.plate,
        well_metrics.readout,
        well_metrics.mean,
        layout.dose,
        layout.replicate_group is not null
        and count(*) over (partition by well_metrics.readout, layout.replicate_group) > 1
            as is_replicated
    from stored.well_metrics
    inner join stored.layout using (plate, well)
    where well_metrics.role = 'sample' and well_metrics.is_usable and well_metrics.mean is not null
),

-- Dose series and replicated samples may be true actives, which sample_checks can confirm.
libraries as (
    select
        plate,
        readout,
        median(mean) as sample_median,
        stored.robust_sd(list(mean)) as sample_sd
    from samples
    group by plate, readout
    having count(*) >= 24 and count(distinct dose) < 3 and avg(is_replicated::integer) < 0.5
)

select
    plate_qc.plate,
    plate_qc.readout,
    plate_qc.max_qc_ks,
    plate_references.batch_order,
    plate_references.is_named or plate_references.is_pinned as is_fixed,
    coalesce(not reference_plates.is_left_out, false) as is_reference,
    coalesce(plate_qc.signal_mean < plate_qc.background_mean, false) as is_reversed,
    coalesce(plate_qc.qc_ks > plate_qc.max_qc_ks, plate_qc.qc_ks_applies) as fails_qc_ks,
    if(
        plate_qc.min_signal_to_background is null or is_reversed,
        null, plate_qc.signal_to_background
    ) as signal_to_background,
    libraries.sample_median,
    libraries.sample_sd,
    abs(plate_qc.signal_mean - coalesce(plate_qc.background_mean, 0)) * plate_qc.scale
        as control_window,
    -- A plate that is rejected, or fails whatever the reference, is no evidence for either group.
    plate_qc.n_signal_wells > 0
    and coalesce(plate_qc.z_prime >= plate_qc.min_z_prime, plate_qc.background_role is null)
    and rejected_plates.plate is null
    and reference_exclusions.plate is null as is_comparable
from stored.plate_qc
inner join stored.plate_references using (plate, readout)
left join stored.reference_plates using (plate, readout)
left join stored.rejected_plates using (plate, readout)
left join stored.reference_exclusions using (plate, readout)
left join libraries using (plate, readout)
