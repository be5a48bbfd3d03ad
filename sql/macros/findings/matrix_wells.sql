-- One row per well within the bounds (by default, all): its bin in an n × m matrix of two indices.
create macro matrix_wells(
    of_readout, x_index, y_index, n, m, x_low := null, x_high := null, y_low := null, y_high := null
) as table
-- The linter mistakes a macro's parameters for columns.
-- noqa: disable=LT02,AM07
with well_indices as (
    select
        plate,
        well,
        readout,
        treatment,
        dose,
        internal.index_named(x_index, analysis_wells) as x,
        internal.index_named(y_index, analysis_wells) as y
    from analysis_wells
    where readout = of_readout and is_usable
),

bounds as (
    select
        case
            when count(*) = 0
                then error(concat(
                    'no well to analyse has the readout "', of_readout,
                    '". See plate_status, and the setting include_failed.'
                ))
            when least(n, m) < 1 then error('a matrix needs at least one bin on each axis.')
            else coalesce(x_low::double, min(x))
        end as x_start,
        coalesce(y_low::double, min(y)) as y_start,
        coalesce(x_high::double, max(x)) as x_end,
        coalesce(y_high::double, max(y)) as y_end
    from well_indices
)

select
    plate,
    well,
    readout,
    treatment,
    dose,
    x,
    y,
    least(n, 1 + coalesce(floor(finite(n * (x - x_start) / (x_end - x_start))), 0))::int as x_bin,
    least(m, 1 + coalesce(floor(finite(m * (y - y_start) / (y_end - y_start))), 0))::int as y_bin,
    x_start + (x_end - x_start) * (x_bin - 1) / n as x_from,
    case x_bin when n then x_end else x_start + (x_end - x_start) * x_bin / n end as x_to,
    y_start + (y_end - y_start) * (y_bin - 1) / m as y_from,
    case y_bin when m then y_end else y_start + (y_end - y_start) * y_bin / m end as y_to
from bounds
left join well_indices on x between x_start and x_end and y between y_start and y_end
-- Reading the bounds first raises their errors even when there are no wells.
where case when x_start is not null then plate is not null end
