alter table wells add column n_fields integer;  -- How many fields have cells; NULL if not known.
alter table linked_wells add column n_fields integer;  -- How many fields its rows have.

with counts as (
    select
        plates.plate,
        cell_data.well,
        nullif(count(distinct cell_data.field), 0) as n_fields
    from cell_data
    inner join plates using (plate_id)
    group by plates.plate, cell_data.well
)

update wells set n_fields = counts.n_fields
from counts
where wells.plate = counts.plate and wells.well = counts.well;

-- One row per plate and readout: the measures of the rules on the whole plate, their limits, and
-- whether each rule applies.
create table sample_checks (
    plate varchar not null,
    readout varchar not null,
    pct_deviant_wells double,  -- Percent of samples that are unusual, with no explanation.
    max_pct_deviant_wells double,  -- The highest pct_deviant_wells that passes.
    pct_explained_wells double,  -- Percent that are unusual, as their doses or replicates explain.
    sample_spread double,  -- The robust SD between sample wells, as a multiple of the usual SD.
    max_sample_spread double,  -- The highest sample_spread that passes.
    region varchar,  -- The row, column, stripe, half or edge whose samples differ most clearly.
    region_difference double,  -- By what percent it differs; 0 if no region does significantly.
    region_effect double,  -- The size of region_difference, without its sign.
    max_region_effect double,  -- The highest region_effect that passes.
    n_series integer,  -- Dose series with at least five usable wells.
    n_zigzag_series integer,  -- Those that rise and fall from dose to dose.
    max_zigzag_series integer,  -- The most such series that pass.
    pct_missing_wells double,  -- Percent of samples that have almost no cells, with no explanation.
    missing_wells_limit double,  -- The lowest pct_missing_wells that fails.
    n_trailing_wells integer,  -- Sample and negative wells that follow the last exported well.
    max_trailing_wells integer,  -- The most such wells that pass.
    duplicate_of varchar,  -- The earlier plate with which it shares the most identical wells.
    pct_duplicate_wells double,  -- Percent of its wells that are identical to that plate's.
    max_pct_duplicate_wells double,  -- The highest pct_duplicate_wells that passes.
    n_opposed_replicates integer,  -- Replicate plates that it matches only when turned by 180°.
    n_aligned_replicates integer,  -- Replicate plates that it matches only as it was loaded.
    opposed_plate varchar,  -- The first replicate plate that it matches only when turned.
    turned_correlation double,  -- Its correlation with that plate when turned.
    loaded_correlation double,  -- Its correlation with that plate as it was loaded.
    pooled_z_prime double,  -- Z′ with the variance between wells pooled with other plates'.
    min_z_prime double,
    fields_per_well double,  -- The mean number of fields of its usable wells.
    usual_fields_per_well double,  -- The number on the comparison plates, or in its typical well.
    pct_missing_fields double,  -- By what percent fields_per_well is below that number.
    max_pct_missing_fields double,  -- The highest pct_missing_fields without a warning.
    sample_wells_applies boolean not null,  -- Whether pct_deviant_wells is judged.
    sample_spread_applies boolean not null,  -- Whether sample_spread is judged.
    region_applies boolean not null,  -- Whether region_effect is judged.
    zigzag_applies boolean not null,  -- Whether n_zigzag_series is judged.
    missing_wells_applies boolean not null,  -- Whether pct_missing_wells is judged.
    truncated_export_applies boolean not null,  -- Whether n_trailing_wells is judged.
    duplicate_applies boolean not null,  -- Whether pct_duplicate_wells is judged.
    rotation_applies boolean not null,  -- Whether it has replicates to show its orientation.
    pooled_z_prime_applies boolean not null,  -- Whether pooled_z_prime is judged.
    missing_fields_applies boolean not null,  -- Whether pct_missing_fields is judged.
    assay varchar,  -- The readout's assay; NULL in a screen without assays.
    measurement varchar  -- The readout's name without its assay.
);

-- One row per plate, readout and other plate that its verdict depends on, besides the reference.
create table verdict_dependencies (
    plate varchar not null,
    readout varchar not null,
    other_plate varchar not null  -- A replicate, the original of a duplicate, or a variance donor.
);
