-- One row per hit and well of that hit. Join `hits` using (readout, replicate_group), and a table
-- of wells using (plate, well, readout).
select
    tested_wells.plate,
    tested_wells.well,
    tested_wells.readout,
    tested_wells.replicate_group,
    tested_wells.well_z,
    tested_wells.is_flagged
from internal.tested_wells
inner join hit_tests using (readout, replicate_group)
where hit_tests.hit is not null
