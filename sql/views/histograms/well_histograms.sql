-- One row per well, readout and bin, empty bins too. Sum n_cells by bin to pool wells.
-- bin: The bin's number: 0 is below the grid, 1 to 60 are equal, and 61 is above it.
-- bin_low: The bin's lower edge, on the normalized scale; NULL for bin 0.
-- bin_high: The bin's upper edge; NULL for bin 61.
-- bin_middle: Where to draw the bin.
-- n_cells: How many of the well's cells lie in the bin.
with bin_counts as (
    select
        histograms.plate,
        histograms.well,
        histograms.readout,
        well_metrics.role,
        unnest(range(62))::integer as bin,
        unnest(histograms.counts) as n_cells
    from packed.histograms
    inner join well_metrics using (plate, well, readout)
)

select
    bin_counts.plate,
    bin_counts.well,
    bin_counts.readout,
    bin_counts.role,
    bin_counts.bin,
    histogram_bins.bin_low,
    histogram_bins.bin_high,
    histogram_bins.bin_middle,
    bin_counts.n_cells
from bin_counts
inner join internal.histogram_bins using (readout, bin)
