"""Converts `--readout` specifications to the `readouts` setting."""

import re
from collections.abc import Iterable
from typing import Any

from hetdb.errors import InputError, format_list
from hetdb.progress import log
from hetdb.qc.feature_names import list_features
from hetdb.settings import Settings
from hetdb.settings.qc import CELL_COUNT
from hetdb.store.cell_views.expressions import find_column
from hetdb.store.cell_views.views import read_exported_columns
from hetdb.store.statements import Connection, fetch_scalar

MIN_PROFILING_FEATURES = 20

_USABLE_NEGATIVE_COUNT_SQL = """
    select count(*) from layout inner join wells using (plate, well)
    where role = 'negative' and n_cells >= ?
"""
_NAMED_READOUT_PATTERN = re.compile(r"\s*([^=<>!\"'()]+?)\s*=(?!=)\s*(.+?)\s*", re.DOTALL)
_LITERAL_PATTERN = re.compile(r"[-+.\d]+|'.*'|true|false", re.IGNORECASE)


def parse_readouts(
    con: Connection, specifications: Iterable[str], settings: Settings
) -> dict[str, Any]:
    """Return the `readouts` setting for texts such as `COLUMN`, `EXPRESSION` or `NAME=EITHER`.

    A readout whose name is already in `settings` keeps its controls and limits.
    """
    columns = read_exported_columns(con)
    existing = settings.dump_readouts()
    readouts: dict[str, Any] = {}
    for specification in specifications:
        match = _NAMED_READOUT_PATTERN.fullmatch(specification)
        if specification == CELL_COUNT:
            name, expression = CELL_COUNT, CELL_COUNT
            if column := find_column(CELL_COUNT, columns):
                log.warning(
                    f'{CELL_COUNT} counts the cells of each well. To use the column "{column}" '
                    f"instead, give it another name: --readout NAME={column}"
                )
        elif specification in existing:
            name, expression = specification, existing[specification]["expression"]
        elif column := find_column(specification, columns):
            name, expression = column, column
        elif match and not _LITERAL_PATTERN.fullmatch(match[2]):  # `phase = 2` is a comparison.
            name, expression = match.groups()
        else:
            name, expression = specification, specification
        if readouts.get(name, {"expression": expression})["expression"] != expression:
            raise InputError(f'two readouts are named "{name}". Give each its own name.')
        readouts[name] = existing.get(name, {}) | {"expression": expression}
    return readouts


def is_profiling_screen(con: Connection, settings: Settings) -> bool:
    """Return whether a screen with no readout is to be judged by all of its features."""
    if "check_features" in settings.model_fields_set:
        return settings.check_features
    feature_count = len(list_features(read_exported_columns(con)))
    return feature_count >= MIN_PROFILING_FEATURES and bool(
        fetch_scalar(con, _USABLE_NEGATIVE_COUNT_SQL, settings.min_cells)
    )


def infer_default_readout(con: Connection, settings: Settings) -> dict[str, Any]:
    """Return the `readouts` setting of a profiling screen or the only numeric column, or raise."""
    if is_profiling_screen(con, settings):
        log.info(
            "no --readout is named, so each plate is judged by its cell counts, and by all "
            "features of its negative controls"
        )
        # The positive controls of a profiling screen differ, and need not change the cell count.
        return {CELL_COUNT: {"expression": CELL_COUNT, "positive": "none", "check_features": True}}
    numeric_columns = [
        name for name, sql_type in read_exported_columns(con).items() if sql_type == "DOUBLE"
    ]
    if len(numeric_columns) != 1:
        raise InputError(
            "name the measurement to check with --readout. The cells' numeric columns: "
            + (format_list((f'"{name}"' for name in numeric_columns), 30) or "none")
            + ". To judge the negative controls by all of them, use --check-features."
        )
    log.info(f'taking "{numeric_columns[0]}", the only measurement, as the readout')
    return {numeric_columns[0]: {"expression": numeric_columns[0]}}
