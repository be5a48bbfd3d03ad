-- One row per plate and readout: the verdict that the latest validation's results give.
with latest as (
    select
        max(validation_id) as validation_id,
        arg_max(validated_at, validation_id) as validated_at
    from stored.validations
),

failed_rules as (
    select
        *,
        -- Two rules may fail with the same reason, which is listed once.
        rule = min(rule) over (partition by plate, readout, severity, reason) as is_first
    from stored.qc_results
    where not passed and validation_id = (select latest.validation_id from latest)
),

failure_summaries as (
    select
        plate,
        readout,
        -- The rules on all sample wells name no cause, so a specific reason comes before theirs.
        string_agg(reason, '; ' order by rule in ('sample_spread', 'sample_wells'), rule)
        filter (severity = 'critical' and is_first) as critical_reasons,
        string_agg(reason, '; ' order by rule) filter (severity != 'critical') as warnings,
        string_agg(readout || ': ' || rule, chr(10) order by rule)
        filter (severity = 'critical') as failures
    from failed_rules
    group by plate, readout
),

current_verdicts as (
    select
        plate_qc.plate,
        plate_qc.readout,
        case
            when failure_summaries.failures is not null then 'failed'
            when plate_qc.signal_role is null then 'unchecked'
            else 'passed'
        end as status,
        case
            when status = 'failed'
                then concat_ws(
                    '; ',
                    failure_summaries.critical_reasons,
                    'control wells that look like the other control: ' || plate_qc.stray_wells
                )
            when status = 'unchecked' then plate_qc.reason
        end as reasons,
        failure_summaries.warnings,
        failure_summaries.failures,
        plates.fingerprint as cells_fingerprint,
        verdict_inputs.fingerprint
    from stored.plate_qc
    inner join stored.plates using (plate)
    inner join stored.verdict_inputs using (plate)
    left join failure_summaries using (plate, readout)
),

previous_verdicts as (
    select
        plate,
        readout,
        status,
        cells_fingerprint,
        since,
        failures
    from stored.verdicts
    where validation_id = (select latest.validation_id - 1 from latest)
)

select
    latest.*,
    current_verdicts.*,
    coalesce(previous_verdicts.since, latest.validated_at) as since,
    previous_verdicts.since is null
    or not stored.is_among_lines(current_verdicts.failures, previous_verdicts.failures) as is_new
from current_verdicts
cross join latest
left join previous_verdicts using (plate, readout, status, cells_fingerprint)
