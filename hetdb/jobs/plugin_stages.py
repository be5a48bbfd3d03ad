"""Builds a stage for each plugin view, so that `refresh` stores its rows like any other result."""

import re
from collections.abc import Sequence
from functools import partial

import duckdb

from hetdb.errors import InputError
from hetdb.jobs.stages import ANALYSIS_STAGES
from hetdb.pipeline.batches import build_batch_condition
from hetdb.pipeline.stage import RowsByTable, Stage, StageInput
from hetdb.pipeline.tasks import fetch_arrow_table
from hetdb.qc.inputs import BASIS_INPUT, REFERENCE_INPUT, SCREEN_INPUT
from hetdb.settings import Settings
from hetdb.store.definitions import Definition
from hetdb.store.plugins import build_view_subquery, find_referenced_names, install_plugin_views
from hetdb.store.statements import Connection, quote_identifier, quote_literal, read_column_types

# A view without this header comment may compare plates, so any change makes all of its rows stale.
_PER_PLATE_HEADER_PATTERN = re.compile(r"(?im)^--.*\bplate by plate\b")
_PLUGIN_CODE_INPUT = StageInput("select null, fingerprint from plugins")
# Plate fingerprints cover only the layout columns that built-in stages read; a plugin may read any.
_LAYOUT_HASH_SQL = "select {plate}, md5(layout::varchar) from layout"
_VERDICTS_INPUT = StageInput("""
    select null, concat(plate, readout, status, reasons, warnings, review) from plate_status
""")


def build_plugin_stages(con: Connection) -> tuple[list[Stage], list[Stage]]:
    """Install the plugins' views; return the stages that run before validation, and those after.

    A stage runs after validation if its view reads the verdicts or an analysis's tables, directly
    or through another plugin view.
    """
    analysis_names = ", ".join(quote_literal(stage.name) for stage in ANALYSIS_STAGES)
    analyses_input = StageInput(
        f"select null, plate || fingerprint from stage_runs where stage in ({analysis_names})"
    )
    downstream_tables = {
        "verdicts",
        "qc_results",
        *(table for stage in ANALYSIS_STAGES for table in stage.output_tables),
    }
    pre_validation: list[Stage] = []
    post_validation: list[Stage] = []
    for view in install_plugin_views(con):
        dependencies = find_referenced_names(view)
        is_per_plate = bool(_PER_PLATE_HEADER_PATTERN.search(view.sql))
        inputs = [
            _PLUGIN_CODE_INPUT,
            BASIS_INPUT,
            REFERENCE_INPUT,
            *([] if is_per_plate else [SCREEN_INPUT]),
        ]
        if "layout" in dependencies:
            inputs.append(
                StageInput(_LAYOUT_HASH_SQL.format(plate="plate" if is_per_plate else "null"))
            )
        if is_downstream := not downstream_tables.isdisjoint(dependencies):
            inputs += [_VERDICTS_INPUT, analyses_input]
            downstream_tables.add(view.name)
        stage = Stage(
            view.name,
            per_plate=True,
            inputs=tuple(inputs),
            compute_rows=partial(_compute_plugin_rows, view),
            dependency_sql=view.code.lower(),
        )
        (post_validation if is_downstream else pre_validation).append(stage)
    return pre_validation, post_validation


def _compute_plugin_rows(
    view: Definition, con: Connection, _: Settings, plates: Sequence[str]
) -> RowsByTable:
    columns = ", ".join(
        f"finite({quote_identifier(name)}) as {quote_identifier(name)}"
        if sql_type in ("DOUBLE", "FLOAT")
        else quote_identifier(name)
        for name, sql_type in read_column_types(con, view.name).items()
    )
    condition = build_batch_condition(plates)
    query = f"select {columns} from {build_view_subquery(view)} where {condition}"
    try:
        rows = fetch_arrow_table(con, query)
    except (duckdb.ProgrammingError, duckdb.DataError) as error:
        cause = str(error).splitlines()[0].rpartition("InputError: ")[2]
        raise InputError(f"{view.name}.sql cannot be run: {cause}") from None
    return {view.name: rows}
