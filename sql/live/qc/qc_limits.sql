-- One row per readout and batch: the limits that the reference plates give.
with plates as (
    select
        control_means.*,
        plate_readouts.batch,
        plate_readouts.batch_order,
        coalesce(not reference_plates.is_left_out, false) as is_reference
    from live.control_means
    inner join stored.plate_readouts using (plate, readout)
    left join stored.reference_plates using (plate, readout)
),

batches as (
    select distinct
        readout,
        batch,
        batch_order
    from stored.plate_readouts
),

reference_wells as (
    select
        readout,
        batch_order,
        flatten(list(signal_qc_ks)) as well_qc_ks,
        median(len(signal_qc_ks)) as wells_per_plate,
        bool_or(len(background) > 0) as has_background,
        count(*) as n_reference_plates,
        stored.finite_mean(flatten(list(signal))) as reference_signal_mean,
        reference_signal_mean - coalesce(stored.finite_mean(flatten(list(background))), 0)
            as reference_window,
        median(signal_cell_sd) as reference_signal_sd
    from plates
    where is_reference
    group by readout, batch_order
),

-- If no reference plate has the background control, S/B is computed from all plates.
signal_ratios as (
    select
        plates.readout,
        plates.batch_order,
        stored.finite_mean(flatten(list(plates.background))) as background_mean,
        list_min(flatten(list(plates.background))) as lowest_background,
        if(
            bool_or(plates.is_reference and reference_wells.has_background and not (
                plates.maps_signal and plates.maps_background
            )),
            stored.signal_to_background(
                flatten(list(plates.signal)), flatten(list(plates.background))
            ),
            median(stored.signal_to_background(plates.signal, plates.background))
        ) as signal_to_background
    from plates
    inner join reference_wells using (readout, batch_order)
    where plates.is_reference or not reference_wells.has_background
    group by plates.readout, plates.batch_order
)

select
    readouts.readout,
    batches.batch,
    reference_wells.wells_per_plate,
    reference_wells.n_reference_plates,
    reference_wells.reference_signal_mean,
    reference_wells.reference_window,
    reference_wells.reference_signal_sd,
    unnest(qc_ks_limits(  -- noqa: AL03
        reference_wells.well_qc_ks, reference_wells.wells_per_plate,
        readouts.max_qc_ks, readouts.uses_mad_limit
    )),
    -- S/B is unstable if the background is near zero, and for a logarithm it changes with the gain.
    -- It then applies only if a limit is set.
    case
        when
            (signal_ratios.lowest_background > 0 and not reference_constants.is_logarithmic)
            or (readouts.measurement = 'cell_count' and signal_ratios.background_mean >= 0)
            or (signal_ratios.background_mean > 0 and readouts.min_signal_to_background is not null)
            then signal_ratios.signal_to_background
    end as reference_signal_to_background,
    case
        -- If the reference's background control leaves no cells, its S/B is above any limit.
        when
            reference_signal_to_background is not null
            or (readouts.measurement = 'cell_count' and signal_ratios.background_mean = 0)
            then coalesce(
                readouts.min_signal_to_background,
                least(5, (1 + reference_signal_to_background) / 2)
            )
    end as min_signal_to_background
from stored.readouts
inner join stored.reference_constants using (readout)
inner join batches using (readout)
left join reference_wells using (readout, batch_order)
left join signal_ratios using (readout, batch_order)
