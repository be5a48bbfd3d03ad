"""Validates a user's column name or row-wise SQL expression, and returns it as safe SQL."""

import json
import re
from collections.abc import Mapping
from typing import Any

import duckdb

from hetdb.errors import InputError, format_suggestions
from hetdb.store.file_access import reject_denied_names
from hetdb.store.query_sources import iterate_syntax_nodes
from hetdb.store.statements import Connection, fetch_column, fetch_scalar, quote_identifier
from hetdb.udfs.registry import list_udfs

_NON_ROW_WISE_NODE_CLASSES = {"SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE"}
_SET_RETURNING_FUNCTIONS = {"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"}
_IDENTIFIER_PATTERN = re.compile(rb'"(?:[^"]|"")*"|[\w$\x80-\xff]+')
_IDENTIFIER_TOKEN_TYPES = (duckdb.token_type.identifier, duckdb.token_type.keyword)
_VOLATILE_FUNCTIONS_SQL = """
    select function_name from duckdb_functions()
    where list_contains(?, function_name)
    group by function_name
    having bool_and(
        function_type = 'aggregate'
        or coalesce(stability != 'CONSISTENT' or macro_definition ilike '%select %', false)
    )
"""


def find_column(text: str, columns: Mapping[str, str]) -> str | None:
    """Return the column that `text` names, ignoring case and surrounding whitespace."""
    if text in columns:
        return text
    normalized_name = text.strip().casefold()
    return next((name for name in columns if name.casefold() == normalized_name), None)


def find_identifiers(sql: str) -> set[str]:
    """Return the normalized identifiers and keywords that DuckDB's tokenizer finds in `sql`."""
    encoded = sql.encode()  # Token offsets count bytes.
    return {
        normalize_identifier(match[0].decode())
        for offset, token_type in duckdb.tokenize(sql)
        if token_type in _IDENTIFIER_TOKEN_TYPES
        and (match := _IDENTIFIER_PATTERN.match(encoded, offset))
    }


def normalize_identifier(identifier: str) -> str:
    """Return a SQL `identifier` unquoted and in lower case."""
    is_quoted = identifier.startswith('"')
    return (identifier[1:-1].replace('""', '"') if is_quoted else identifier).casefold()


def build_row_wise_sql(
    con: Connection, text: str, columns: Mapping[str, str], error_label: str
) -> str:
    """Return SQL for `text`: a column name, or an expression over one row's `columns`.

    `error_label` describes `text` in error messages, such as "readout".
    """
    if column := find_column(text, columns):
        return quote_identifier(column)
    unknown_column_error = InputError(
        f'{error_label} "{text}" is not a column of the cells. {format_suggestions(text, columns)}'
    )
    expression = _parse_expression(con, text)
    if expression is None:
        raise unknown_column_error
    nodes = list(iterate_syntax_nodes(expression))
    if any(node["class"] in _NON_ROW_WISE_NODE_CLASSES for node in nodes):
        raise InputError(f'{error_label} "{text}" must use only the columns of one cell.')
    referenced_columns = [
        node["column_names"][-1] for node in nodes if node["class"] == "COLUMN_REF"
    ]
    missing = [name for name in referenced_columns if not find_column(name, columns)]
    functions = [node for node in nodes if node["class"] == "FUNCTION"]
    if (
        missing
        and len(missing) == len(referenced_columns)
        and all(node["is_operator"] for node in functions)
    ):
        raise unknown_column_error
    if missing:
        raise InputError(
            f'{error_label} "{text}" uses "{missing[0]}", which is not a column of the cells. '
            f"{format_suggestions(missing[0], columns)} "
            "Put double quotes around a name with spaces or signs."
        )
    if not referenced_columns:
        raise unknown_column_error
    _check_functions(con, [node["function_name"] for node in functions], f'{error_label} "{text}"')
    return f"(\n{text}\n)"


def _parse_expression(con: Connection, text: str) -> dict[str, Any] | None:
    """Return the syntax tree, or None unless `text` is one expression, bare and parenthesized."""
    try:
        duckdb.SQLExpression(text)
    except duckdb.Error:
        return None
    tree = json.loads(
        fetch_scalar(con, "select json_serialize_sql(?::varchar)", f"select (\n{text}\n)")
    )
    return None if tree["error"] else tree["statements"][0]["node"]["select_list"][0]


def _check_functions(con: Connection, names: list[str], error_label: str) -> None:
    if not names:
        return
    reject_denied_names(con, names, error_label)
    disallowed = ({udf.name for udf in list_udfs()} | _SET_RETURNING_FUNCTIONS) & set(names)
    disallowed.update(fetch_column(con, _VOLATILE_FUNCTIONS_SQL, names))
    if disallowed:
        raise InputError(
            f"{error_label} calls {min(disallowed)}(). It must be plain SQL over the columns of "
            "one cell, with the same answer every time."
        )
