-- One row per readout, batch, control and bin: the reference distribution, on the wells' grid.
-- batch: The batch; NULL with no batches.
-- bin: The bin's number, as in well_histograms.
-- bin_low: The bin's lower edge, on the normalized scale; NULL for bin 0.
-- bin_high: The bin's upper edge; NULL for bin 61.
-- bin_middle: Where to draw the bin.
-- n_cells: How many of the reference's cells lie in the bin.
with pooled_wells as (
    select
        well_metrics.plate,
        well_metrics.well,
        well_metrics.readout,
        well_metrics.role,
        plate_readouts.batch,
        plate_readouts.batch_order
    from well_metrics
    inner join internal.plate_readouts using (plate, readout)
    inner join reference_plates using (plate, readout)
    semi join internal.reference_distributions using (readout, role)
    where well_metrics.is_usable and not reference_plates.is_left_out
),

bin_counts as (
    select
        pooled_wells.readout,
        pooled_wells.role,
        pooled_wells.batch,
        pooled_wells.batch_order,
        unnest(range(62))::integer as bin,
        unnest(histograms.counts) as n_cells
    from packed.histograms
    inner join pooled_wells using (plate, well, readout)
)

select
    bin_counts.readout,
    bin_counts.role,
    bin_counts.bin,
    histogram_bins.bin_low,
    histogram_bins.bin_high,
    histogram_bins.bin_middle,
    sum(bin_counts.n_cells)::bigint as n_cells,
    bin_counts.batch,
    bin_counts.batch_order
from bin_counts
inner join internal.histogram_bins using (readout, bin)
group by all
