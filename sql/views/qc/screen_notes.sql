-- One row per readout and note on how its verdicts were computed.
-- note: The text of the note.
-- is_warning: Whether the note is a reason to trust the verdicts less.
with reference_summaries as (
    select
        readout,
        plate_references.batch_order,
        string_agg(reference_plates.plate, ', ' order by reference_plates.plate) as plates,
        list(reference_plates.plate) filter (plate_qc.qc_ks_applies) as compared_plates,
        string_agg(reference_plates.plate, ', ' order by reference_plates.plate)
        filter (plate_qc.z_prime < plate_qc.min_z_prime) as low_z_prime_plates
    from main.reference_plates
    inner join main.plate_qc using (plate, readout)
    inner join internal.plate_references using (plate, readout)
    where not reference_plates.is_left_out
    group by all
),

batches as (
    select
        readout,
        plate_references.batch,
        plate_references.batch_order,
        plate_references.is_named,
        plate_references.is_pinned,
        count(*) as n_plates,
        count(*) filter (plate_qc.qc_ks > plate_qc.max_qc_ks) as n_failing
    from main.plate_qc
    inner join internal.plate_references using (plate, readout)
    group by all
),

later_groups as (
    select
        readout,
        plate_references.batch_order,
        any_value(plate_groups.second_group) as second_group,
        any_value(plate_groups.group_difference) as group_difference
    from main.plate_groups
    inner join internal.plate_references using (plate, readout)
    where plate_groups.group_number = 2
    group by all
),

notes as (
    select
        readout,
        batches.batch,
        unnest([
            case
                when signal_role is null
                    then 'there are no controls, so plates are neither normalized nor checked'
                when background_role is null and measurement != 'cell_count'
                    then format(
                        'with only {} controls, plates are checked on QC-KS alone', signal_role
                    )
            end,
            case
                when len(compared_plates) = 1
                    then format('{} was compared only with itself', compared_plates[1])
            end,
            format('the reference includes {}, whose Z′ is below the limit', low_z_prime_plates),
            case
                when n_failing > n_plates / 3
                    then format(
                        '{} of {} plates fail QC-KS: the reference plates may be the faulty ones',
                        n_failing, n_plates
                    )
            end,
            case
                when batches.is_named or batches.is_pinned
                    then format(
                        '{} agree with each other, but differ from the reference in {}. If they '
                        || 'are the good plates, name them with --reference{}',
                        second_group, group_difference,
                        if(batches.is_pinned, ', or choose again with `hetdb pin DB --reset`', '')
                    )
            end,
            format(
                '{} reference: {}; signal: the {} control; normalization: {}',
                case
                    when batches.is_named then 'named'
                    when batches.is_pinned then 'pinned'
                    else 'automatic'
                end,
                plates, signal_role, normalization
            ),
            nullif(concat_ws(
                '; ',
                if(background_role is null, null, format('Z′ at least {:.4g}', min_z_prime)),
                format('S/B at least {:.4g}', qc_limits.min_signal_to_background),
                format('QC-KS at most {:.4g}', qc_limits.max_qc_ks),
                format('QE range {:.5g} to {:.5g}', qe_low, qe_high)
            ), '')
        ]) as note,
        unnest([true, true, true, true, true, false, false]) as is_warning
    from main.readouts
    inner join internal.readout_controls using (readout)
    inner join main.reference_constants using (readout)
    inner join batches using (readout)
    inner join main.qc_limits using (readout)
    left join reference_summaries using (readout, batch_order)
    left join later_groups using (readout, batch_order)
    where batches.batch is not distinct from qc_limits.batch
)

select
    readout,
    coalesce('batch ' || batch || ': ', '') || note as note,
    is_warning
from notes
where notes.note is not null
union all
select
    readout,
    note,
    is_warning
from internal.batch_notes
