"""Reads the wells on which each readout's hits are called."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hetdb.stats.baselines import ReadoutWells
from hetdb.stats.well_measures import WellMeasures
from hetdb.store.statements import Connection, fetch_column

# A count is one value for each well, so its error does not shrink with the number of cells.
_READOUT_WELLS_SQL = """
    select
        readout, plate, well, role, treatment, dose, replicate_group,
        readouts.measurement = 'cell_count' as is_count,
        if(is_usable, mean, null) as mean,
        if(is_count, null, sd) as sd,
        if(is_count, null, n_cells) as n_cells,
        l_scale, l_skewness, l_kurtosis, n_distinct
    from analysis_wells inner join readouts using (readout)
    left join well_moments using (plate, well, readout)
"""
# The count where it is not a readout, and so no rule has checked that the export is complete.
# A well without cells may not have been imaged, so it does not count as a loss of cells.
_CELL_COUNT_WELLS_SQL = """
    select
        readout, plate, well, well_values.role, treatment, dose, replicate_group, true as is_count,
        if(well_values.role = 'sample' or is_usable, nullif(well_value, 0), null) as mean
    from well_values inner join layout using (plate, well)
    semi join (
        select plate, readout_name('cell_count', assay) as readout
        from analysis_plates inner join readouts using (readout)
    ) using (plate, readout)
    anti join readouts using (readout)
"""
_READOUTS_SQL = """
    select distinct unnest([readout, readout_name('cell_count', assay)])
    from analysis_plates inner join readouts using (readout) order by all
"""
# Each cell line on a plate has a separate baseline. A well that is in no plate map is tested alone,
# against its plate's controls. A flag in any readout applies to the count. Wells with different
# reagents are expected to differ, so they are not replicate outliers.
_TESTED_WELLS_SQL = """
    with with_contexts as (
        select *, control_context(treatment, replicate_group) as own_context
        from ({readout_wells} union all by name {count_wells})
        where role in ('negative', 'sample')
    ),
    plate_contexts as (
        select readout, plate, min(own_context) as plate_context
        from with_contexts where role = 'negative'
        group by all having plate_context = max(own_context)
    ),
    located as (
        select
            * replace (replicate_set(replicate_group, plate, well) as replicate_group),
            coalesce(if(with_contexts.replicate_group is null, plate_context, null), own_context)
                as context
        from with_contexts
        left join plate_contexts using (readout, plate)
        left join well_reagents using (plate, well)
    ),
    flagged as (
        select located.readout, plate, well, bool_and(flag = 'replicate_outlier') as is_outlier
        from located inner join well_flags using (plate, well)
        where role = 'sample' and flag != 'few_cells'
            and (is_count or well_flags.readout = located.readout)
            and not (flag = 'replicate_outlier' and replicate_group in (
                select replicate_group from located
                group by all having min(reagent_id) < max(reagent_id)
            ))
        group by all
    ),
    tested as (
        select located.*, is_outlier, is_outlier is not null as is_flagged
        from located left join flagged using (readout, plate, well)
    )
    select
        readout, plate, well, replicate_group, treatment, dose, is_flagged, target, target_context,
        dense_rank() over (partition by readout order by plate, context) - 1 as plate_index,
        coalesce(well_row(well), -1)::bigint as row_index,
        coalesce(well_column(well), -1)::bigint as column_index,
        if(
            role = 'sample',
            dense_rank() over (partition by readout, role order by replicate_group) - 1,
            -1
        ) as group_index,
        coalesce(reagent_id, -1) as reagent_id,
        if(role = 'sample' and is_top_dose, reagent_index, -1) as reagent_index,
        role = 'negative' as is_negative,
        if(is_flagged, null, wells.n_cells)::double as cell_count,
        tested.n_cells::double as n_cells,
        {measures}
    from tested left join wells using (plate, well)
    order by readout, plate, context, well
"""
# A replicate outlier keeps its values, because it can still contradict its only replicate.
_MEASURES_SQL = ", ".join(
    f"if(not is_outlier, null, {name})::double as {name}" for name in WellMeasures._fields
)
_REPLICATE_GROUPS_SQL = """
    select
        readout,
        replicate_group,
        min(treatment) as treatment,
        min(dose) as dose,
        array_to_string(list_sort(list(plate || ' ' || well)), ', ') as wells,
        count(mean) filter (not is_flagged) as n_wells,
        count(*) filter (is_flagged) as n_flagged_wells,
        coalesce(min(dose) = min(min(dose)) over (partition by readout, min(treatment)), true)
            as is_lowest,
        min(second_agent) as second_agent,
        min(second_dose) as second_dose,
        min(second_dose_unit) as second_dose_unit
    from well_rows
    left join (
        select replicate_group, second_agent, second_dose, second_dose_unit from replicate_groups
    ) using (replicate_group)
    where group_index >= 0
    group by readout, replicate_group order by readout, replicate_group
"""


class ReadoutInput(NamedTuple):
    """One readout's sample and negative wells, and its replicate groups in `group_index` order."""

    readout: str
    well_rows: pa.Table
    group_rows: pa.Table

    def get_array(self, column: str) -> np.ndarray:
        """Return a column of `well_rows`, with NaN for NULL."""
        return self.well_rows[column].to_numpy()

    def build_wells(self) -> ReadoutWells:
        columns = ("plate_index", "row_index", "column_index", "group_index", "is_negative")
        plate, row, column, group, is_negative = map(self.get_array, columns)
        n_cells, reagent, is_flagged = map(self.get_array, ("n_cells", "reagent_id", "is_flagged"))
        return ReadoutWells(plate, row, column, group, is_negative, n_cells, reagent, is_flagged)

    def build_measures(self) -> WellMeasures:
        return WellMeasures(*map(self.get_array, WellMeasures._fields))


def read_readout_inputs(con: Connection, well_reagents: pa.Table) -> Iterator[ReadoutInput]:
    """Yield the input of each analysed readout, and of the cell count.

    `well_reagents` is the result of `read_well_reagents`.
    """
    query = _TESTED_WELLS_SQL.format(
        readout_wells=_READOUT_WELLS_SQL, count_wells=_CELL_COUNT_WELLS_SQL, measures=_MEASURES_SQL
    )
    reagent_keys = well_reagents.select(
        ["plate", "well", "reagent_id", "reagent_index", "is_top_dose", "target"]
    ).append_column("target_context", well_reagents["context"])
    well_rows = _query_arrow_table(con, "well_reagents", reagent_keys, query)
    group_rows = _query_arrow_table(con, "well_rows", well_rows, _REPLICATE_GROUPS_SQL)
    wells_by_readout, groups_by_readout = map(_split_by_readout, (well_rows, group_rows))
    for readout in fetch_column(con, _READOUTS_SQL):
        yield ReadoutInput(
            readout,
            wells_by_readout.get(readout, well_rows[:0]),
            groups_by_readout.get(readout, group_rows[:0]),
        )


def _split_by_readout(rows: pa.Table) -> dict[str, pa.Table]:
    """Return the slice of each readout of `rows`, which are sorted by readout."""
    slices, start = {}, 0
    for run in rows["readout"].combine_chunks().value_counts().to_pylist():
        slices[run["values"]] = rows.slice(start, run["counts"])
        start += run["counts"]
    return slices


def _query_arrow_table(con: Connection, name: str, rows: pa.Table, query: str) -> pa.Table:
    """Return the result of `query`, in which `name` refers to `rows`."""
    con.register(name, rows)
    try:
        return con.sql(query).to_arrow_table()
    finally:
        con.unregister(name)
