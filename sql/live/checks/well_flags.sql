-- One row per well, readout and flag: a problem that was found in the well.
with well_limits as (
    select
        well_metrics.*,
        readouts.min_cells,
        if(
            well_metrics.role = plate_checks.background_role,
            plate_checks.max_background_well_qc_ks, qc_limits.max_well_qc_ks
        ) as max_qc_ks
    from stored.well_metrics
    inner join stored.readouts using (readout)
    inner join stored.plate_limits as qc_limits using (plate, readout)
    inner join stored.plate_checks using (plate, readout)
    where
        well_metrics.qc_ks is not null
        or not (well_metrics.is_usable or well_metrics.is_excluded or well_metrics.role = 'empty')
),

disagreeing as materialized (
    select
        replicate_scores.*,
        check_settings.max_replicate_z as max_z
    from live.replicate_scores
    cross join live.check_settings
    -- The mean must differ too: in dim wells a large ratio is a small difference, and the median of
    -- two equally large populations is unstable.
    where replicate_scores.z > max_z and replicate_scores.z_of_mean > 0.4 * max_z
),

plate_medians as (
    select
        plate,
        readout,
        median(well_metrics.median) as plate_median
    from stored.well_metrics
    semi join disagreeing using (plate, readout)
    where well_metrics.is_usable and well_metrics.role != 'empty'
    group by plate, readout
),

outliers as (
    select disagreeing.*
    from disagreeing
    inner join plate_medians using (plate, readout)
    -- Of a pair that disagrees, flag the well further from its plate's median.
    qualify disagreeing.n_wells > 2 or row_number() over (
        partition by disagreeing.replicates
        order by
            abs(disagreeing.level - plate_medians.plate_median) desc,
            disagreeing.plate asc,
            disagreeing.well asc
    ) = 1
)

select
    plate,
    well,
    readout,
    if(is_usable, 'qc_ks', 'few_cells') as flag,
    if(is_usable, qc_ks, n_cells) as observed,
    if(is_usable, max_qc_ks, min_cells) as limit_value,
    if(
        is_usable,
        format('QC-KS {:.3g} is above {:.3g}, the limit for a control well', qc_ks, max_qc_ks),
        format('it has {} of the {} cells that a well needs', n_cells, min_cells)
    ) as reason
from well_limits
where qc_ks > max_qc_ks or not is_usable
union all
select
    plate,
    well,
    readout,
    'replicate_outlier' as flag,
    z as observed,
    max_z as limit_value,
    format(
        'its cells lie around {:.5g}, against {:.5g} for its {}',
        level, others_level, if(n_wells = 2, 'replicate', 'replicates')
    ) as reason
from outliers
union all
select
    plate,
    well,
    well_metrics.readout,
    'failed_transfer' as flag,
    null as observed,
    null as limit_value,
    'its transfer failed: ' || failed_transfers.reason as reason
from stored.well_metrics
inner join stored.failed_transfers using (plate, well)
