-- One row per readout and set of replicate wells: their cells pooled, on the normalized scale.
with replicates as (
    select
        analysis_wells.*,
        normalized_lists.cells,
        stored.replicate_set(analysis_wells.replicate_group, plate, well) as set_name
    from stored.analysis_wells
    inner join live.normalized_lists using (plate, well, readout)
    where analysis_wells.role != 'empty' and analysis_wells.mean is not null
),

pooled as (
    select
        readout,
        set_name as replicate_group,
        min(treatment) as treatment,
        min(dose) as dose,
        mode(role order by role) as role,
        count(distinct plate) as n_plates,
        count(*) as n_wells,
        -- Each plate has its own threshold, so active cells are counted per well.
        sum(pct_active * n_cells) / sum(n_cells) filter (pct_active is not null) as pct_active,
        flatten(list(cells)) as cells
    from replicates
    group by readout, set_name
),

second_agents as (
    select
        replicate_group,
        second_agent,
        second_dose,
        second_dose_unit
    from stored.replicate_groups
),

measured as (
    select
        pooled.* exclude (cells),
        readouts.min_cells,
        measure_well(pooled.cells, {
            'scale': 1.0,
            'shift': 0.0,
            'active_threshold': null,
            'qe_low': reference_constants.qe_low,
            'qe_high': reference_constants.qe_high,
            'qe_bins': readouts.qe_bins,
            'histogram_low': null,
            'histogram_high': null
        }, null) as metrics
    from pooled
    inner join stored.readouts using (readout)
    inner join stored.reference_constants using (readout)
)

select
    readout,
    replicate_group,
    treatment,
    dose,
    role,
    n_plates,
    n_wells,
    metrics['n']::bigint as n_cells,
    metrics['mean'] as mean,
    metrics['sd'] as sd,
    metrics['median'] as median,
    pct_active,
    if(n_cells >= min_cells, metrics['qe'], null) as qe,
    if(n_cells >= min_cells, metrics['nnrm'], null) as nnrm,
    if(n_cells >= min_cells, metrics['pct_outliers'], null) as pct_outliers,
    case
        when n_cells < min_cells then format('fewer than {} cells have a value', min_cells)
        when nnrm is null then 'all cells have the same value'
        when qe is null then 'the QE range is empty; set qe_range'
        when pct_active is null then 'no control defines active cells'
    end as reason,
    second_agents.* exclude (replicate_group)
from measured
left join second_agents using (replicate_group)
