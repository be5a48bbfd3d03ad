-- One row per plate and readout: what the further checks measure on the plate alone.
with well_positions as (
    select
        well,
        stored.well_row(well) as row_number,
        stored.well_column(well) as column_number
    from stored.wells
    group by well
),

wells as (
    select
        well_metrics.*,
        well_positions.row_number,
        well_positions.column_number,
        well_metrics.sd / plate_constants.scale as raw_sd,
        well_metrics.raw_max * plate_constants.scale + plate_constants.shift as normalized_max,
        well_metrics.is_usable_control and well_metrics.role = readout_controls.signal_role
            as is_signal,
        well_metrics.is_usable_control and well_metrics.role = readout_controls.background_role
            as is_background,
        well_metrics.role != 'empty' and not well_metrics.is_excluded as is_in_use,
        -- Keys that group replicate wells, cut to 52 bits so that they are exact in a double.
        case
            when well_metrics.role in ('negative', 'positive')
                then hash(plate, readout, well_metrics.role)
            when layout.replicate_group is not null
                then hash(plate, readout, layout.replicate_group)
        end >> 12 as group_key,
        if(layout.treatment is null, null, hash(plate, readout, layout.treatment) >> 12)
            as treatment_key,
        if(well_metrics.role = 'sample', hash(readout, plate, layout.dose) >> 12, null) as pool_key
    from stored.well_metrics
    inner join stored.layout using (plate, well)
    inner join stored.readout_controls using (readout)
    inner join stored.plate_constants using (plate, readout)
    left join well_positions using (well)
),

plates as (
    select
        plate,
        readout,
        find_ceiling(
            list({
                'max': raw_max, 'n_at_max': n_at_max::double, 'n_cells': n_cells::double,
                'mean': raw_mean, 'median': raw_median, 'sd': raw_sd,
                'is_signal': if(is_signal, 1, 0)::double
            }) filter (is_usable and raw_sd is not null)
        ) as ceiling_fit,
        position_effects(
            list({
                'row': row_number::double, 'column': column_number::double, 'mean': mean, 'sd': sd,
                'group': group_key::double, 'treatment': treatment_key::double,
                'pool': pool_key::double
            }) filter (is_usable and is_in_use and sd is not null and row_number is not null)
        ) as effects,
        list(raw_mean) filter (is_signal) as signal,
        list(raw_mean) filter (is_background) as background,
        sum(n_cells) filter (is_signal)::bigint as n_signal_cells,
        max(normalized_max) filter (is_signal) as signal_max,
        median(normalized_max) filter (is_signal) as typical_signal_max,
        stored.finite_sd(list(mean) filter (is_signal)) as signal_well_sd,
        avg(qc_ks) filter (is_background) as background_qc_ks,
        coalesce(
            median(n_cells + n_missing) filter (is_in_use and role = 'negative'),
            median(n_cells + n_missing) filter (is_in_use and role = 'sample')
        ) as cells_per_well,
        100 * avg(if(is_usable or is_usable_control, 0, 1)) filter (is_in_use) as pct_sparse_wells,
        100 * sum(n_missing) / nullif(sum(n_cells + n_missing), 0) as pct_missing
    from wells
    group by plate, readout
),

controls as (
    select
        * exclude (ceiling_fit, effects),
        unnest(ceiling_fit),  -- noqa: AL03
        unnest(effects),  -- noqa: AL03
        stored.finite_sd(signal) as signal_sd,
        stored.finite_sd(background) as background_sd
    from plates
)

select
    plate,
    readout,
    ceiling,
    pct_clipped,
    n_piled_wells::integer as n_piled_wells,
    n_crowded_wells::integer as n_crowded_wells,
    crowd_spread,
    top_spread,
    n_signal_cells,
    signal_max,
    typical_signal_max,
    signal_well_sd,
    stored.robust_z_prime(signal, background) as robust_z_prime,
    stored.ssmd(signal, background) as ssmd,
    stored.robust_ssmd(signal, background) as robust_ssmd,
    -- A background near zero has a large CV even if its SD is small.
    stored.finite(100 * greatest(
        if(list_min(signal) > 0, signal_sd / list_avg(signal), null),
        if(
            list_min(background) > 0 and background_sd > signal_sd,
            background_sd / list_avg(background), null
        )
    )) as control_cv,
    background_qc_ks,
    cells_per_well,
    pct_sparse_wells,
    pct_missing,
    edge_difference,
    edge_noise,
    case
        when line_number < 0 then 'column ' || (-line_number)::integer
        when line_number <= 26 then 'row ' || chr(64 + line_number::integer)
        else 'row A' || chr(38 + line_number::integer)
    end as line,
    line_difference,
    line_noise
from controls
