-- One row per replicate group in layout: what its wells have in common.
create table replicate_groups (
    replicate_group varchar not null,
    treatment varchar,  -- NULL if the group is one well position on plates with the same map.
    dose double,
    dose_unit varchar,
    plate_suffix varchar not null,  -- What its plates' names add to the barcode, as t2, or ''.
    context varchar not null
);

-- Format 12 stored the context only as the end of the group's name.
insert into replicate_groups by name
select
    layout.replicate_group,
    layout.treatment,
    min(layout.dose) filter (layout.treatment is not null) as dose,
    min(layout.dose_unit) filter (layout.treatment is not null) as dose_unit,
    coalesce(min(substr(plates.plate, length(plates.barcode) + 2)), '') as plate_suffix,
    regexp_extract(
        substr(layout.replicate_group, 1 + coalesce(length(layout.treatment), 0)), ', (.*)', 1
    ) as context
from layout
left join plates using (plate)
where layout.replicate_group is not null
group by layout.replicate_group, layout.treatment;

-- A name can be ambiguous, so the next refresh resolves the groups again from the stored maps.
delete from stage_runs
where stage = 'layout';
