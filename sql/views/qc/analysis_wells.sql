-- One row per well and readout that the analyses use: no failed plates, no excluded wells.
select
    well_metrics.plate,
    well_metrics.well,
    well_metrics.readout,
    well_metrics.role,
    layout.treatment,
    layout.dose,
    layout.replicate_group,
    well_metrics.is_usable,
    well_metrics.n_cells,
    well_metrics.n_missing,
    well_metrics.raw_mean,
    well_metrics.raw_median,
    well_metrics.mean,
    well_metrics.sd,
    well_metrics.median,
    well_metrics.qe,
    well_metrics.nnrm,
    well_metrics.pct_outliers,
    well_metrics.pct_active,
    well_metrics.heterogeneity
from well_metrics
semi join internal.analysis_plates using (plate, readout)
inner join layout on well_metrics.plate = layout.plate and well_metrics.well = layout.well
where not well_metrics.is_excluded
