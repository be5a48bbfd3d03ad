"""Writes a query's rows as CSV, JSON, Parquet or a workbook, a batch at a time."""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import count
from typing import Any, BinaryIO

import duckdb

from hetdb.errors import InputError
from hetdb.publishing.sheets import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS, open_workbook
from hetdb.store.statements import quote_identifier

Relation = duckdb.DuckDBPyRelation

_BATCH_ROW_COUNT = 100_000
# Text that a spreadsheet would evaluate as a formula. A plain signed number does not match.
FORMULA_PATTERN = r"^([=@\t\r]|[+-].*[^0-9.])"


def write_rows(rows: Relation, file_format: str, stream: BinaryIO) -> None:
    """Write `rows` to `stream` in `file_format`, a key of `WRITERS`."""
    if file_format in ("json", "parquet"):
        rows = deduplicate_column_names(rows)
    WRITERS[file_format](rows, stream)


def deduplicate_column_names(rows: Relation) -> Relation:
    """Suffix repeated column names, which a join can produce, with _1, _2 and so on."""
    if len(set(rows.columns)) == len(rows.columns):
        return rows
    names: list[str] = []
    for name in rows.columns:
        candidates = (f"{name}_{number}" for number in count(1))
        unused = (candidate for candidate in candidates if candidate not in names + rows.columns)
        names.append(next(unused) if name in names else name)
    return rows.project(
        ", ".join(f"#{i} as {quote_identifier(name)}" for i, name in enumerate(names, 1))
    )


def _write_csv(rows: Relation, stream: BinaryIO) -> None:
    import pyarrow.csv

    def build_column_sql(position: int, name: str, column_type: str) -> str:
        expression = f"#{position}"
        if column_type not in ("double", "float", "bigint", "integer"):
            expression = rf"regexp_replace({expression}::varchar, '{FORMULA_PATTERN}', '''\1', 's')"
        return f"{expression} as " + quote_identifier(re.sub(FORMULA_PATTERN, r"'\1", name))

    columns = enumerate(zip(rows.columns, rows.types, strict=True), 1)
    escaped_rows = rows.project(
        ", ".join(build_column_sql(i, name, column_type.id) for i, (name, column_type) in columns)
    )
    batches = escaped_rows.to_arrow_reader(_BATCH_ROW_COUNT)
    with pyarrow.csv.CSVWriter(stream, batches.schema) as writer:
        for batch in batches:
            writer.write(batch)


def _write_json(rows: Relation, stream: BinaryIO) -> None:
    separator = "\n"
    stream.write(b"[")
    for batch in filter(len, rows.to_arrow_reader(_BATCH_ROW_COUNT)):
        records = map(_to_json_value, batch.to_pylist())
        lines = (json.dumps(record, default=str, ensure_ascii=False) for record in records)
        stream.write((separator + ",\n".join(lines)).encode())
        separator = ",\n"
    stream.write(b"\n]\n")


def _to_json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_json_value, value))
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def _write_parquet(rows: Relation, stream: BinaryIO) -> None:
    import pyarrow.parquet

    batches = rows.to_arrow_reader(10 * _BATCH_ROW_COUNT)
    with pyarrow.parquet.ParquetWriter(stream, batches.schema) as writer:
        for batch in batches:
            writer.write(batch)


def _write_xlsx(rows: Relation, stream: BinaryIO) -> None:
    fetched_rows = rows.limit(MAX_SHEET_ROWS + 1).fetchall()
    if len(fetched_rows) > MAX_SHEET_ROWS or len(rows.columns) > MAX_SHEET_COLUMNS:
        raise InputError(
            f"a workbook holds at most {MAX_SHEET_ROWS:,} rows and "
            f"{MAX_SHEET_COLUMNS:,} columns. Write CSV or Parquet instead."
        )
    with open_workbook(stream) as writer:
        cells = (list(map(_to_json_value, row)) for row in fetched_rows)
        writer.write_table("Sheet1", rows.columns, cells)


WRITERS: dict[str, Callable[[Relation, BinaryIO], None]] = {
    "csv": _write_csv,
    "json": _write_json,
    "parquet": _write_parquet,
    "xlsx": _write_xlsx,
}
