"""Opens a database for users' SQL, after withdrawing the rows of edited plate maps and suites."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hetdb.errors import InputError, UnavailableError
from hetdb.jobs.database import Database
from hetdb.progress import log
from hetdb.store import connection as store
from hetdb.store.input_files import find_added_files
from hetdb.store.plugins import PluginDirectories
from hetdb.store.publication_marker import is_published
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_column, open_transaction

# Every result that follows from the verdicts is withdrawn together with `analysis_plates`.
_UNAPPLIED_EDITS_SQL = """
    select format('the {} {} was edited', kind, file_name) from changed_inputs
    where kind = 'plate map' or exists (from analysis_plates) order by all
"""


def connect(
    path: str | os.PathLike[str], read_only: bool = False, plugins: PluginDirectories = ()
) -> Connection:
    """Return a DuckDB connection to a screen, with hetdb's functions and the `live` views.

    A file that does not exist is created, unless `read_only`. `plugins` are directories whose
    measures are registered in addition to the installed plugins'. A published copy is opened
    read-only, without `live`. If a plate map or suite was edited, the rows that depend on it are
    withdrawn first, which briefly opens the file for writing even with `read_only`.
    """
    con = store.connect(path, read_only, plugins)
    if not (edit := _describe_unapplied_edit(con)):
        return con
    con.close()
    _apply_edits(Database(Path(path), 0, plugins, None, "arrow"), edit)
    return store.connect(path, read_only, plugins)


@contextmanager
def open_without_stale_rows(database: Database, *, read_only: bool = True) -> Iterator[Connection]:
    """Yield a connection whose tables have no rows computed from an edited map or suite."""
    with database.open_file(read_only=read_only, as_published=True) as con:
        if not (edit := _describe_unapplied_edit(con)):
            for kind, file_name in con.execute("from changed_inputs order by all").fetchall():
                _warn_about_edit(database, f"the {kind} {file_name} was edited")
            yield con
            return
    _apply_edits(database, edit)
    with database.open_file(read_only=read_only) as con:
        yield con


def _describe_unapplied_edit(con: Connection) -> str | None:
    """Return a description of an edit whose stale rows may still be in the tables, or None."""
    if is_published(con):
        return None
    added = [f"the {kind} {path} was added" for kind, path in find_added_files(con)]
    edits = [*added, *fetch_column(con, _UNAPPLIED_EDITS_SQL)]
    return edits[0] if edits else None


def _apply_edits(database: Database, edit: str) -> None:
    """Read the edited maps and withdraw the stale rows; all rows if a map is now invalid."""
    from hetdb.jobs.refresh import apply_settings_with_rollback
    from hetdb.jobs.stale_results import withdraw_stale_results

    try:
        with replace(database, scheduler=None).open_file() as con:
            try:
                with apply_settings_with_rollback(con, read_settings(con)):
                    pass
            except InputError as error:
                log.warning(str(error))
            with open_transaction(con):
                withdraw_stale_results(con)
    except UnavailableError as error:
        raise UnavailableError(
            f"{edit}, and the stale results cannot be withdrawn: {error}"
        ) from error
    _warn_about_edit(database, edit)


def _warn_about_edit(database: Database, edit: str) -> None:
    log.warning(
        f"{edit}, so the results that depend on it are withdrawn. "
        f"Run `hetdb validate {database.path}`."
    )
