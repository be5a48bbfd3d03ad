"""Detects that nothing has changed since the latest validation, so that `run` can skip it.

The state hash covers the rows of the tables and all of hetdb's code, and not a list of known
inputs. A new table, setting or module is therefore covered without being named here.
"""

import hashlib
import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path

import hetdb
from hetdb.resources import get_resource_directory
from hetdb.source_code import compute_digest
from hetdb.store.catalog import list_own_definition_names
from hetdb.store.file_access import get_catalog_audit
from hetdb.store.internal_names import get_schema_name
from hetdb.store.plugins import get_attached_plugins
from hetdb.store.statements import (
    Connection,
    fetch_scalar,
    get_utc_now,
    open_transaction,
    quote_identifier,
    quote_literal,
)

_LIBRARIES = ("duckdb", "great_expectations", "matplotlib")
# The first three change in an unchanged run. The others are large, and `validations`,
# `reference_distributions` and `plates` identify their rows.
_UNHASHED_TABLES = [
    *("runs", "state_hashes", "notifications"),
    *("qc_results", "reference_cells", "cell_data"),
]
# `stage_runs` identifies the rows of the schemas that are left out.
_HASHED_TABLES_SQL = """
    select schema_name, table_name, sql, estimated_size > 0 from duckdb_tables()
    where database_name = current_database() and schema_name not in ('packed', 'stale')
        and not (schema_name in ('main', 'internal') and list_contains(?, table_name))
    order by all
"""
_VOLATILE_FUNCTION_PATTERN = re.compile(
    r"\b(?:now|today|age|ago|\w*(?:random|uuid)\w*)\W*\(|current_|localtime|transaction_timestamp",
    re.IGNORECASE,
)


def record_validation_state(con: Connection, suite_hashes: Mapping[str, str]) -> None:
    """Store the hash of the present state, which a validation and its analyses have just left."""
    _write_state_hash(con, "validation", _hash_state(con, suite_hashes))


def is_validation_current(con: Connection, suite_hashes: Mapping[str, str]) -> bool:
    """Return whether validating again would give the stored results.

    `suite_hashes` are those of the custom suites' files, by path.
    """
    # A custom suite may judge a user's view, such as one of the plates' ages.
    if suite_hashes and any(map(_VOLATILE_FUNCTION_PATTERN.search, _list_user_definitions(con))):
        return False
    stored_hash = _read_state_hash(con, "validation")
    return stored_hash is not None and stored_hash == _hash_state(con, suite_hashes)


def record_output_state(con: Connection, database_path: Path, path: Path) -> None:
    """Store that the report or published file at `path` has just been written."""
    _write_state_hash(con, _build_output_name(path), _hash_output(con, database_path, path))


def is_output_current(con: Connection, database_path: Path, path: Path) -> bool:
    """Return whether `path` was written since the latest validation, and is unmodified."""
    stored_hash = _read_state_hash(con, _build_output_name(path))
    return path.is_file() and stored_hash == _hash_output(con, database_path, path)


def record_run(con: Connection, *, is_unchanged: bool) -> None:
    """Add a row to `runs`."""
    con.execute(
        "insert into runs select ?, max(validation_id), ? from validations",
        [get_utc_now(), is_unchanged],
    )


def _hash_state(con: Connection, suite_hashes: Mapping[str, str]) -> str:
    return compute_digest(
        _hash_installation(),
        [_hash_directory(get_resource_directory(name)) for name in ("sql", "expectations")],
        [(plugin.name, plugin.fingerprint) for plugin in get_attached_plugins(con)],
        sorted(suite_hashes.items()),
        _list_user_definitions(con),
        _hash_tables(con),
    )


def _build_output_name(path: Path) -> str:
    return compute_digest(str(path.resolve()))  # A published file must not reveal directories.


def _hash_output(con: Connection, database_path: Path, path: Path) -> str:
    status = path.stat()
    return compute_digest(
        _read_state_hash(con, "validation"),
        str(database_path.resolve()),
        (status.st_size, status.st_mtime_ns),
    )


@cache
def _hash_installation() -> str:
    """Return a hash of the package and its libraries' versions, once per process like an import."""
    package_directory = Path(hetdb.__file__).parent
    return compute_digest(_hash_directory(package_directory), list(map(version, _LIBRARIES)))


def _hash_directory(root: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for directory, subdirectories, file_names in root.walk():
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
        for file_name in sorted(file_names):
            digest.update(file_name.encode() + (directory / file_name).read_bytes())
    return digest.hexdigest()


def _list_user_definitions(con: Connection) -> list[str]:
    own_keys = {(get_schema_name(name), name) for name in list_own_definition_names()}
    return sorted(
        f"{entry.sql_name} {entry.sql}"
        for entry in get_catalog_audit(con).entries
        if entry.kind != "table" and (entry.schema, entry.name) not in own_keys
    )


def _hash_tables(con: Connection) -> str:
    """Return a hash of the tables' definitions and rows, in any row order."""
    tables = con.execute(_HASHED_TABLES_SQL, [_UNHASHED_TABLES]).fetchall()
    audit = get_catalog_audit(con)
    # Reading a table evaluates its generated columns.
    denied_names = {(entry.schema, entry.name) for entry in audit.denied_entries}
    queries = (
        f"select {quote_literal(f'{schema}.{name}')}, sum(hash(*columns(*))) "
        f"from {quote_identifier(schema)}.{quote_identifier(name)}"
        for schema, name, _, has_rows in tables
        if has_rows and (schema, name) not in denied_names
    )
    row_hashes = con.execute(" union all ".join(queries)).fetchall()
    return compute_digest(
        [sql for _, _, sql, _ in tables], sorted(row for row in row_hashes if row[1] is not None)
    )


def _read_state_hash(con: Connection, name: str) -> str | None:
    return fetch_scalar(con, "select state_hash from state_hashes where name = ?", name)


def _write_state_hash(con: Connection, name: str, state_hash: str) -> None:
    with open_transaction(con):
        con.execute("delete from state_hashes where name = ?", [name])
        con.execute("insert into state_hashes values (?, ?)", [name, state_hash])
