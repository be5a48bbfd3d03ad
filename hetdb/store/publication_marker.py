"""Writes and reads the table that marks a published copy and names its source database."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import duckdb

from hetdb.store.statements import Connection, fetch_scalar, quote_literal

_MARKER_EXISTS_SQL = """
    select count(*) from information_schema.tables
    where table_catalog = current_database()
        and table_schema = 'packed' and table_name = 'published'
"""


def is_published(con: Connection) -> bool:
    """Return whether the file is one that `hetdb publish` wrote."""
    return bool(fetch_scalar(con, _MARKER_EXISTS_SQL))


def write_publication_marker(con: Connection, catalog: str, source: Path, directory: Path) -> None:
    """Mark the attached database `catalog`, a file in `directory`, as a copy of `source`."""
    if source.anchor == directory.anchor:  # No relative path leads to another Windows drive.
        source = source.relative_to(directory, walk_up=True)
    con.execute(f"create table {catalog}.packed.published as select ? as source", [str(source)])


def read_publication_source(path: Path) -> Path | None:
    """Return the source database of the published copy at `path`, or None for any other file."""
    source = _read_recorded_source(path)
    return source and (path.resolve().parent / source).resolve()


def _read_recorded_source(path: Path) -> Path | None:
    with suppress(duckdb.IOException, duckdb.BinderException, duckdb.PermissionException):
        return _query_publication_source(path)
    if not has_duckdb_header(path):
        return None
    # A BI tool's write lock excludes readers but must not stop a nightly run, so read a copy.
    with tempfile.TemporaryDirectory() as directory, suppress(duckdb.Error):
        return _query_publication_source(Path(shutil.copy(path, directory)))
    return None


def has_duckdb_header(path: Path) -> bool:
    """Return whether the file at `path` has DuckDB's magic bytes."""
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def _query_publication_source(path: Path) -> Path | None:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as con:
        con.execute(
            f"attach {quote_literal(str(path))} as copy_db (type duckdb, read_only); use copy_db"
        )
        con.execute("set enable_external_access = false")  # Its stored SQL may be anyone's.
        if not is_published(con):
            return None
        return Path(fetch_scalar(con, "select source from packed.published"))
