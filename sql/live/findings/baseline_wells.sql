-- One row per well and readout, `cell_count` too: its value, and whether it is in the baseline.
with baseline_choice as (
    select
        readouts.assay,
        count(*) filter (control_kinds.role = 'negative') > 0
        and stored.setting('findings.score_baseline') = 'negative' as uses_negatives
    from stored.readouts
    left join stored.control_kinds using (readout)
    group by readouts.assay
)

select
    well_values.plate,
    well_values.well,
    well_values.readout,
    well_values.measurement,
    well_values.role,
    well_values.well_value,
    well_values.is_usable,
    if(baseline_choice.uses_negatives, 'negative', 'samples') as baseline,
    well_values.is_usable
    and well_values.role = if(baseline_choice.uses_negatives, 'negative', 'sample') as is_baseline,
    well_values.is_usable and well_values.role = 'positive' as is_positive
from stored.well_values
inner join baseline_choice on well_values.assay is not distinct from baseline_choice.assay
