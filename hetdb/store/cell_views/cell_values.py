"""Lists the exported columns, and compiles a user's expression over them to numeric SQL."""

import re
from collections.abc import Mapping

import duckdb

from hetdb.errors import InputError
from hetdb.store.cell_views.expressions import build_row_wise_sql, find_column
from hetdb.store.statements import Connection, quote_identifier, read_column_types

KEY_COLUMNS = ("plate", "well", "field", "source_id", "source_row")


def read_exported_columns(con: Connection) -> dict[str, str]:
    """Return the SQL type of each column that came from the users' files."""
    types = read_column_types(con, "cell_data")
    return {
        name: sql_type for name, sql_type in types.items() if name not in (*KEY_COLUMNS, "plate_id")
    }


def build_value_sql(
    con: Connection,
    expression: str,
    exported: Mapping[str, str],
    error_label: str,
    *,
    allow_plate_relative: bool = False,
) -> str:
    """Return SQL for `expression` as a double, which is NULL where evaluation fails.

    `error_label` describes it in error messages. `allow_plate_relative` permits `omi_index()`.
    """
    column = find_column(expression, exported)
    if column and exported[column] == "DOUBLE":
        return quote_identifier(column)
    # The OMI index is relative to its plate's controls. It never raises, and try() rejects windows.
    is_relative = allow_plate_relative and re.search(r"\bomi_index\s*\(", expression, re.IGNORECASE)
    columns = {**exported, "plate": "VARCHAR", "well": "VARCHAR"} if is_relative else exported
    sql = build_row_wise_sql(con, expression, columns, error_label)
    sql_type = infer_result_type(con, f"select {sql} from cells", f'{error_label} "{expression}"')
    if not re.fullmatch(r"[A-Z]*INT(EGER)?|DOUBLE|FLOAT|DECIMAL\([\d, ]+\)|BOOLEAN", sql_type):
        raise InputError(f'{error_label} "{expression}" gives {sql_type}, not numbers.')
    # An error in one cell, such as log(0), must not abort the query.
    return f"{sql}::double" if is_relative else f"try({sql}::double)"


def infer_result_type(con: Connection, query: str, error_label: str) -> str:
    """Return the type of the last column of `query`, without running it."""
    try:
        return str(con.sql(query).types[-1])
    except duckdb.Error as error:
        raise InputError(
            f"{error_label} cannot be computed. {str(error).splitlines()[0]}"
        ) from None
