-- One row per bin of an n × m matrix of two indices and bin of the readout: the pooled histogram
-- of the wells in that matrix bin. Bins 0 and 61 count the cells below and above the grid.
create macro distribution_matrix(
    of_readout, x_index, y_index, n, m, x_low := null, x_high := null, y_low := null, y_high := null
) as table
-- The linter mistakes a macro's parameters for columns.
-- noqa: disable=LT02,AM07
with binned_wells as materialized (
    select * from matrix_wells(
        of_readout, x_index, y_index, n, m,
        x_low := x_low, x_high := x_high, y_low := y_low, y_high := y_high
    )
),

matrix_bins as (
    select distinct
        x_bin,
        y_bin,
        x_from,
        x_to,
        y_from,
        y_to
    from binned_wells
),

unpacked as (
    select
        x_bin,
        y_bin,
        unnest(range(len(counts))) as bin,
        unnest(counts) as n_cells
    from binned_wells
    inner join packed.histograms using (plate, well, readout)
),

pooled as (
    select
        x_bin,
        y_bin,
        bin,
        count(*) as n_wells,
        sum(n_cells)::bigint as n_cells
    from unpacked
    group by x_bin, y_bin, bin
)

select
    x_bin,
    y_bin,
    x_from,
    x_to,
    y_from,
    y_to,
    n_wells,
    bin::int as bin,
    bin_low,
    bin_high,
    n_cells,
    finite(n_cells / sum(n_cells) over (partition by x_bin, y_bin)) as fraction
from pooled
inner join matrix_bins using (x_bin, y_bin)
inner join internal.histogram_bins using (bin)
where readout = of_readout
order by x_bin, y_bin, bin
