"""Generates the views whose SQL depends on the loaded columns and the settings.

Readouts, exclusions and filters are applied only here, so the files in `sql/` are static.
"""

from hetdb.settings import Settings
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.cell_views.cell_values import read_exported_columns
from hetdb.store.cell_views.metric_views import rebuild_metric_views
from hetdb.store.definitions import create_view
from hetdb.store.input_files import create_changed_inputs_view
from hetdb.store.links import build_cells_sql
from hetdb.store.statements import Connection, quote_literal

# Each comment copies the whole view, so commenting thousands of columns takes many seconds.
MAX_COMMENTED_COLUMNS = 300

_READOUT_VALUES_SQL = """\
-- One row per cell and readout{qualifier}; excluded wells are left out.
-- value: The raw value; NULL where it is empty, NaN, infinite or cannot be computed.
select plate, well, source_id, source_row, readout, value
from ({readouts}) as all_readouts
anti join internal.excluded_wells using (plate, well)
"""
# One branch serves all assays of a measurement, so the view does not grow with their number.
_ASSAY_BRANCH_SQL = """\
select plate, well, source_id, source_row, readout, value
from ({values}) as measurement_values
inner join (
    select plate, well, readout from internal.assay_wells inner join main.readouts using (assay)
    where measurement = {measurement}
) as readout_wells using (plate, well)"""


def rebuild_cell_views(con: Connection, settings: Settings) -> None:
    """Recreate `cells` and the views derived from it, in the caller's transaction."""
    create_changed_inputs_view(con)
    exported = read_exported_columns(con)
    has_few_columns = len(exported) <= MAX_COMMENTED_COLUMNS
    column_comments = dict.fromkeys(exported if has_few_columns else (), "As exported.")
    create_view(con, "cells", build_cells_sql(con, exported), column_comments)

    cell_sql = CellSql(con, settings)
    for view, qualifier, filtered in (
        ("unfiltered_values", ", before cell filters", False),
        ("readout_values", " that QC and the analyses use", True),
    ):
        readouts = _build_readouts_sql(cell_sql, filtered)
        create_view(con, view, _READOUT_VALUES_SQL.format(qualifier=qualifier, readouts=readouts))
    rebuild_metric_views(con, cell_sql)


def _build_readouts_sql(cell_sql: CellSql, filtered: bool) -> str:
    queries = [_build_measurement_sql(cell_sql, name, filtered) for name in cell_sql.values]
    empty_query = cell_sql.build_query({"readout": "''", "value": "null::double"}, "false")
    return "\nunion all\n".join(queries) or empty_query


def _build_measurement_sql(cell_sql: CellSql, name: str, filtered: bool) -> str:
    value = cell_sql.values[name]
    columns = {"value": f"case when isfinite({value}) then {value} end"}
    condition = cell_sql.build_readout_condition(name, filtered=filtered)
    if not cell_sql.has_assays:
        return cell_sql.build_query({"readout": quote_literal(name)} | columns, condition)
    return _ASSAY_BRANCH_SQL.format(
        values=cell_sql.build_query(columns, condition), measurement=quote_literal(name)
    )
