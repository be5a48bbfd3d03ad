-- One row per plate: a hash of every input of its verdict.
with inputs as materialized (
    select
        plate,
        fingerprint
    from internal.plate_inputs
),

dependencies as (
    select
        verdict_dependencies.plate,
        sum(md5_number_lower(concat(verdict_dependencies.readout, inputs.fingerprint)))
            as fingerprint
    from internal.verdict_dependencies
    left join inputs on verdict_dependencies.other_plate = inputs.plate
    group by verdict_dependencies.plate
),

-- A user's suite, which may come with a plugin, can judge `well_scores`.
suite_settings as (
    select name || value as fact from main.settings
    where
        name = 'findings.score_baseline'
        and (
            len(main.setting('validation.suites')::varchar[]) > 0
            or exists (select 1 from main.plugins)
        )
),

shared_facts as (
    select fact from suite_settings
    union all
    select name || value as fact from main.settings
    where shapes_verdicts or name = 'validation.suites'
    union all
    select fingerprint as fact from internal.stage_runs
    where stage in ('verdict_code', 'plugins')
    union all
    select readout || role as fact from internal.control_kinds
    union all
    select
        concat(
            reference_basis.readout, reference_basis.is_pinned, reference_basis.is_ruled_out,
            inputs.fingerprint
        ) as fact
    from internal.reference_basis
    inner join inputs on reference_basis.plate = inputs.plate
    union all
    select cell_metric_inputs.fact || coalesce(inputs.fingerprint, '') as fact
    from internal.cell_metric_inputs
    left join inputs on cell_metric_inputs.plate = inputs.plate
)

select
    plate,
    md5(concat(
        inputs.fingerprint,
        plates.acquired_at::date,
        dependencies.fingerprint,
        (select sum(md5_number_lower(shared_facts.fact)) from shared_facts)
    )) as fingerprint
from inputs
inner join main.plates using (plate)
left join dependencies using (plate)
