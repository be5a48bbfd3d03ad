"""Updates a published file after a run that changed no result, without copying every table."""

import shutil
from pathlib import Path

import duckdb

from hetdb.errors import UnavailableError
from hetdb.progress import log
from hetdb.publishing.contents import build_publication_relation
from hetdb.store.output_files import replace_atomically
from hetdb.store.statements import Connection, fetch_column, quote_literal

_CATALOG = "hetdb_updated"
_PUBLISHED_TABLES_SQL = f"select table_name from duckdb_tables() where database_name = '{_CATALOG}'"


def update_run_times(con: Connection, path: Path, *, cells: bool) -> None:
    """Atomically replace the rows that every run changes in the published DuckDB file at `path`.

    `cells` is whether the file has the cells.
    """
    queries = {name: f"from main.{name}" for name in ("runs", "notifications", "plate_status")}
    queries["publication"] = build_publication_relation(cells).query
    with replace_atomically(path) as temporary_path:
        shutil.copyfile(path, temporary_path)
        try:
            _replace_rows(con, temporary_path, queries)
        except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
            raise UnavailableError(f"{path} could not be written: {error}") from error
        finally:
            Path(f"{temporary_path}.wal").unlink(missing_ok=True)
        # A write-ahead log that a client left for the old file must not be replayed on the new one.
        Path(f"{path}.wal").unlink(missing_ok=True)
    log.info(f"published the time of this run to {path}")


def _replace_rows(con: Connection, path: Path, queries_by_table: dict[str, str]) -> None:
    con.execute(f"attach {quote_literal(str(path))} as {_CATALOG} (type duckdb)")
    try:
        for name in queries_by_table.keys() & set(fetch_column(con, _PUBLISHED_TABLES_SQL)):
            table = f"{_CATALOG}.main.{name}"
            con.execute(f"delete from {table}; insert into {table}\n{queries_by_table[name]}")
        con.execute(f"checkpoint {_CATALOG}")
    finally:
        con.execute(f"detach database if exists {_CATALOG}")
