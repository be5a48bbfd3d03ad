-- One row per plate and readout: its current verdict, which is unchecked if an input has changed.
-- A plate with wells in none of the screen's assays also has an unchecked row with no assay.
-- A plate whose export could not be loaded is unchecked, and has rows even if it has no cells.
-- batch: The plate's batch, such as a reagent lot; NULL with no batches.
-- is_new: Whether the latest validation or run is the first to report this status or failure.
-- review: accepted or rejected, while a reviewer's decision applies; it never changes the status.
-- review_reason: The reviewer's reason for the decision.
-- load_error: Why the plate's newest export could not be loaded, until that is resolved.
-- needs_review: Whether it failed and has no review; this sets the exit status.
with changed_input as (
    select min(format('the {} {} was edited', kind, file_name)) as description from changed_inputs
),

latest as (
    select
        plate,
        readout,
        status,
        reasons,
        warnings,
        validated_at,
        since,
        is_new and validation_id > (
            select coalesce(max(runs.validation_id), 0) from main.runs
            where runs.is_unchanged
        ) as is_new,
        failures,
        fingerprint
    from verdicts
    where
        validation_id = (select max(validations.validation_id) from validations)
        and (select changed_input.description from changed_input) is null
),

unassigned as (
    select
        plate,
        count(*) as n_wells,
        array_to_string(list(well order by well)[:8], ', ') || if(n_wells > 8, ', …', '') as wells
    from internal.unassigned_wells
    group by plate
)

select  -- noqa: AM07
    verdict_inputs.plate,
    plate_readouts.readout,
    if(errors.plate is null, coalesce(latest.status, 'unchecked'), 'unchecked') as status,
    case
        when errors.plate is not null then 'its newest export is not loaded: ' || errors.load_error
        when changed_input.description is not null
            then 'not validated since ' || changed_input.description
        when latest.status is null
            then 'not validated with the present cells, plate map and settings'
        else latest.reasons
    end as reasons,
    latest.warnings,
    latest.validated_at,
    latest.since,
    coalesce(latest.is_new, false) as is_new,
    last_reviews.decision as review,
    last_reviews.reviewer,
    last_reviews.reason as review_reason,
    coalesce(latest.status = 'failed', false)
    and last_reviews.decision is null and errors.plate is null as needs_review,
    plate_readouts.assay,
    plate_readouts.measurement,
    plate_readouts.batch,
    errors.load_error
from internal.verdict_inputs
cross join changed_input
inner join plates on verdict_inputs.plate = plates.plate
inner join internal.plate_readouts on verdict_inputs.plate = plate_readouts.plate
left join internal.plate_load_errors as errors on verdict_inputs.plate = errors.plate
left join latest
    on
        verdict_inputs.plate = latest.plate
        and plate_readouts.readout = latest.readout
        and verdict_inputs.fingerprint = latest.fingerprint
left join internal.last_reviews
    on
        plates.plate = last_reviews.plate
        and plate_readouts.readout = last_reviews.readout
        and plates.fingerprint = last_reviews.cells_fingerprint
        and case last_reviews.decision
            when 'rejected' then true
            -- An acceptance covers only the failures that the reviewer saw.
            when 'accepted'
                then internal.is_among_lines(latest.failures, last_reviews.known_failures)
        end
union all by name
select distinct
    unassigned.plate,
    readouts.measurement as readout,
    'unchecked' as status,
    format('in no assay, so neither checked nor analysed: {}', unassigned.wells) as reasons,
    (select max(validations.validated_at) from validations) as validated_at,
    false as is_new,
    false as needs_review,
    readouts.measurement
from unassigned
cross join readouts
union all by name
select distinct
    errors.plate,
    readouts.measurement as readout,
    'unchecked' as status,
    'not loaded: ' || errors.load_error as reasons,
    (select max(validations.validated_at) from validations) as validated_at,
    false as is_new,
    false as needs_review,
    readouts.measurement,
    errors.load_error
from internal.plate_load_errors as errors
cross join readouts
where not errors.is_loaded
