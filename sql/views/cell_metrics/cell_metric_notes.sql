-- One row per conclusion about the filters, the strata or the classifier, as text.
-- topic: filters, strata or classifier.
-- readout: The readout; NULL for the classifier of a screen without assays.
-- note: The conclusion.
-- is_warning: Whether it is a reason to distrust a result.
with depleted_groups as (
    select
        well_filters.readout,
        well_filters.filter_name,
        min(coalesce(layout.treatment, well)) as treatment
    from well_filters
    inner join layout using (plate, well)
    where well_filters.filter_name != 'all' and well_filters.role in ('sample', 'control')
    group by well_filters.readout, well_filters.filter_name, layout.replicate_group
    having count(*) > 1 and avg((well_filters.n_lost > well_filters.n_cells)::integer) >= 0.75
)

select
    'filters' as topic,
    readout,
    printf(
        'The filter %s takes most cells from the replicate wells of %s%s: the treatment itself'
        || ' may move it.',
        filter_name, array_to_string(list(treatment order by treatment)[:5], ', '),
        if(count(*) > 5, printf(' and %d more', count(*) - 5), '')
    ) as note,
    true as is_warning
from depleted_groups
group by readout, filter_name
union all
select
    'filters' as topic,
    readout,
    case
        when z_prime is null or baseline_z_prime is null
            then 'Z′ with the filters is not known: it needs enough wells of both controls.'
        else printf(
            'With all filters, the median Z′ goes from %.2f to %.2f: %s.',
            baseline_z_prime, z_prime, internal.gain_in_words(is_gain, gain_p, reason)
        )
    end as note,
    false as is_warning
from filter_gains
where filter_name = 'all'
union all
select
    'filters' as topic,
    readout,
    printf(
        'The treatment itself moves %s: the filter takes %.0f%% of the positive control''s cells'
        || ' and %.0f%% of the negative''s, so it can hide or fake an effect.',
        filter_name, pct_lost_positive, pct_lost_negative
    ) as note,
    true as is_warning
from filter_gains
where is_moved and filter_name != 'all'
union all
select
    'strata' as topic,
    readout,
    case
        when held_out_z_prime is null or baseline_z_prime is null
            then 'No stratum can be judged: ' || reason || '.'
        else printf(
            'Half of the control wells chose %s:%d (Z′ %.2f). In the other half its Z′ is %.2f,'
            || ' against %.2f with all cells: %s.',
            metric, stratum, choosing_z_prime, held_out_z_prime, baseline_z_prime,
            internal.gain_in_words(is_gain, gain_p, reason)
        )
    end as note,
    false as is_warning
from stratum_choice
union all
select
    'strata' as topic,
    readout,
    printf(
        'The treatment itself moves %s: positive-control cells lie %.1f strata %s than negative'
        || ' ones, so a stratum of it does not compare like with like.',
        metric, abs(control_shift), if(control_shift > 0, 'higher', 'lower')
    ) as note,
    true as is_warning
from metric_ranking
where is_moved
union all
select distinct
    'classifier' as topic,
    readouts.readout,
    printf(
        'On held-out wells the ROC area is %.3f by voting and %.3f by the global model: %s.',
        voting.roc_area, overall.roc_area,
        internal.gain_in_words(voting.is_gain, voting.delong_p, 'too few wells to test')
    ) as note,
    false as is_warning
from classifier_qc as voting
inner join classifier_qc as overall on voting.assay is not distinct from overall.assay
left join readouts on voting.assay = readouts.assay and readouts.expression = 'cell_call'
where voting.model = 'voting' and overall.model = 'global'
