-- One row per input, other than the settings, that affects the cells and values of every plate.
-- plate: A plate whose cells and layout affect every plate; NULL for any other input.
-- fact: The input, as text.
select
    plate,
    concat('training', assay) as fact
from internal.metric_basis
where is_training
union all
select
    null as plate,
    metric || origin as fact
from main.metric_definitions
where
    main.setting('filters.apply')::boolean
    or main.setting('classifier.enabled')::boolean
    or list_count(json_extract_string(main.setting('readouts'), '$.*.stratum')) > 0
