-- One row per well that the OMI index is relative to: its plate's negative controls, or every
-- well of a plate without any. The column names differ from those of `cells`, so that a macro
-- can read both without ambiguity.
-- baseline_plate: The plate.
-- baseline_well: The well.
select
    layout.plate as baseline_plate,
    layout.well as baseline_well
from main.layout
left join internal.assay_wells using (plate, well)
semi join main.wells using (plate, well)
anti join internal.excluded_wells using (plate, well)
qualify
    layout.role = 'negative'
    or not bool_or(layout.role = 'negative') over (partition by layout.plate, assay_wells.assay)
