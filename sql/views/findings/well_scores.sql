-- One row per well and readout, without failed plates and excluded wells: its scores against its
-- plate's baseline. The readout `cell_count` scores each well's number of cells.
with included_plates as (
    select
        plate,
        readout
    from internal.analysis_plates
    union all
    -- Unless the count is a readout with its own verdicts, it is scored with any other readout.
    select
        analysis_plates.plate,
        internal.readout_name('cell_count', readouts.assay) as readout
    from internal.analysis_plates
    inner join readouts on analysis_plates.readout = readouts.readout
    where
        not exists (
            select 1 from readouts as counts
            where counts.measurement = 'cell_count'
        )
)

select
    plate,
    well,
    readout,
    all_well_scores.role,
    layout.treatment,
    layout.dose,
    all_well_scores.baseline,
    all_well_scores.well_value,
    all_well_scores.pct_of_control,
    all_well_scores.pct_effect,
    all_well_scores.z_score,
    all_well_scores.robust_z,
    all_well_scores.b_score,
    all_well_scores.ssmd,
    all_well_scores.signed_ks,
    all_well_scores.emd,
    all_well_scores.pct_responding,
    all_well_scores.reason,
    all_well_scores.assay,
    all_well_scores.measurement
from internal.all_well_scores
inner join layout using (plate, well)
semi join included_plates using (plate, readout)
