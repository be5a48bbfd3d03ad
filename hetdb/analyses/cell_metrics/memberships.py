"""Computes the membership functions' ranges from the control cells of the reference plates."""

from collections.abc import Sequence
from typing import Any

from hetdb.errors import InputError, format_suggestions
from hetdb.pipeline.stage import RowsByTable
from hetdb.qc.reference_selection import select_references
from hetdb.settings import Settings
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.cell_views.metric_sql import Metric
from hetdb.store.readouts import list_assay_scopes
from hetdb.store.statements import Connection, build_arrow_table, fetch_column, quote_literal

MAX_BASIS_PLATES = 8

_CONTROL_WELLS_SQL = """
    select plate, well from layout anti join excluded_wells using (plate, well)
    where list_contains($1::varchar[], plate) and {assay_condition}
    qualify role in ('negative', 'positive')
        or not bool_or(role in ('negative', 'positive')) over ()
"""


def compute_membership_functions(
    con: Connection, settings: Settings, plates: Sequence[str]
) -> RowsByTable:
    """Return the rows of `metric_basis` and `membership_functions`, for each assay."""
    cell_sql = CellSql(con, settings)
    for plate in settings.classifier.plates if settings.classifier.enabled else ():
        if plate not in plates:
            raise InputError(
                f'the training plate "{plate}" is not loaded. {format_suggestions(plate, plates)}'
            )
    basis: list[dict[str, Any]] = []
    rows: list[dict[str, Any]] = []
    for scope in list_assay_scopes(con, settings):
        assay_sql = cell_sql.restrict_to_assay(scope)
        assay_basis, assay_rows = _compute_assay_functions(con, assay_sql, scope.plates)
        basis += (row | {"assay": scope.assay} for row in assay_basis)
        rows += assay_rows
    return {
        "metric_basis": build_arrow_table(con, "metric_basis", basis),
        "membership_functions": build_arrow_table(con, "membership_functions", rows),
    }


def _compute_assay_functions(
    con: Connection, cell_sql: CellSql, plates: Sequence[str]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    settings = cell_sql.settings
    reference = _select_basis_plates(con, cell_sql, plates)
    basis = [{"plate": plate, "is_training": False} for plate in reference]
    if settings.classifier.enabled:
        basis += [
            {"plate": plate, "is_training": True}
            for plate in _select_training_plates(settings, reference, plates)
        ]
    rows: list[dict[str, Any]] = []
    pending = [metric for metric in cell_sql.metrics.values() if metric.parts]
    while pending:  # One scan for each level, since a fuzzy metric can be a part of another.
        names = {metric.name for metric in pending}
        level = [metric for metric in pending if not names & metric.parts.keys()]
        con.register("known_ranges", build_arrow_table(con, "membership_functions", rows))
        rows += _compute_part_ranges(con, cell_sql, level, reference)
        con.unregister("known_ranges")
        pending = [metric for metric in pending if metric not in level]
    return basis, rows


def _select_basis_plates(con: Connection, cell_sql: CellSql, plates: Sequence[str]) -> list[str]:
    """Return the reference plates of the first readout that does not depend on the metrics."""
    settings, selected = cell_sql.settings, []
    if first_readout := next(
        (name for name in cell_sql.values if not cell_sql.is_classifier_call(name)), None
    ):
        readout_settings = settings.model_copy(
            update={"readouts": {first_readout: settings.readouts[first_readout]}}
        )
        rows = select_references(con, readout_settings, plates)["reference_plates"].to_pylist()
        selected = sorted(row["plate"] for row in rows if not row["is_left_out"])
        # With no controls and no named reference, every plate is selected.
        if not settings.resolve_readout(first_readout).reference:
            selected = selected[:MAX_BASIS_PLATES]
    return selected or list(settings.reference) or list(plates[:MAX_BASIS_PLATES])


def _select_training_plates(
    settings: Settings, reference: list[str], plates: Sequence[str]
) -> list[str]:
    default = plates if settings.classifier.label and not settings.reference else reference
    return sorted(set(settings.classifier.plates).intersection(plates) or set(default))


def _compute_part_ranges(
    con: Connection, cell_sql: CellSql, metrics: list[Metric], plates: list[str]
) -> list[dict[str, Any]]:
    """Return a row for each part, whose default range is the controls' 5th to 95th percentile."""
    parts = {part: str(cell_sql.metrics[part].sql) for metric in metrics for part in metric.parts}
    where = f"plate in ({', '.join(map(quote_literal, plates))})"
    aggregates = ", ".join(f'quantile_cont("{part}", [0, 0.05, 0.95, 1])' for part in parts)
    control_wells = _CONTROL_WELLS_SQL.format(assay_condition=cell_sql.assay_condition)
    (quantile_lists,) = fetch_column(
        con,
        f"select [{aggregates}] from ({cell_sql.build_query(parts, where, 'known_ranges')})"
        f" semi join ({control_wells}) using (plate, well)",
        plates,
    )
    part_quantiles = dict(zip(parts, quantile_lists, strict=True))
    return [
        _build_range_row(metric, part, part_quantiles[part]) | {"assay": cell_sql.assay}
        for metric in metrics
        for part in metric.parts
    ]


def _build_range_row(
    metric: Metric, part_name: str, quantiles: list[float] | None
) -> dict[str, Any]:
    part, low, high = metric.parts[part_name], None, None
    if quantiles:
        # A nearly constant count has equal percentiles, so its full range is used.
        low, high = quantiles[1:3] if quantiles[1] < quantiles[2] else quantiles[::3]
    low, high = (low if part.low is None else part.low), (high if part.high is None else part.high)
    if low is None or high is None or low >= high:
        if (part.low, part.high) != (None, None):
            raise InputError(
                f"the part {part_name} of {metric.name} would run from {low} to {high}, "
                "since one end comes from the control cells. Set both low and high."
            )
        low = high = None
    is_default = part.low is None or part.high is None
    row = {"metric": metric.name, "part": part_name, "shape": part.shape, "is_default": is_default}
    return row | {"low": low, "high": high}
