-- One row per readout and note on its batches, or on plates that may be a new batch.
-- note: The text of the note.
-- is_warning: Whether the note is a reason to trust the verdicts less.
with positions as (
    select
        plate_readouts.plate,
        plate_readouts.readout,
        row_number() over plate_order as plate_number,
        plate_groups.group_number
        != first_value(plate_groups.group_number ignore nulls) over plate_order as is_later_group
    from internal.plate_readouts
    inner join main.plates on plate_readouts.plate = plates.plate
    left join main.plate_groups
        on
            plate_readouts.plate = plate_groups.plate
            and plate_readouts.readout = plate_groups.readout
    window plate_order as (
        partition by plate_readouts.readout
        order by plates.acquired_at, length(plates.plate), plates.plate
    )
),

-- These rules compare a plate with the reference, so a new lot or instrument can fail them.
failures as (
    select
        positions.*,
        qc_results.rule,
        positions.plate_number - row_number() over (
            partition by readout, qc_results.rule order by positions.plate_number
        ) as run_number
    from main.qc_results
    inner join positions using (plate, readout)
    where
        qc_results.validation_id = (select max(validations.validation_id) from main.validations)
        and not qc_results.passed
        and qc_results.severity = 'critical'
        and qc_results.rule in (
            'qc_ks', 'qc_ks_mad', 'signal_to_background', 'missing_tail', 'sample_wells',
            'sample_spread', 'two_groups'
        )
        -- Both groups fail that rule, but only the later one can be the new batch.
        and (qc_results.rule != 'two_groups' or positions.is_later_group)
),

longest_runs as (
    select
        readout,
        rule,
        count(*) as n_plates,
        arg_min(plate, plate_number) as first_plate,
        arg_max(plate, plate_number) as last_plate
    from failures
    group by readout, rule, run_number
    having count(*) >= 3
    qualify row_number() over (
        partition by readout order by n_plates desc, rule asc, run_number desc
    ) = 1
)

select
    readout,
    format(
        '{} consecutive plates, {} to {}, fail the same rule ({}). If a reagent lot or an '
        || 'instrument changed, they may be a separate batch: name it with --batch-column',
        n_plates, first_plate, last_plate, rule
    ) as note,
    true as is_warning
from longest_runs
union all
select
    readout,
    concat(
        format('the reference of batch {} against that of {}: ', batch, earlier_batch),
        concat_ws(
            ', ',
            format('KS {:.2f}', signal_ks),
            format('raw signal × {:.3g}', signal_ratio),
            format('S/B {:.3g} against {:.3g}', signal_to_background, earlier_signal_to_background),
            format('QE {:.3g} against {:.3g}', qe, earlier_qe),
            format('nNRM {:.3g} against {:.3g}', nnrm, earlier_nnrm)
        ),
        case
            when not are_indices_comparable
                then format(
                    '. KS is above {:.2f}, so the indices of the two batches are not comparable',
                    max_qc_ks
                )
        end
    ) as note,
    coalesce(not are_indices_comparable, false) as is_warning
from main.batch_comparison
