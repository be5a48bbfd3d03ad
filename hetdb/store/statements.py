"""Helpers for quoting SQL, fetching results, inserting rows and running transactions."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

Connection = DuckDBPyConnection


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def quote_relation(relation: str) -> str:
    """Return `relation`, written as "name" or "schema.name", with each part quoted."""
    return ".".join(map(quote_identifier, relation.split(".")))


def quote_literal(text: str) -> str:
    """Return `text` as a SQL string literal, for statements that accept no parameters."""
    return "'" + text.replace("'", "''") + "'"


def get_utc_now() -> datetime:
    """Return the current UTC time as a naive datetime, which is how timestamps are stored."""
    return datetime.now(UTC).replace(tzinfo=None)


def fetch_column(con: Connection, query: str, *parameters: object) -> list[Any]:
    """Return a query's first column."""
    return [row[0] for row in con.execute(query, parameters).fetchall()]


def fetch_scalar(con: Connection, query: str, *parameters: object) -> Any:
    """Return a query's first value, or None if it has no rows."""
    return next(iter(fetch_column(con, query, *parameters)), None)


def fetch_records(con: Connection, query: str, *parameters: object) -> list[dict[str, Any]]:
    """Return a query's rows as dictionaries."""
    names = [column[0] for column in con.execute(query, parameters).description]
    return [dict(zip(names, row, strict=True)) for row in con.fetchall()]


def read_column_types(con: Connection, relation: str) -> dict[str, str]:
    """Return the SQL type of each column of a table or view, in order."""
    columns = con.table(quote_relation(relation))
    return dict(zip(columns.columns, map(str, columns.types), strict=True))


def insert_arrow_table(
    con: Connection, table: str, rows: pa.Table, *, sort_rows: bool = False
) -> None:
    """Append `rows`, matching columns by name; `sort_rows` orders by plate, readout and well."""
    keys = [key for key in ("plate", "readout", "well") if key in rows.column_names]
    order_clause = f" order by {', '.join(keys)}" if sort_rows and "plate" in keys else ""
    con.register("incoming_rows", rows)
    con.execute(
        f"insert into {quote_relation(table)} by name select * from incoming_rows{order_clause}"
    )
    con.unregister("incoming_rows")


def insert_records(con: Connection, table: str, rows: Iterable[Mapping[str, object]]) -> None:
    """Append the dictionaries `rows` to `table`. A missing key, NaN or infinity becomes NULL."""
    con.execute(
        f"insert into {quote_relation(table)} by name {_build_records_query(con, table, rows)}"
    )


def build_arrow_table(
    con: Connection, table: str, rows: Iterable[Mapping[str, object]]
) -> pa.Table:
    """Return `rows` as Arrow with the column types of `table`, converted as in `insert_records`."""
    return con.sql(_build_records_query(con, table, rows)).to_arrow_table()


def _build_records_query(con: Connection, table: str, rows: Iterable[Mapping[str, object]]) -> str:
    """Return a query of `rows`. JSON is by far the fastest way to pass Python values to DuckDB."""
    json_rows = [{key: _to_json_scalar(value) for key, value in row.items()} for row in rows]
    types = read_column_types(con, table)
    schema = {key: types[key] for row in json_rows for key in row} or types
    json_rows = [dict.fromkeys(schema) | row for row in json_rows]
    document = quote_literal(json.dumps(json_rows, default=str))
    structure = quote_literal(json.dumps([schema]))
    return f"select unnest(from_json_strict({document}, {structure}), max_depth := 2)"


def _to_json_scalar(value: object) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def open_transaction(con: Connection) -> Iterator[None]:
    """Commit the `with` block's changes, or roll back if it raises. Transactions do not nest."""
    con.begin()
    try:
        yield
    except BaseException:
        con.rollback()
        raise
    con.commit()
