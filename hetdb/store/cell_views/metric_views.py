"""Generates the views of each cell's measures, metrics, strata and flags."""

from hetdb.store.cell_views.cell_sql import ASSAY_COLUMN, ASSAY_JOIN_SQL, CellSql
from hetdb.store.cell_views.cell_values import KEY_COLUMNS
from hetdb.store.definitions import create_view
from hetdb.store.statements import Connection, insert_records, quote_identifier, quote_literal

_CELL_MEASURES_SQL = """\
-- One row per cell: its raw measures and fuzzy metrics (see metric_definitions).
{query}
"""
_CELL_METRICS_SQL = """\
-- One row per cell: its metrics from 0 to 1, the crisp ones mapped linearly within the plate.
select {columns}
from cell_measures{joins}
"""
_CELL_STRATA_SQL = """\
-- One row per cell that the filters keep: its stratum, from 1, by each stratified metric.
select {columns}
from ({query}) as measured{joins}
"""
_CELL_FLAGS_SQL = """\
-- One row per cell: whether each filter flags it, even if the filters are switched off.
-- is_flagged: Whether any filter flags it.
{query}
"""


def rebuild_metric_views(con: Connection, cell_sql: CellSql) -> None:
    """Recreate the metric views and `metric_definitions`, in the caller's transaction."""
    available = {name: metric.sql for name, metric in cell_sql.metrics.items() if metric.sql}
    origin_comments = {name: f"From {cell_sql.metrics[name].origin}." for name in available}
    create_view(
        con,
        "cell_measures",
        _CELL_MEASURES_SQL.format(query=cell_sql.build_query(available)),
        origin_comments,
    )
    create_view(con, "cell_metrics", _build_metrics_sql(cell_sql, list(available)), origin_comments)
    stratum_comments = {name: f"The cell's stratum by {name}." for name in available}
    create_view(con, "cell_strata", _build_strata_sql(cell_sql, available), stratum_comments)
    flags_query = cell_sql.build_query(cell_sql.flags | {"is_flagged": cell_sql.flagged_condition})
    flag_comments = {name: f"Whether the {name} filter flags it." for name in cell_sql.flags}
    create_view(con, "cell_flags", _CELL_FLAGS_SQL.format(query=flags_query), flag_comments)

    con.execute("delete from metric_definitions")
    rows = (
        {"metric": name, "kind": metric.kind, "is_fuzzy": metric.is_fuzzy}
        | {"is_available": name in available, "origin": metric.origin}
        for name, metric in cell_sql.metrics.items()
    )
    insert_records(con, "metric_definitions", rows)


def _build_metrics_sql(cell_sql: CellSql, names: list[str]) -> str:
    columns = list(KEY_COLUMNS)
    partition = f"plate, {ASSAY_COLUMN}" if cell_sql.has_assays else "plate"
    for name in names:
        x = f"cell_measures.{quote_identifier(name)}"
        bounds = (
            f"{aggregate}({x}) over (partition by {partition})" for aggregate in ("min", "max")
        )
        crisp = f"internal.crisp_membership({x}, {', '.join(bounds)})"
        columns.append(
            f"{x if cell_sql.metrics[name].is_fuzzy else crisp} as {quote_identifier(name)}"
        )
    return _CELL_METRICS_SQL.format(
        columns=", ".join(columns), joins=ASSAY_JOIN_SQL if cell_sql.has_assays else ""
    )


def _build_strata_sql(cell_sql: CellSql, available: dict[str, str]) -> str:
    requested = cell_sql.settings.strata.metrics
    names = [
        metric
        for metric in available
        if (metric in requested if requested else cell_sql.metrics[metric].kind == "biology")
    ]
    columns, cuts = list(KEY_COLUMNS), []
    for name in names:
        x = f"measured.{quote_identifier(name)}"
        numbers = quote_identifier(f"{name} strata")
        upper_bounds = quote_identifier(f"{name} upper bounds")
        for column, alias in (("stratum", numbers), ("high", upper_bounds)):
            metric_filter = f"filter (metric = {quote_literal(name)})"
            cuts.append(f"list({column} order by stratum) {metric_filter} as {alias}")
        indices = range(1, cell_sql.settings.strata.n_strata + 1)
        cases = " ".join(
            f"when {x} <= {upper_bounds}[{index}] then {numbers}[{index}]" for index in indices
        )
        columns.append(f"case {cases} end as {quote_identifier(name)}")
    query = cell_sql.build_query(
        {name: available[name] for name in names}, cell_sql.included_condition
    )
    joins = ASSAY_JOIN_SQL if cell_sql.has_assays else ""
    if cuts:
        joins += cell_sql.build_pivot_join("metric_strata", ", ".join(cuts), "cuts", ["plate"])
    return _CELL_STRATA_SQL.format(columns=", ".join(columns), query=query, joins=joins)
