-- One row per well that has cells but is in none of the screen's assays, and so is not analysed.
-- Wells that are excluded, or that the plate map calls empty, are left out.
select
    plate,
    well
from main.layout
semi join main.wells using (plate, well)
anti join internal.assay_wells using (plate, well)
anti join internal.excluded_wells using (plate, well)
where role != 'empty' and exists (select 1 from main.assays)
