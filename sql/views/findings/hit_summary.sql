-- One row per readout: its numbers of hits, and the baseline that they were tested against.
-- n_tested: Sets of replicate wells that were tested.
-- n_by_mean: Hits by a shift of the mean.
-- n_by_shape: Hits by a change of shape that the mean misses.
-- n_disagreeing: Significant changes that are not hits, because their replicates disagree.
-- n_unreplicated: Hits that have only one well.
-- n_with_cell_loss: Hits whose wells lost cells.
-- n_target_hits: Targets that are hits; NULL if the plate maps name no targets.
-- note: These counts as text, with the baseline and why it was chosen.
-- place: The order in which to show the readouts.
with tests as (
    select
        hit_baselines.*,
        hit_tests.hit,
        hit_tests.mean_q,
        hit_tests.replicates_agree,
        hit_tests.is_discordant,
        hit_tests.n_flagged_wells,
        hit_tests.has_cell_loss and hit_tests.measurement != 'cell_count' as has_cell_loss
    from hit_baselines
    left join hit_tests using (readout)
),

counts as (
    select
        readout,
        any_value(baseline) as baseline,
        any_value(explanation) as explanation,
        any_value(false_discovery_rate) as false_discovery_rate,
        any_value(corrections) as corrections,
        any_value(direction) as direction,
        any_value(min_effect) as min_effect,
        sum(n_flagged_wells)::bigint as n_flagged_wells,
        count(hit) filter (has_cell_loss) as n_with_cell_loss,
        count(mean_q) as n_tested,
        count(*) filter (hit = 'mean') as n_by_mean,
        count(*) filter (hit = 'shape') as n_by_shape,
        count(*) filter (is_discordant) as n_disagreeing,
        count(hit) filter (replicates_agree is null) as n_unreplicated
    from tests
    group by readout
),

targets as (
    select
        readout,
        count(q) as n_targets,
        count(*) filter (is_hit) as n_target_hits
    from target_hits
    group by readout
)

select
    readout,
    baseline,
    n_tested,
    n_by_mean,
    n_by_shape,
    n_disagreeing,
    n_unreplicated,
    case
        when baseline is null then format('{}: no hits were called: {}.', readout, explanation)
        else concat_ws(
            ' ',
            format(
                '{}: of {:,} tested, {:,} by the mean and {:,} by shape alone are hits,',
                readout, n_tested, n_by_mean, n_by_shape
            ),
            format('at a false discovery rate of {:g}%.', 100 * false_discovery_rate),
            format(
                'The baseline is the {}: {}.',
                case baseline when 'negative' then 'negative controls' else 'sample wells' end,
                explanation
            ),
            'A hit must change the mean ' || nullif(concat_ws(
                ' ',
                nullif(direction, 'both') || 'wards',
                format('by at least {:g}%', nullif(min_effect, 0))
            ), '') || '.',
            'The sample wells were corrected for ' || corrections || '.',
            format('Flagged wells ({:,}) were left out.', nullif(n_flagged_wells, 0)),
            format(
                'Changes on which replicates disagree ({:,}) are not hits.',
                nullif(n_disagreeing, 0)
            ),
            format('Cells were lost in {:,} of the hits.', nullif(n_with_cell_loss, 0)),
            case
                when n_unreplicated > 0 then format(
                    'Hits with one well ({:,}) could be faulty wells.', n_unreplicated
                )
            end,
            format('Targets that are hits: {:,} of {:,}.', n_target_hits, n_targets)
        )
    end as note,
    row_number() over (order by readout_names.measurement = 'cell_count', readout) as place,
    n_with_cell_loss,
    n_target_hits
from counts
left join internal.readout_names using (readout)
left join targets using (readout)
