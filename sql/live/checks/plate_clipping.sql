-- One row per plate and readout: its signs of clipping, against those of comparison_plates.
with typical as (
    -- Use the less clipped quartile, as some comparison plates may be clipped too.
    select
        readout,
        batch_order,
        count(*) as n_plates,
        list(plate) as plates,
        quantile_disc(pct_clipped, 0.25) as pct_clipped,
        quantile_disc(n_piled_wells, 0.25) as n_piled_wells,
        -quantile_disc(-top_spread, 0.25) as top_spread,
        -quantile_disc(-ceiling, 0.25) as ceiling,
        -quantile_disc(-typical_signal_max, 0.25) as typical_signal_max,
        median(signal_well_sd) as signal_well_sd
    from live.comparison_plates
    where n_signal_cells > 0
    group by readout, batch_order
),

compared as (
    select
        measures.*,
        reference_constants.is_unscalable,
        check_settings.max_pct_clipped as allowed_pct_clipped,
        check_settings.max_pct_tail_missing as allowed_pct_missing,
        check_settings.max_clipped_wells,
        not list_contains(check_settings.bounded_readouts, plate_qc.measurement) as is_checked,
        is_checked and measures.n_signal_cells is not null as can_fail,
        (measures.signal_max - plate_constants.shift) / plate_constants.scale as raw_signal_max,
        -- Fractions, percentages, scores and angles are at most 360; a detector's range is larger.
        measures.ceiling <= 360 as may_be_natural,
        coalesce(
            (measures.ceiling between 0.95 and 1 and typical.ceiling <= 1)
            or (measures.ceiling between 95 and 100 and typical.ceiling <= 100)
            or (may_be_natural and measures.ceiling = typical.ceiling),
            false
        ) as is_natural,
        -- After normalization, that bound alone makes a bright plate's maximum low.
        coalesce(
            may_be_natural
            and abs(measures.ceiling - typical.ceiling) <= 0.01 * typical.ceiling
            and least(typical.typical_signal_max, raw_signal_max) >= 0.95 * typical.ceiling,
            false
        ) as ends_at_typical_bound,
        -- With one comparison plate, no other plate shows that its ceiling is the readout's bound.
        typical.n_plates = 1 and typical.plates[1] = measures.plate
        and not may_be_natural as is_only_comparison,
        if(is_only_comparison, 0, coalesce(typical.pct_clipped, 0)) as typical_pct_clipped,
        measures.n_crowded_wells > measures.n_piled_wells as is_crowded,
        coalesce(if(
            is_crowded,
            typical.top_spread > greatest(0.1, 4 * measures.crowd_spread),
            is_only_comparison or (typical.n_piled_wells = 0 and typical.pct_clipped < 1)
        ), false) as is_atypical,
        -- Add the SD between wells, since the reference pools wells of every level.
        measures.signal_max
        + 2 * coalesce(greatest(measures.signal_well_sd, typical.signal_well_sd), 0) as upper_bound,
        -- One bright well in the reference must not make every other plate appear truncated.
        if(
            upper_bound < typical.typical_signal_max and not ends_at_typical_bound,
            pct_of_reference_above(upper_bound, plate_distributions.content_hash), 0
        ) as pct_tail_missing,
        plate_qc.qc_ks <= plate_qc.max_qc_ks as passes_qc_ks
    from stored.plate_measures as measures
    inner join stored.plate_qc using (plate, readout)
    inner join stored.plate_constants using (plate, readout)
    inner join stored.reference_constants using (readout)
    cross join live.check_settings
    inner join stored.plate_readouts using (plate, readout)
    left join typical using (readout, batch_order)
    left join stored.plate_distributions
        on
            measures.plate = plate_distributions.plate
            and measures.readout = plate_distributions.readout
            and plate_qc.signal_role = plate_distributions.role
),

with_limits as (
    select
        *,
        -- The last terms allow for the 8 or 12 cells that can be there by chance.
        allowed_pct_clipped + 3 * typical_pct_clipped + 100 * 8 / n_signal_cells as max_pct_clipped,
        allowed_pct_missing + 100 * 12 / n_signal_cells as max_pct_tail_missing,
        greatest(n_piled_wells, n_crowded_wells) as n_clipped_wells,
        -- The share of cells at a readout's own bound follows its level, which QC-KS judges.
        can_fail and pct_clipped is not null and not (is_natural and is_unscalable)
            as clipping_applies
    from compared
),

-- Each rule applies only if the earlier rules pass, so that one fault gives one reason.
with_rules as (
    select
        *,
        clipping_applies and pct_clipped > max_pct_clipped as has_ties_at_max,
        clipping_applies and not has_ties_at_max and is_atypical and not is_natural
            as clipped_wells_applies,
        has_ties_at_max
        or (clipped_wells_applies and n_clipped_wells > max_clipped_wells) as is_clipped
    from with_limits
)

select
    plate,
    readout,
    max_pct_clipped,
    n_clipped_wells,
    max_clipped_wells,
    if(signal_max is null, null, pct_tail_missing) as pct_tail_missing,
    max_pct_tail_missing,
    raw_signal_max,
    clipping_applies,
    clipped_wells_applies,
    coalesce(can_fail and passes_qc_ks and not is_clipped, false) as missing_tail_applies,
    is_checked and n_clipped_wells is not null
    and not (is_clipped or clipped_wells_applies or may_be_natural) as shared_ceiling_applies
from with_rules
