-- One row per readout and bin of its histograms, on the normalized scale.
-- bin: The bin's number: 0 is below the grid, 1 to 60 are equal, and 61 is above it.
-- bin_low: The bin's lower edge, which it includes; NULL for bin 0.
-- bin_high: The bin's upper edge, which only bin 60 includes; NULL for bin 61.
-- bin_middle: Where to draw the bin; bins 0 and 61 are drawn just beyond the grid.
with grids as (
    select
        readout,
        histogram_low,
        (histogram_high - histogram_low) / 60 as width,
        unnest(range(62))::integer as bin
    from main.reference_constants
    where histogram_high > histogram_low
)

select
    readout,
    bin,
    if(bin > 0, histogram_low + (bin - 1) * width, null) as bin_low,
    if(bin < 61, histogram_low + bin * width, null) as bin_high,
    histogram_low + (bin - 0.5) * width as bin_middle
from grids
