"""Opens a database file: acquires its lock, checks its format and registers the UDFs."""

import os
import re
import time
import uuid
from pathlib import Path

import duckdb

from hetdb.errors import DatabaseLockedError, InputError, UnavailableError, format_list
from hetdb.progress import log
from hetdb.store.catalog import has_edited_definitions
from hetdb.store.cell_views.views import rebuild_cell_views
from hetdb.store.code_graph import load_code_graph, update_verdict_code
from hetdb.store.database_state import get_database_state, get_file_state
from hetdb.store.definitions import (
    create_macro,
    create_stored_definitions,
    list_table_free_macros,
)
from hetdb.store.file_access import CatalogAudit, audit_catalog
from hetdb.store.internal_schema import set_search_path
from hetdb.store.links import open_linked_files, try_create_live_views
from hetdb.store.migrations import apply_migrations, find_pending_migrations
from hetdb.store.older_format import is_overlay, open_overlay
from hetdb.store.plugins import PluginDirectories, attach_plugins
from hetdb.store.publication_marker import has_duckdb_header, is_published
from hetdb.store.references import cache_reference_distributions
from hetdb.store.result_views import rebuild_result_views
from hetdb.store.settings import read_settings, write_settings
from hetdb.store.statements import Connection, fetch_column, fetch_scalar, open_transaction
from hetdb.udfs.registry import register_udfs

# The drivers that BI tools bundle cannot open DuckDB 2's own format.
STORAGE_VERSION = "v1.4.0"

_OPTIONS = "set autoinstall_known_extensions = false; set enable_progress_bar = false"
_DEFINITIONS_FINGERPRINT_SQL = "select fingerprint from stage_runs where stage = 'definitions'"
_LOCK_HOLDER_PATTERN = re.compile(
    r"(?:held in|open in)\s+(.+?\(PID \d+\)(?: by user \S+?)?)(?:\.\s|$)", re.S
)


class PublishedCopyError(InputError):
    """Raised on opening a published copy for writing: it has no cells to compute results from."""


def connect(
    path: str | os.PathLike[str], read_only: bool = False, plugins: PluginDirectories = ()
) -> Connection:
    """Return a DuckDB connection to a screen, with hetdb's functions and the `live` views.

    A file that does not exist is created, unless `read_only`. `plugins` are directories whose
    measures are registered in addition to the installed plugins'. A published copy is opened
    read-only, without `live`.
    """
    try:
        con = open_store(
            Path(path), read_only=read_only, create=not read_only, plugins=plugins, restore=False
        )
    except PublishedCopyError:
        con = open_store(Path(path), read_only=True, plugins=plugins)
    if not is_published(con):
        try_create_live_views(con)
    cache_reference_distributions(con)
    return con


def has_frozen_results(con: Connection) -> bool:
    """Return whether the stored results are displayed without checking their fingerprints.

    This is true for a published copy, and for a file that an earlier release has fully validated.
    """
    is_validated = "select bool_and(validated_at is not null) from plate_status"
    return is_published(con) or (is_overlay(con) and bool(fetch_scalar(con, is_validated)))


def register(con: Connection) -> Connection:
    """Register the functions that read no table on any DuckDB connection, and return `con`."""
    register_udfs(con)
    for macro in list_table_free_macros():
        create_macro(con, macro, temporary=True)
    return con


def open_store(
    path: Path,
    *,
    read_only: bool = False,
    create: bool = False,
    lock_timeout: float = 0,
    plugins: PluginDirectories = (),
    restore: bool = True,
    as_published: bool = True,
) -> Connection:
    """Open a screen with its UDFs and an empty `live`; wait `lock_timeout` seconds for its lock.

    A writer restores hetdb's edited views and macros. With `restore`, a reader first opens the
    file for writing to do so. Raise `InputError` if hetdb's queries could run stored SQL that
    accesses files other than the linked ones. Without `as_published`, a published copy also has the
    relations that it omits because their analysis is off; they are empty.
    """
    _check_database_path(path, create)
    con = _open_with_lock_timeout(path, read_only, lock_timeout)
    try:
        con.execute(_OPTIONS)
        _rename_reserved_catalog(con)
        audit = audit_catalog(con)
        _reject_file_access(audit, path, allow_own_definitions=True)
        set_search_path(con)
        migrations = find_pending_migrations(con, path)
        if not read_only and is_published(con):
            raise PublishedCopyError(
                f"{path} is a published copy, which only `hetdb publish` changes. "
                "Name the screen's own database."
            )
        if read_only:
            is_restorable = restore and not migrations and not is_published(con)
            if is_restorable and _needs_restoring(con, audit):
                con.close()
                open_store(path, lock_timeout=lock_timeout).close()
                return open_store(
                    path, read_only=True, lock_timeout=lock_timeout, plugins=plugins, restore=False
                )
            _reject_file_access(audit, path)
        if read_only and (migrations or (not as_published and is_published(con))):
            with con:  # Its lock excludes writers until the overlay has acquired its own.
                con = _open_older_format(con, path)
            migrations = {}
        get_database_state(con)  # Keeps the state for the lifetime of `con`.
        con.execute("attach if not exists ':memory:' as live (read_write)")
        register_udfs(con)
        if not read_only:
            _migrate_and_restore(con, path, audit, migrations)
        open_linked_files(con)
        attach_plugins(con, plugins)
    except BaseException:
        con.close()
        raise
    return con


def _reject_file_access(
    audit: CatalogAudit, path: Path, *, allow_own_definitions: bool = False
) -> None:
    entries = audit.find_reachable_denied_entries()
    if allow_own_definitions:
        entries = [entry for entry in entries if not entry.is_own_definition]
    if entries:
        names = format_list([f'{entry.kind} "{entry.name}"' for entry in audit.file_readers], 3)
        raise InputError(
            f"{path} is not opened: its {names} can access files that are not linked. "
            "`hetdb validate` restores hetdb's own definitions in a screen's database, and "
            "`hetdb publish` replaces a published copy. Drop any other with a DuckDB client."
        )


def _needs_restoring(con: Connection, audit: CatalogAudit) -> bool:
    """Return whether hetdb's definitions are edited, as opposed to those of another release."""
    return bool(audit.find_reachable_denied_entries()) or (
        has_edited_definitions(audit.entries)
        and fetch_scalar(con, _DEFINITIONS_FINGERPRINT_SQL) == load_code_graph().hash_definitions()
    )


def _migrate_and_restore(
    con: Connection, path: Path, audit: CatalogAudit, migrations: dict[int, Path]
) -> None:
    """Apply `migrations` and update the definitions, without running those that access files."""
    is_edited = bool(audit.entries) and _needs_restoring(con, audit)
    for entry in audit.find_reachable_denied_entries():
        con.execute(f"drop {entry.kind} {entry.sql_name}")
    if migrations:
        apply_migrations(con, migrations)
    try:
        _update_definitions(con, force=bool(migrations) or is_edited)
    except duckdb.CatalogException as error:
        raise InputError(f"hetdb's views in {path} cannot be restored: {error}") from error
    if is_edited:
        log.warning(f"hetdb's views or macros in {path} had been edited, and are restored")
    if audit.denied_entries or migrations:  # The earlier audit lacks the new tables.
        _reject_file_access(audit_catalog(con), path)


def _open_older_format(older_con: Connection, path: Path) -> Connection:
    if not is_published(older_con):
        log.info(
            f"{path} was written by an earlier hetdb, whose results are shown. "
            f"`hetdb validate {path}` upgrades it."
        )
    overlay = open_overlay(path, lambda empty_path: open_store(empty_path, create=True))
    _rename_reserved_catalog(overlay.execute(_OPTIONS))
    return set_search_path(overlay)


def create_database_file(path: Path) -> None:
    """Create an empty DuckDB file that older clients can open."""
    duckdb.connect(path, config={"storage_compatibility_version": STORAGE_VERSION}).close()


def _create_file_atomically(path: Path) -> None:
    """Create the file under a temporary name first, because a truncated one cannot be opened."""
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        create_database_file(temporary_path)
        try:
            # Unlike a rename, a link cannot replace a file that another process has just created.
            path.hardlink_to(temporary_path)
        except OSError:  # The file now exists, or the file system does not support hard links.
            if not path.exists():
                temporary_path.rename(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _check_database_path(path: Path, create: bool) -> None:
    if path.is_dir():
        raise _build_invalid_database_error(path)
    if not path.exists():
        if not create:
            raise InputError(f"{path} does not exist. `hetdb run` and `hetdb load` create it.")
        if not path.parent.is_dir():
            raise InputError(f"{path} cannot be created: there is no directory {path.parent}.")


def _check_file_header(path: Path) -> None:
    """Reject a CSV or SQLite file, which DuckDB would open as if it were a database.

    Closing any descriptor of a file releases this process's POSIX lock on it, so the header is not
    read again while a connection to the file may exist.
    """
    state = get_file_state(str(path))
    if path.suffix != ".duckdb" and not state.is_header_checked:
        if not has_duckdb_header(path):
            raise _build_invalid_database_error(path)
        state.is_header_checked = True


def _build_invalid_database_error(path: Path) -> InputError:
    return InputError(
        f"{path} is not a hetdb database. The database file comes first, as screen.duckdb."
    )


def _open_with_lock_timeout(path: Path, read_only: bool, lock_timeout: float) -> Connection:
    deadline = time.monotonic() + lock_timeout
    has_logged_wait = False
    while True:
        try:
            return _open_database(path, read_only)
        except duckdb.IOException as error:
            lock_holder = _LOCK_HOLDER_PATTERN.search(str(error))
            if lock_holder is None:
                raise UnavailableError(f"{path} could not be opened: {error}") from error
            if time.monotonic() >= deadline:
                raise DatabaseLockedError(path, lock_holder[1]) from error
            if not has_logged_wait:
                has_logged_wait = True
                log.info(f"{path} is held by {lock_holder[1]}; waiting up to {lock_timeout:g} s")
            time.sleep(0.2)


def _open_database(path: Path, read_only: bool) -> Connection:
    try:
        if not path.exists():
            _create_file_atomically(path.resolve())
        _check_file_header(path.resolve())
        return duckdb.connect(path.resolve(), read_only=read_only)
    except duckdb.ConnectionException as error:
        if read_only:  # This process has the file open for writing, so share that instance.
            return _open_database(path, read_only=False)
        raise UnavailableError(
            f"{path} is open in this program in another way, such as read-only. Close that first."
        ) from error
    except duckdb.IOException as error:
        if "not a valid DuckDB" in str(error):
            raise _build_invalid_database_error(path) from error
        if "newer version" in str(error):
            raise InputError(f"{path} was written by a newer DuckDB. Upgrade hetdb.") from error
        raise


def _rename_reserved_catalog(con: Connection) -> None:
    """Change the alias of a file that is named like the catalog `live` or the schema `internal`."""
    database_names = fetch_column(
        con, "select database_name from system.main.duckdb_databases() where path is not null"
    )
    if (name := database_names[0].casefold()) in ("live", "internal"):
        con.execute(f"alter database {name} set alias to {name}_screen; use {name}_screen")


def _update_definitions(con: Connection, force: bool) -> None:
    """Recreate the stored views and macros if their source changed, and detect QC code edits."""
    graph = load_code_graph()
    fingerprint = graph.hash_definitions()
    stored_fingerprint = fetch_scalar(con, _DEFINITIONS_FINGERPRINT_SQL)
    with open_transaction(con):
        if force or stored_fingerprint != fingerprint:
            settings = read_settings(con)
            write_settings(con, settings)
            for macro in list_table_free_macros():  # The cell views call these.
                create_macro(con, macro)
            rebuild_cell_views(con, settings)
            create_stored_definitions(con)
            rebuild_result_views(con, settings)
            con.execute("delete from stage_runs where stage = 'definitions'")
            con.execute("insert into stage_runs values ('definitions', '', ?)", [fingerprint])
        update_verdict_code(con, graph)
