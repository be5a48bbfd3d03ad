"""Selects the wells that get a profile, with their `Metadata_` columns, and logs the others."""

import pyarrow as pa

from hetdb.errors import InputError, format_count, format_list
from hetdb.layout.writer import FIXED_LAYOUT_COLUMNS
from hetdb.progress import log
from hetdb.settings import Settings
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.definitions import create_live_views
from hetdb.store.statements import Connection, quote_identifier, read_column_types

_PREFIX = "Metadata_"
# The SQL of the columns that precede the plate map's. Those without any value are dropped.
_METADATA_SQL = {
    "Plate": "selected.plate",
    "Well": "selected.well",
    "Count_Cells": "kept_cells",
    "Verdict": "selected.verdict",
    "assay": "selected.assay",
    "batch": "selected.batch",
    **{
        name: f"layout.{name}"
        for name in ("role", "treatment", "dose", "dose_unit", "replicate_group")
    },
}
_WELLS_SQL = """
    select
        {metadata},
        selected.n_cells,
        dense_rank() over (order by selected.assay) as assay_index,
        coalesce(layout.role = 'negative', false) as is_negative
    from (
        select judged_wells.*, kept_cells
        from judged_wells inner join ({cell_counts}) using (plate, well)
        where omission is null
    ) as selected
    left join layout on selected.plate = layout.plate and selected.well = layout.well
    order by selected.plate, selected.well
"""
_OMISSIONS_SQL = """
    select omission, count(*), sum(n_cells), list(distinct plate order by plate)
    from judged_wells group by omission order by omission
"""
_OMISSION_DESCRIPTIONS = {
    "failed": "that failed QC",
    "rejected": "that a reviewer rejected",
    "unchecked": "whose newest export is not loaded",
    "excluded": "that a reviewer excluded",
    "unassigned": "in no assay",
}


def select_profile_wells(con: Connection, settings: Settings) -> pa.Table:
    """Return the wells in order, with their metadata, `n_cells`, `assay_index`, `is_negative`."""
    create_live_views(con, ["profile_wells"])
    cell_counts_sql = "select plate, well, n_cells as kept_cells from wells"
    if settings.filters.apply:
        cell_sql = CellSql(con, settings)
        kept_sql = cell_sql.build_query({}, cell_sql.included_condition)
        cell_counts_sql = (
            f"select plate, well, count(*) as kept_cells from ({kept_sql}) group by all"
        )
    metadata_sql = ", ".join(
        f"{sql} as {quote_identifier(_PREFIX + name)}"
        for name, sql in (_METADATA_SQL | _list_map_columns(con)).items()
    )
    query = _WELLS_SQL.format(metadata=metadata_sql, cell_counts=cell_counts_sql)
    # Evaluating the verdicts is the main cost, and two queries need them.
    con.register("judged_wells", con.sql("from live.profile_wells").to_arrow_table())
    try:
        wells = con.sql(query).to_arrow_table()
        _log_omissions(con, wells, is_filtered=settings.filters.apply)
    finally:
        con.unregister("judged_wells")
    if not wells.num_rows:
        raise InputError(
            "no well is left to aggregate. `hetdb validate DB` shows why plates failed, and "
            "--include-failed includes them."
        )
    names = (_PREFIX + name for name in _METADATA_SQL)
    return wells.drop_columns([name for name in names if wells[name].null_count == len(wells)])


def _list_map_columns(con: Connection) -> dict[str, str]:
    """Return the SQL of the plate map's columns, by a name that no other column has."""
    used_names = {name.casefold() for name in _METADATA_SQL}
    columns = {}
    for column in read_column_types(con, "layout"):
        if column not in FIXED_LAYOUT_COLUMNS:
            name = column.removeprefix(_PREFIX)
            while name.casefold() in used_names:
                name += "_map"
            used_names.add(name.casefold())
            columns[name] = f"layout.{quote_identifier(column)}"
    return columns


def _log_omissions(con: Connection, wells: pa.Table, *, is_filtered: bool) -> None:
    for omission, well_count, cell_count, plates in con.execute(_OMISSIONS_SQL).fetchall():
        subject = format_count(well_count, "well")
        if omission in ("failed", "rejected", "unchecked"):
            subject += f" of {format_count(len(plates), 'plate')}"
        if omission:
            log.info(
                f"left out {subject} {_OMISSION_DESCRIPTIONS[omission]} ({format_list(plates)})"
            )
        elif is_filtered:
            filtered_count = cell_count - sum(wells["Metadata_Count_Cells"].to_pylist())
            log.info(
                f"left out {format_count(filtered_count, 'filtered cell')} of {cell_count:,}, and "
                f"{format_count(well_count - len(wells), 'well')} with no other cells"
            )
