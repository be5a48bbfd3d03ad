-- One row per plate and readout: each rule's measure, its limit, and whether it applies.
with plates as (
    select
        control_means.*,
        readouts.measurement = 'cell_count' as is_count,
        readout_controls.signal_role,
        readout_controls.background_role,
        if(readouts.assay is null, 'screen', 'assay') as scope,
        -- A named validation plate may have only one kind of control.
        named_references.plate is not null
        and control_means.maps_signal != control_means.maps_background as has_one_control,
        case
            when not control_means.maps_signal then readout_controls.signal_role
            when not control_means.maps_background then readout_controls.background_role
        end as unmapped_role,
        concat_ws(
            ' and ',
            if(maps_signal and len(signal) = 0, readout_controls.signal_role, null),
            if(maps_background and len(background) = 0, readout_controls.background_role, null)
        ) as unusable_roles
    from live.control_means
    inner join stored.readouts using (readout)
    inner join stored.readout_controls using (readout)
    left join stored.named_references using (plate, readout)
),

thresholds as (
    select
        plate,
        readout,
        min(min_control_cells) as min_control_cells
    from stored.control_thresholds
    group by plate, readout
)

select
    plates.plate,
    plates.readout,
    plates.signal_role,
    plates.background_role,
    plate_constants.scale,
    plate_constants.signal_median,
    plate_constants.signal_varies,
    len(plates.signal) as n_signal_wells,
    len(plates.background) as n_background_wells,
    stored.finite_mean(plates.signal) as signal_mean,
    stored.finite_mean(plates.background) as background_mean,
    stored.z_prime(plates.signal, plates.background) as z_prime,
    if(background_mean > 0, stored.signal_to_background(plates.signal, plates.background), null)
        as signal_to_background,
    list_avg(plates.signal_qc_ks) as qc_ks,
    readouts.min_z_prime,
    qc_limits.min_signal_to_background,
    -- Without normalization, QC-KS also measures the day-to-day change in level: a normal
    -- distribution that moves by d SDs has a KS of 0.4 d. A plate whose window is not within 2/3
    -- to 3/2 of the reference's is allowed only a change of 5%.
    qc_limits.max_qc_ks + coalesce(case
        when
            reference_constants.is_unscalable
            and readouts.max_qc_ks is null and not readouts.uses_mad_limit
            then stored.finite(0.4 / qc_limits.reference_signal_sd * abs(if(
                signal_mean - qc_limits.reference_signal_mean
                between -qc_limits.reference_window / 3 and qc_limits.reference_window / 2,
                signal_mean - qc_limits.reference_signal_mean,
                qc_limits.reference_window / 20
            )))
    end, 0) as max_qc_ks,
    qc_limits.max_well_qc_ks,
    reference_plates.qc_ks_among_named,
    reference_plates.limit_among_named,
    stray_controls.stray_wells,
    plates.signal_role is not null and (plates.maps_signal or not plates.has_one_control)
        as signal_applies,
    plates.background_role is not null and (plates.maps_background or not plates.has_one_control)
        as background_applies,
    least(
        if(signal_applies, n_signal_wells, null), if(background_applies, n_background_wells, null)
    ) as fewest_control_wells,
    n_signal_wells > 0 as control_wells_applies,
    n_signal_wells > 0 and not plates.is_count as qc_ks_applies,
    plates.is_count and plates.signal_role is not null as complete_export_applies,
    plates.is_count and plates.has_wells_without_mean as is_export_incomplete,
    n_signal_wells > 0 and n_background_wells > 0 as z_prime_applies,
    -- A limit from one or two plates is uncertain, so a plate that is a little below it passes.
    coalesce(
        z_prime_applies
        and readouts.min_signal_to_background is null
        and qc_limits.n_reference_plates < 3
        and signal_to_background < qc_limits.min_signal_to_background
        and signal_to_background >= 1 + (qc_limits.reference_signal_to_background - 1) / 3,
        false
    ) as low_signal_to_background_applies,
    z_prime_applies and qc_limits.min_signal_to_background is not null
    -- With no background left, S/B is above any limit.
    and not coalesce(background_mean <= 0 and signal_mean > 0, false)
    and not low_signal_to_background_applies as signal_to_background_applies,
    -- A classifier may call every cell of a good control 1; any other constant is a fault.
    if(
        plates.is_count,
        n_signal_wells > 0 and plate_constants.signal_median = 0,
        qc_ks_applies and not (z_prime_applies and plate_constants.signal_median = 1)
    ) as variation_applies,
    reference_plates.limit_among_named is not null as reference_applies,
    nullif(concat_ws(
        ' and ',
        case
            when plates.signal_role is null
                then format('the {} has no controls', scope)
            when is_export_incomplete and plates.unusable_roles != ''
                then format('the export has no {} control wells', plates.unusable_roles)
            when plates.n_values = 0 and plates.n_missing > 0
                then format('none of its {:,} cells has a value', plates.n_missing)
            when plates.has_unmeasured_control
                then format('none of its {} control cells has a value', plates.unusable_roles)
            when not (plates.maps_signal or plates.maps_background)
                then 'no plate map gives it any control wells'
            when plates.unusable_roles != ''
                then format(
                    'its {} control wells are all excluded or have fewer than {} measured cells',
                    plates.unusable_roles,
                    coalesce(thresholds.min_control_cells, readouts.min_cells)
                )
            when plates.unmapped_role is not null
                then format('its plate map has no {} control', plates.unmapped_role)
            when plates.background_role is null
                then format('the {} has one kind of control', scope)
            when least(n_signal_wells, n_background_wells) = 1
                then 'a control has only one usable well'
            when signal_mean = background_mean then 'the controls have the same mean'
            when z_prime is null then 'the values are too large to square'
        end,
        if(background_mean <= 0, 'the background is not above zero', null),
        case
            when qc_ks_applies and plate_constants.scale is null
                then format(
                    'the plate cannot be normalized from its {} controls'' median of {:.4g}',
                    plates.signal_role, plate_constants.signal_median
                )
        end
    ), '') as reason,
    case
        when
            (signal_applies and n_signal_wells = 0)
            or (background_applies and n_background_wells = 0)
            then if(
                (plates.n_values = 0 and plates.n_missing > 0) or plates.has_unmeasured_control,
                'the readout has no values: ', 'a control is missing: '
            ) || reason
    end as control_problem,
    case
        when
            background_mean - signal_mean > greatest(
                stored.finite_sd(plates.signal) + stored.finite_sd(plates.background),
                qc_limits.reference_window / 4
            )
            then 'the plate may be the wrong way round'
        when background_mean >= signal_mean then 'the controls are not separated'
    end as direction_problem
from plates
inner join stored.readouts using (readout)
inner join stored.plate_limits as qc_limits using (plate, readout)
inner join stored.reference_constants using (readout)
inner join stored.plate_constants using (plate, readout)
left join stored.reference_plates using (plate, readout)
left join live.stray_controls using (plate, readout)
left join thresholds using (plate, readout)
