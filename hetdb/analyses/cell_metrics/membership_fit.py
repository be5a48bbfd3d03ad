"""Fits a fuzzy metric's membership functions to a user's scores of some cells."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.optimize import least_squares

from hetdb.errors import InputError, format_count, format_list, format_suggestions
from hetdb.pipeline.tasks import fetch_arrow_table
from hetdb.progress import log
from hetdb.readers.image_list import read_numbered_table
from hetdb.readers.wells import parse_well
from hetdb.stats.groups import Floats
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.cell_views.cell_values import KEY_COLUMNS
from hetdb.store.cell_views.expressions import find_column
from hetdb.store.cell_views.metric_sql import Metric, build_fuzzy_sql
from hetdb.store.statements import Connection, quote_identifier
from hetdb.udfs.adapter import to_floats

MIN_CELLS_PER_PART = 5


def fit_memberships(con: Connection, cell_sql: CellSql, scores_path: Path) -> dict[str, Any]:
    """Return the setting `cell_metrics.fuzzy`, with the ranges that reproduce the scores best.

    The table at `scores_path` has columns of `cells` that together identify one cell, and a column
    of scores from 0 to 1 that is named after the fuzzy metric.
    """
    header, rows = read_numbered_table(scores_path)
    fuzzy_metrics = {name: metric for name, metric in cell_sql.metrics.items() if metric.parts}
    score_columns = [name for name in header if name.casefold() in fuzzy_metrics]
    if len(score_columns) != 1:
        raise InputError(
            f"{scores_path.name} needs one column named as one of {format_list(fuzzy_metrics)}."
        )
    metric = fuzzy_metrics[score_columns[0].casefold()]
    columns = {
        name: [row[index] for row in rows.values()] for index, name in enumerate(header) if name
    }
    target_scores = [
        _parse_score(scores_path, line_number, text)
        for line_number, text in zip(rows, columns.pop(score_columns[0]), strict=True)
    ]
    scored_cells = _fetch_scored_cells(con, cell_sql, metric, scores_path.name, columns, list(rows))
    if len(scored_cells) < MIN_CELLS_PER_PART * len(metric.parts):
        raise InputError(
            f"{scores_path.name} scores {format_count(len(scored_cells), 'cell')}; "
            f"to fit {metric.name}, score at least {MIN_CELLS_PER_PART * len(metric.parts)}."
        )
    settings = cell_sql.settings.cell_metrics.model_dump(exclude_unset=True).get("fuzzy", {})
    parts = settings.setdefault(metric.name, {}).setdefault("parts", {})
    part_ranges = _fit_part_ranges(con, metric, scored_cells, np.array(target_scores))
    for part, bounds in part_ranges.items():
        parts[part] = parts.get(part, {}) | bounds
    return settings


def _parse_score(scores_path: Path, line_number: int, text: str) -> float:
    try:
        if 0 <= (score := float(text.replace(",", "."))) <= 1:
            return score
    except ValueError:
        pass
    raise InputError(
        f'{scores_path.name}, line {line_number:,}: the score "{text}" is not from 0 to 1.'
    )


def _fetch_scored_cells(
    con: Connection,
    cell_sql: CellSql,
    metric: Metric,
    file_name: str,
    keys: dict[str, list[str]],
    line_numbers: list[int],
) -> pa.Table:
    """Return the metric's parts for the cell that each line's `keys` identify, in line order."""
    types = cell_sql.exported | dict.fromkeys(KEY_COLUMNS[:3], "VARCHAR")
    types |= dict.fromkeys(KEY_COLUMNS[3:], "BIGINT")
    file_columns: dict[str, list[Any]] = {"line": line_numbers}
    key_columns, join_conditions = {}, []
    for index, (name, texts) in enumerate(keys.items()):
        if not (column := find_column(name, types)):
            raise InputError(
                f'{file_name}: "{name}" is not a column of the cells. '
                + format_suggestions(name, types)
            )
        file_columns[f"file key {index}"] = (
            [parse_well(text) or text for text in texts] if column == "well" else texts
        )
        key_columns[f"key {index}"] = quote_identifier(column)
        join_conditions.append(f'"key {index}" = try_cast("file key {index}" as {types[column]})')
    parts = {part: str(cell_sql.metrics[part].sql) for part in metric.parts}
    con.register("scored_lines", pa.table(file_columns))
    aggregates = ", ".join(
        f"first(matched.{quote_identifier(part)}) as {quote_identifier(part)}" for part in parts
    )
    rows = fetch_arrow_table(
        con,
        f'select count(source_row) as "match count", {aggregates} from scored_lines'
        f" left join ({cell_sql.build_query(key_columns | parts)}) as matched"
        f" on {' and '.join(join_conditions) or 'false'}"
        " group by scored_lines.line order by scored_lines.line",
    )
    con.unregister("scored_lines")
    for line_number, count in zip(line_numbers, rows["match count"].to_pylist(), strict=True):
        if count != 1:
            raise InputError(
                f"{file_name}, line {line_number:,} names {format_count(count, 'cell')}. "
                "Name each by columns such as plate, well, field and label, "
                "or source_id and source_row."
            )
    return rows


def _fit_part_ranges(
    con: Connection, metric: Metric, cells: pa.Table, target_scores: Floats
) -> dict[str, Any]:
    """Find each range's middle and log width by least squares, in units of the part's SD."""
    values = np.ma.masked_invalid([to_floats(cells[part]) for part in metric.parts])
    centres, spreads = values.mean(axis=1).filled(0), values.std(axis=1).filled(0)
    if constant_parts := [
        part for part, spread in zip(metric.parts, spreads, strict=True) if not spread
    ]:
        raise InputError(
            f"the scored cells do not differ in {format_list(constant_parts)}. Score varied cells."
        )
    terms = {
        part: (quote_identifier(part), f"$1[{index}]", f"$2[{index}]")
        for index, part in enumerate(metric.parts, 1)
    }
    query = f"select {build_fuzzy_sql(metric, terms)} as score from scored_cells"

    def compute_bounds(parameters: Floats) -> list[Floats]:
        middle, log_width = parameters.reshape(2, -1)
        return [centres + spreads * (middle + side * np.exp(log_width)) for side in (-0.5, 0.5)]

    def compute_residuals(parameters: Floats) -> Floats:
        bounds = [bound.tolist() for bound in compute_bounds(parameters)]
        rows = con.sql(query, params=bounds).to_arrow_table()
        return np.nan_to_num(to_floats(rows["score"]) - target_scores)

    con.register("scored_cells", cells)
    solution = least_squares(compute_residuals, np.repeat([0.0, 1.0], len(centres)), bounds=(-5, 5))
    con.unregister("scored_cells")
    rms_error = np.sqrt(np.mean(solution.fun**2))
    log.info(
        f"fitted {metric.name} to {format_count(len(target_scores), 'cell')}: "
        f"the root-mean-square error is {rms_error:.3f}, "
        f"and the scores' SD {target_scores.std():.3f}"
    )
    part_ranges = zip(metric.parts, *compute_bounds(solution.x), strict=True)
    return {part: {"low": float(low), "high": float(high)} for part, low, high in part_ranges}
