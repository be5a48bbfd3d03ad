-- One row per plate whose wells without cells are better explained by its export than by toxicity.
with mapped_wells as (
    select
        layout.plate,
        layout.well,
        layout.role,
        layout.dose,
        wells.n_cells,
        assay_wells.assay,
        if(layout.role = 'sample', coalesce(layout.treatment, layout.well), null) as sample_name
    from main.layout
    left join main.wells on layout.plate = wells.plate and layout.well = wells.well
    left join internal.assay_wells
        on layout.plate = assay_wells.plate and layout.well = assay_wells.well
    anti join internal.excluded_wells
        on layout.plate = excluded_wells.plate and layout.well = excluded_wells.well
    where layout.role != 'empty'
),

well_groups as (
    select
        plate,
        dose,
        n_cells,
        sample_name,
        unnest([
            'row ' || main.well_row(well),
            'column ' || main.well_column(well),
            if(role in ('negative', 'positive'), concat('control ', role, assay), null),
            if(role = 'sample', 'samples', null)
        ]) as well_group
    from mapped_wells
),

summaries as (
    select
        plate,
        well_group,
        avg((n_cells is null)::integer) as absent_fraction,
        median(n_cells) as median_cells,
        count(distinct sample_name) as n_samples,
        count(distinct dose) filter (sample_name is not null) as n_doses,
        max(n_doses) over (partition by plate) > 1 as has_dose_series
    from well_groups
    where well_group is not null
    group by plate, well_group
)

select distinct plate
from summaries
where
    case
        -- Some wells of a control are absent, while its others are full.
        when starts_with(well_group, 'control')
            then absent_fraction > 0 and median_cells >= main.setting('min_cells')::integer
        when well_group = 'samples' then absent_fraction >= 0.5 and not has_dose_series
        -- One toxic compound, or the highest dose of several, can empty a row or column.
        when has_dose_series then absent_fraction = 1 and n_samples > 1 and n_doses > 1
        else absent_fraction = 1 and n_samples >= 4
    end
