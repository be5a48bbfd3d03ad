"""Writes a screen's results, and the settings and versions behind them, as one workbook."""

import json
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, BinaryIO

import pyarrow as pa

from hetdb.publishing.contents import build_rows_query, list_relations
from hetdb.publishing.export import deduplicate_column_names
from hetdb.publishing.sheets import open_workbook
from hetdb.store.statements import Connection, fetch_scalar, get_utc_now


@dataclass(frozen=True)
class ResultSheet:
    """A sheet of results. A column's meaning is its first comment in `relations`."""

    name: str
    description: str
    empty_note: str
    key_count: int
    relations: tuple[str, ...]
    query: str


RESULT_SHEETS = (
    ResultSheet(
        "Verdicts",
        "One row for each plate and readout: whether it passed, and why not.",
        "No plate is loaded.",
        2,
        ("plates", "plate_status", "plate_qc"),
        """
        select
            plate, readout, plate_status.status, plate_status.review,
            z_prime, signal_to_background, qc_ks,
            plate_status.* exclude (plate, readout, status, review, is_new)
        from plate_status left join plate_qc using (plate, readout)
        order by plate, readout
        """,
    ),
    ResultSheet(
        "Reviews",
        "Every decision on a plate or well; a later one overrules an earlier one.",
        "Nothing has been reviewed.",
        1,
        ("plates", "reviews"),
        """
        select
            review_id, reviewed_at, plate, well, assay, decision, reviewer, reason, known_failures
        from reviews order by review_id
        """,
    ),
    ResultSheet(
        "Wells",
        "One row for each well and readout. Only analysed plates have scores.",
        "No well has been measured. Run `hetdb validate`.",
        3,
        ("plates", "well_metrics", "all_well_scores", "layout"),
        """
        with flags as (
            select plate, well, readout, string_agg(reason, '; ' order by flag) as flags
            from well_flags group by all
        )
        select
            plate, well, readout, plate_status.status as plate_status,
            layout.* exclude (plate, well, replicate_group, is_mapped),
            well_metrics.* exclude (plate, well, readout, role, reason),
            well_scores.* exclude (
                plate, well, readout, role, treatment, dose, well_value, reason, assay, measurement
            ),
            flags.flags,
            nullif(concat_ws('; ', well_metrics.reason, well_scores.reason), '') as reason
        from well_metrics
        inner join layout using (plate, well)
        left join plate_status using (plate, readout)
        left join well_scores using (plate, well, readout)
        left join flags using (plate, well, readout)
        order by plate, readout, well
        """,
    ),
    ResultSheet(
        "Hits",
        "One row for each readout and treatment that is a hit, with its wells.",
        "There are no hits, or `hetdb hits` has not been run.",
        2,
        ("hits", "hit_tests"),
        """
        select * exclude (replicate_group) from hits
        order by measurement = 'cell_count', readout, hit, strength_rank
        """,
    ),
    ResultSheet(
        "Targets",
        "One row for each readout and gene, or other target.",
        "The map names no targets, or `hetdb hits` has not been run.",
        2,
        ("target_hits",),
        """
        from target_hits
        order by measurement = 'cell_count', readout, not is_hit, q, target, context
        """,
    ),
    ResultSheet(
        "Curves",
        "One row for each readout, compound and measure. Read the status before the EC50.",
        "The samples have no doses, or `hetdb dose-response` has not been run.",
        2,
        ("dose_response",),
        """
        select
            readout, treatment, context, measure, status, ec50, ec50_low, ec50_high, dose_unit,
            max_effect, max_effect_dose, auc,
            * exclude (
                readout, treatment, context, measure, status, ec50, ec50_low, ec50_high, dose_unit,
                max_effect, max_effect_dose, auc
            )
        from dose_response order by readout, measure, treatment, context
        """,
    ),
)
# Columns of optional features, which are left out if they have no values.
_OPTIONAL_COLUMNS = (
    *("assay", "batch", "context", "load_error"),
    *("second_agent", "second_dose", "second_dose_unit"),
)
_LIBRARIES = ("duckdb", "numpy", "scipy", "numba", "pyarrow", "great_expectations")
_STORED_VERSIONS_SQL = """
    select 'hetdb, at the last validation', arg_max(hetdb_version, validation_id) from validations
    union all select 'database format', max(version)::varchar from schema_version
    union all (select 'plugin ' || plugin, fingerprint from plugins order by plugin)
"""


def write_workbook(con: Connection, database_name: str, stream: BinaryIO) -> dict[str, int]:
    """Write the stored results to `stream`; return each result sheet's row count."""
    tables = {sheet: _fetch_sheet_rows(con, sheet) for sheet in RESULT_SHEETS}
    contents = [
        (sheet.name, len(table), sheet.description if len(table) else sheet.empty_note)
        for sheet, table in tables.items()
    ]
    relations = {
        relation.name: relation
        for relation in list_relations(con)
        if relation.schema in ("main", "internal")
    }
    other_sheets = {
        "Settings": (
            "Every setting, defaults included.",
            ["name", "value", "is_default"],
            _fetch_settings(con, build_rows_query(con, relations["settings"])),
        ),
        "Versions": (
            "The database and the software that produced these results. Times are in UTC.",
            ["name", "value"],
            _list_versions(con, database_name),
        ),
        "Columns": (
            "What the columns mean. Numbers are displayed rounded, and stored in full.",
            ["sheet", "column", "meaning"],
            [
                (sheet.name, column, comments[0])
                for sheet, table in tables.items()
                for column in table.column_names
                if (
                    comments := list(
                        filter(
                            None, (relations[name].columns.get(column) for name in sheet.relations)
                        )
                    )
                )
            ],
        ),
    }
    contents += [(name, len(rows), note) for name, (note, _, rows) in other_sheets.items()]
    with open_workbook(stream) as writer:
        writer.write_table("Contents", ["sheet", "rows", "contents"], contents)
        for sheet, table in tables.items():
            writer.write_table(
                sheet.name, table.column_names, _iterate_rows(table), sheet.key_count
            )
        for name, (_, columns, rows) in other_sheets.items():
            writer.write_table(name, columns, rows)
    return {sheet.name: len(table) for sheet, table in tables.items()}


def _fetch_sheet_rows(con: Connection, sheet: ResultSheet) -> pa.Table:
    table = deduplicate_column_names(con.sql(sheet.query)).to_arrow_table()
    unused = [
        name
        for name in _OPTIONAL_COLUMNS
        if name in table.column_names and not any(table[name].unique().to_pylist())
    ]
    # Without assays, the measurement is the readout.
    if "assay" in unused and "measurement" in table.column_names:
        unused.append("measurement")
    return table.drop_columns(unused)


def _iterate_rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _fetch_settings(con: Connection, published_query: str) -> list[tuple[Any, ...]]:
    """Return the settings as they are published, without directories; strings lose their quotes."""
    rows = con.sql(published_query).select("name, value, is_default").order("name").fetchall()
    return [
        (name, text if isinstance(text := json.loads(value), str) else value, is_default)
        for name, value, is_default in rows
    ]


def _list_versions(con: Connection, database_name: str) -> list[tuple[Any, ...]]:
    validated_at = fetch_scalar(con, "select max(validated_at) from validations")
    return [
        ("database", database_name),
        ("exported at", f"{get_utc_now():%Y-%m-%d %H:%M}"),
        ("validated at", f"{validated_at:%Y-%m-%d %H:%M}" if validated_at else "never"),
        ("hetdb", version("hetdb")),
        *con.execute(_STORED_VERSIONS_SQL).fetchall(),
        ("Python", platform.python_version()),
        *((library, version(library)) for library in _LIBRARIES),
    ]
