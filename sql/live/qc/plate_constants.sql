-- One row per plate and readout: its controls' pooled cells and its normalization.
with pooled as (
    select
        control_cells.plate,
        control_cells.readout,
        flatten(
            list(control_cells.cells) filter (control_cells.role = readout_controls.signal_role)
        ) as signal_cells,
        summarize_values(signal_cells) as signal,
        case any_value(reference_constants.anchor_percentile)
            when 25 then list_aggregate(signal_cells, 'quantile_cont', 0.25)
            when 75 then list_aggregate(signal_cells, 'quantile_cont', 0.75)
        end as signal_quartile,
        summarize_values(flatten(
            list(control_cells.cells) filter (control_cells.role = readout_controls.background_role)
        )) as background
    from live.control_cells
    inner join stored.readout_controls using (readout)
    inner join stored.reference_constants using (readout)
    group by control_cells.plate, control_cells.readout
),

normalizations as (
    select
        plate_readouts.plate,
        reference_constants.readout,
        pooled.signal,
        pooled.background,
        if(readout_controls.background_role is null, pooled.signal, pooled.background) as baseline,
        normalization_line(
            reference_constants.normalization,
            coalesce(pooled.signal_quartile, pooled.signal.median),
            pooled.background.median,
            reference_constants.signal_anchor,
            reference_constants.background_median
        ) as line
    from stored.plate_readouts
    inner join stored.reference_constants using (readout)
    inner join stored.readout_controls using (readout)
    left join pooled using (plate, readout)
)

select
    plate,
    readout,
    signal.median as signal_median,
    background.median as background_median,
    line.scale,
    line.shift,
    stored.finite(baseline.mean + 3 * baseline.sd) as active_threshold,
    signal.max > signal.min as signal_varies
from normalizations
