-- One row: the settings of the further checks, read once rather than once for each use.
with section as (
    select json_group_object(replace(name, 'checks.', ''), value::json) as checks
    from stored.settings
    where starts_with(name, 'checks.')
)

select
    (checks -> 'bounded_readouts')::varchar[] as bounded_readouts,
    try_cast(checks ->> 'min_robust_z_prime' as double) as min_robust_z_prime,
    (checks ->> 'max_clipped_wells')::integer as max_clipped_wells,
    (checks ->> 'max_pct_clipped')::double as max_pct_clipped,
    (checks ->> 'max_pct_tail_missing')::double as max_pct_tail_missing,
    (checks ->> 'min_ssmd')::double as min_ssmd,
    (checks ->> 'max_control_cv')::double as max_control_cv,
    (checks ->> 'max_cell_count_fold')::double as max_cell_count_fold,
    (checks ->> 'max_pct_sparse_wells')::double as max_pct_sparse_wells,
    (checks ->> 'max_pct_missing')::double as max_pct_missing,
    (checks ->> 'max_position_effect')::double as max_position_effect,
    (checks ->> 'max_drift')::double as max_drift,
    (checks ->> 'max_replicate_z')::double as max_replicate_z
from section
