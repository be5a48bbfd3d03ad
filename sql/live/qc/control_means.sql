-- One row per plate and readout: the raw means of its usable control wells.
with wells as (
    select
        well_metrics.plate,
        well_metrics.readout,
        well_metrics.qc_ks,
        well_metrics.raw_mean,
        well_metrics.sd,
        well_metrics.n_cells,
        well_metrics.n_missing,
        well_metrics.is_excluded,
        well_metrics.is_usable_control as is_usable,
        well_metrics.role = readout_controls.signal_role as is_signal,
        well_metrics.role = readout_controls.background_role as is_background
    from stored.well_metrics
    inner join stored.readout_controls using (readout)
)

select
    plate,
    readout,
    coalesce(bool_or(is_signal), false) as maps_signal,
    coalesce(bool_or(is_background), false) as maps_background,
    coalesce(list(raw_mean order by raw_mean) filter (is_signal and is_usable), []) as signal,
    coalesce(list(raw_mean order by raw_mean) filter (is_background and is_usable), [])
        as background,
    list(qc_ks order by qc_ks) filter (is_signal and qc_ks is not null) as signal_qc_ks,
    median(sd) filter (is_signal and is_usable) as signal_cell_sd,
    bool_or(raw_mean is null and not is_excluded) as has_wells_without_mean,
    sum(n_cells) as n_values,
    sum(n_missing) as n_missing,
    sum(n_cells) filter (is_signal) = 0 and sum(n_missing) filter (is_signal) > 0
    or sum(n_cells) filter (is_background) = 0 and sum(n_missing) filter (is_background) > 0
        as has_unmeasured_control
from wells
group by plate, readout
