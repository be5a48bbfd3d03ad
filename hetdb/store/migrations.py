"""Upgrades a database to this release's format, by applying the numbered files in `schema/`."""

from pathlib import Path

from hetdb import __version__
from hetdb.errors import InputError
from hetdb.resources import get_resource_directory
from hetdb.store.comments import write_table_comments
from hetdb.store.internal_schema import move_to_internal_schema
from hetdb.store.statements import (
    Connection,
    fetch_column,
    get_utc_now,
    insert_records,
    open_transaction,
)


def find_pending_migrations(con: Connection, path: Path) -> dict[int, Path]:
    """Return the files of the unapplied migrations, by version.

    Raise `InputError` if the database at `path` has a newer format, or is not a hetdb database.
    """
    available = {
        int(file.name.partition("_")[0]): file
        for file in sorted(get_resource_directory("schema").glob("*.sql"))
    }
    tables = fetch_column(
        con, "select table_name from duckdb_tables() where database_name = current_database()"
    )
    if not tables:
        return available
    if not {"schema_version", "stage_runs"} <= set(tables):
        raise InputError(
            f"{path} is a DuckDB file that hetdb did not make. Name a new file, or call "
            "hetdb.register(connection) to use the functions on this one."
        )
    applied = dict(con.execute("select version, hetdb_version from schema_version").fetchall())
    if (latest_version := max(applied)) > max(available):
        raise InputError(
            f"{path} has format {latest_version}, written by hetdb {applied[latest_version]}; "
            f"this is hetdb {__version__}, which reads formats up to {max(available)}. "
            "Upgrade hetdb to open it."
        )
    return {version: file for version, file in available.items() if version not in applied}


def apply_migrations(con: Connection, migrations: dict[int, Path]) -> None:
    """Apply `migrations` in one transaction."""
    with open_transaction(con):
        for version, file in migrations.items():
            sql = file.read_text(encoding="utf-8")
            con.execute(sql)
            write_table_comments(con, sql)
            move_to_internal_schema(con)
            row = {"version": version, "hetdb_version": __version__, "applied_at": get_utc_now()}
            insert_records(con, "schema_version", [row])
