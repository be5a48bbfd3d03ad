-- One row per plate and readout that the checks compare against: the named or pinned plates, or
-- else all sound plates. An unpinned reference may be a single plate, and the faulty one.
select
    plate_measures.plate,
    plate_measures.readout,
    plate_readouts.batch_order,
    plate_measures.ceiling,
    plate_measures.pct_clipped,
    plate_measures.n_piled_wells,
    plate_measures.top_spread,
    plate_measures.n_signal_cells,
    plate_measures.typical_signal_max,
    plate_measures.signal_well_sd,
    plate_measures.cells_per_well
from stored.plate_measures
inner join stored.plate_readouts using (plate, readout)
semi join stored.reference_candidates using (plate, readout)
