"""The jobs that run a user's SQL."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from hetdb.errors import InputError
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.edited_inputs import open_without_stale_rows
from hetdb.jobs.stale_results import withdraw_stale_results
from hetdb.publishing.export import WRITERS, write_rows
from hetdb.store.links import try_create_live_views
from hetdb.store.output_files import check_output_path, replace_atomically
from hetdb.store.publication_marker import is_published
from hetdb.store.references import cache_reference_distributions
from hetdb.store.statements import Connection, open_transaction
from hetdb.udfs.registry import list_udfs

_MACROS_QUERY = """
    select function_name || '(' || array_to_string(parameters, ', ') || ')', comment
    from duckdb_functions()
    where database_name = current_database() and schema_name != 'internal' and function_name != 'if'
"""
_EMPTY_RESULT_QUERY = "select 1 as done limit 0"
_MAY_USE_LIVE_VIEWS = re.compile(r"live|duckdb_|show|information_schema", re.IGNORECASE)
_SYSTEM_ERRORS = (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.InternalException)


def run_query(
    database: Database, query: str, parameters: Sequence[object], write: bool
) -> DataFrame:
    """Return the rows of `query`; an empty table for a statement that returns none."""
    with open_session(database, write, query) as con, translate_query_errors():
        rows = con.sql(strip_final_semicolon(query), params=parameters or None)
        return database.convert_rows(con.sql(_EMPTY_RESULT_QUERY) if rows is None else rows)


def export_query(database: Database, query: str, path: Path, file_format: str | None) -> Path:
    """Write the rows of `query` to `path`, whose suffix gives the format unless one is named."""
    file_format = file_format or path.suffix.lower().removeprefix(".")
    if file_format not in WRITERS:
        raise InputError(f"{path} must end in one of: .{', .'.join(WRITERS)}.")
    check_output_path(path, database.path)
    with open_session(database, False, query) as con, translate_query_errors():
        if (rows := con.sql(strip_final_semicolon(query))) is None:
            raise InputError("that statement returns no rows to write.")
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            write_rows(rows, file_format, file)
    return path


@contextmanager
def open_session(database: Database, write: bool, query: str | None) -> Iterator[Connection]:
    """Yield a connection for users' SQL, without the `live` views if `query` cannot use them."""
    with open_without_stale_rows(database, read_only=not write) as con:
        if (query is None or _MAY_USE_LIVE_VIEWS.search(query)) and not is_published(con):
            try_create_live_views(con)
        cache_reference_distributions(con)
        yield con
        if write:
            # The caller may have left a transaction open, which closing would roll back.
            with suppress(duckdb.TransactionException):
                con.rollback()
            with open_transaction(con):
                withdraw_stale_results(con)


def strip_final_semicolon(query: str) -> str:
    """Return `query` up to its closing semicolon, after which DuckDB accepts no comment."""
    try:
        encoded = query.encode()
    except UnicodeEncodeError:
        raise InputError("the query is not UTF-8 text. Save it in that encoding.") from None
    offsets = [
        offset for offset, token in duckdb.tokenize(query) if token != duckdb.token_type.comment
    ]
    if offsets and encoded[offsets[-1] :].startswith(b";"):
        return encoded[: offsets[-1]].decode()
    return query


def list_sql_functions(con: Connection) -> list[tuple[str, str]]:
    """Return the signature and description of every public SQL function that hetdb adds."""
    udfs = [(udf.signature, udf.description) for udf in list_udfs() if udf.name[0] != "_"]
    return sorted(udfs + con.execute(_MACROS_QUERY).fetchall())


@contextmanager
def translate_query_errors() -> Iterator[None]:
    """Raise `InputError` for an error in the user's SQL, and let system errors propagate."""
    try:
        yield
    except (duckdb.Error, OSError) as error:
        message = str(error)
        is_missing_file = "No files found" in message
        # A query error that occurs while rows stream through Arrow is an OSError with no errno.
        is_os_error = isinstance(error, OSError) and error.errno is not None
        if is_os_error or (isinstance(error, _SYSTEM_ERRORS) and not is_missing_file):
            raise
        if "read-only mode" in message:
            message += "\nAllow changes with --write."
        raise InputError(message) from None
