-- One row per readout and batch after the first: how its reference differs from the earlier one's.
-- batch: The batch.
-- signal_ks: The KS distance between the two signal-control references, after normalization.
-- background_ks: The same for the background control.
-- max_qc_ks: The earlier batch's limit on QC-KS.
-- are_indices_comparable: Whether signal_ks is within that limit.
-- signal_ratio: The raw mean of the signal control, over that in the earlier batch.
-- signal_to_background: The reference plates' S/B.
-- earlier_signal_to_background: The same in the earlier batch.
-- qe: The median QE of the reference plates' signal-control wells.
-- earlier_qe: The same in the earlier batch.
-- nnrm: The median nNRM of those wells.
-- earlier_nnrm: The same in the earlier batch.
-- pct_outliers: The median %OL of those wells.
-- earlier_pct_outliers: The same in the earlier batch.
with wells as (
    select
        readout,
        plate_batches.batch,
        plate_batches.batch_order,
        median(well_metrics.qe) as qe,
        median(well_metrics.nnrm) as nnrm,
        median(well_metrics.pct_outliers) as pct_outliers
    from well_metrics
    inner join reference_plates using (plate, readout)
    inner join internal.plate_batches using (plate)
    inner join internal.readout_controls using (readout)
    where well_metrics.role = readout_controls.signal_role and not reference_plates.is_left_out
    group by all
),

distances as (
    select
        readout,
        reference_distributions.batch,
        max(reference_distributions.ks_to_earlier)
        filter (reference_distributions.role = readout_controls.signal_role) as signal_ks,
        max(reference_distributions.ks_to_earlier)
        filter (reference_distributions.role = readout_controls.background_role) as background_ks
    from internal.reference_distributions
    inner join internal.readout_controls using (readout)
    group by all
),

batches as (
    select
        wells.*,
        distances.signal_ks,
        distances.background_ks,
        qc_limits.max_qc_ks,
        qc_limits.reference_signal_mean,
        qc_limits.reference_signal_to_background,
        lag(wells.batch) over (partition by readout order by wells.batch_order) as earlier_batch
    from wells
    inner join qc_limits using (readout, batch)
    left join distances using (readout, batch)
)

select
    later.readout,
    later.batch,
    later.earlier_batch,
    later.signal_ks,
    later.background_ks,
    earlier.max_qc_ks,
    later.signal_ks <= earlier.max_qc_ks as are_indices_comparable,
    finite(later.reference_signal_mean / earlier.reference_signal_mean) as signal_ratio,
    later.reference_signal_to_background as signal_to_background,
    earlier.reference_signal_to_background as earlier_signal_to_background,
    later.qe,
    earlier.qe as earlier_qe,
    later.nnrm,
    earlier.nnrm as earlier_nnrm,
    later.pct_outliers,
    earlier.pct_outliers as earlier_pct_outliers
from batches as later
inner join batches as earlier
    on later.readout = earlier.readout and later.earlier_batch = earlier.batch
