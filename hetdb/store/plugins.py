"""Registers plugins' measures as SQL functions, and creates the tables for their views.

Plugins come only from the caller's arguments and from installed packages. The database records
their names, so that a missing plugin is detected, but a recorded name is never imported.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from weakref import WeakKeyDictionary

import duckdb
import pyarrow as pa

from hetdb.errors import InputError, format_list, format_suggestions
from hetdb.source_code import find_reachable
from hetdb.store.comments import parse_header_comment, write_relation_comments
from hetdb.store.database_state import get_database_state, get_file_state
from hetdb.store.definitions import Definition, bind_stored_prefix, read_definitions
from hetdb.store.file_access import reject_denied_names
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    insert_records,
    open_transaction,
    quote_identifier,
)
from hetdb.udfs.adapter import Udf
from hetdb.udfs.plugins import MeasureFunction, Plugin, apply_measure, find_plugins
from hetdb.udfs.registry import register_udf

type PluginDirectories = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_plugins_by_connection: WeakKeyDictionary[Connection, list[Plugin]] = WeakKeyDictionary()
_RELATION_NAMES_SQL = (
    "select lower(table_name) from information_schema.tables where table_catalog != 'live'"
)


# Freeing a function that a DuckDB instance has registered crashes the process, and the end of an
# instance cannot be observed. These stubs are therefore never freed. Each has only its key, the
# database path and function name; `DatabaseState` owns the plugin's code.
_measure_stubs: dict[tuple[str, str], Callable[[pa.ChunkedArray], pa.Array]] = {}


def attach_plugins(con: Connection, directories: PluginDirectories) -> None:
    """Register the measures of the installed plugins and of the plugins in `directories`."""
    plugins = _plugins_by_connection[con] = find_plugins(
        [directories] if isinstance(directories, str | os.PathLike) else directories
    )
    _reject_duplicate_names("plugin", [plugin.name for plugin in plugins])
    _reject_duplicate_names("measure", [name for plugin in plugins for name in plugin.measures])
    _reject_duplicate_names("view", [path.stem for plugin in plugins for path in plugin.views])
    for plugin in plugins:
        for name, function in plugin.measures.items():
            _register_measure(con, name, function)


def get_attached_plugins(con: Connection) -> list[Plugin]:
    """Return the plugins that `con` was opened with."""
    return _plugins_by_connection.get(con, [])


def _reject_duplicate_names(kind: str, names: list[str]) -> None:
    casefolded_names = [name.casefold() for name in names]
    if duplicates := sorted(
        {name for name in casefolded_names if casefolded_names.count(name) > 1}
    ):
        raise InputError(f"more than one {kind} is called {format_list(duplicates)}. Rename one.")


def _register_measure(con: Connection, name: str, function: MeasureFunction) -> None:
    """Make `function` the SQL function `name`, replacing an earlier version of the measure."""
    state = get_database_state(con)
    key = (state.path, name)
    count_query = "select count(*) from duckdb_functions() where function_name = lower(?)"
    if key not in _measure_stubs and fetch_scalar(con, count_query, name):
        raise InputError(f"a plugin's measure is called {name}, as a SQL function is. Rename it.")
    state.measures[name] = function
    stub = _measure_stubs.setdefault(key, _build_measure_stub(*key))
    register_udf(con, Udf(name, {"values": "DOUBLE[]"}, "DOUBLE", function.__doc__ or "", stub))


def _build_measure_stub(database_path: str, name: str) -> Callable[[pa.ChunkedArray], pa.Array]:
    def call_measure(lists: pa.ChunkedArray) -> pa.Array:
        if (function := get_file_state(database_path).measures.get(name)) is None:
            raise LookupError(f"the measure {name} is no longer loaded; call hetdb.connect again")
        return apply_measure(function, lists)

    return call_measure


def list_missing_plugins(con: Connection) -> list[str]:
    """Return the names of the plugins that the database records but that `con` lacks."""
    attached_names = {plugin.name for plugin in get_attached_plugins(con)}
    return [
        name
        for name in fetch_column(con, "select plugin from plugins")
        if name not in attached_names
    ]


def require_plugins(con: Connection) -> None:
    """Raise `InputError` if a recorded plugin is missing, since its rules would be skipped."""
    if missing := list_missing_plugins(con):
        raise InputError(
            f"this screen is checked with the plugin {format_list(missing)}, which was not "
            "given. Add --plugins DIRECTORY or install it; to do without it, add "
            f"--forget-plugin {missing[0]}."
        )


def unregister_plugins(con: Connection, names: Iterable[str]) -> None:
    """Drop the tables of the plugins `names`, and stop requiring those plugins."""
    registered = fetch_column(con, "select plugin from plugins")
    with open_transaction(con):
        for name in names:
            if name not in registered:
                raise InputError(
                    f'this screen has no plugin "{name}". {format_suggestions(name, registered)}'
                )
            _drop_plugin(con, name)
        _record_plugin_fingerprints(con)


def list_plugin_tables(con: Connection) -> list[str]:
    """Return the tables that store the rows of plugins' views."""
    return " ".join(fetch_column(con, "select stored_tables from plugins")).split()


def install_plugin_views(con: Connection) -> list[Definition]:
    """Create the tables of the attached plugins' views; return the views in dependency order."""
    stored_fingerprints = dict(con.execute("select plugin, fingerprint from plugins").fetchall())
    plugins = [
        plugin
        for plugin in get_attached_plugins(con)
        if plugin.views or plugin.suites or plugin.name in stored_fingerprints
    ]
    changed_plugins = [
        plugin for plugin in plugins if stored_fingerprints.get(plugin.name) != plugin.fingerprint
    ]
    views = _read_sorted_views([path for plugin in plugins for path in plugin.views])
    for view in views:
        reject_denied_names(con, view.identifiers, f"{view.name}.sql")
    if changed_plugins:
        with open_transaction(con):
            for plugin in changed_plugins:
                _drop_plugin(con, plugin.name)
            changed_view_names = {path.stem for plugin in changed_plugins for path in plugin.views}
            for view in views:
                if view.name in changed_view_names:
                    _create_view_table(con, view)
            insert_records(con, "plugins", map(_build_plugin_record, changed_plugins))
            _record_plugin_fingerprints(con)
    return views


def _build_plugin_record(plugin: Plugin) -> dict[str, str]:
    tables = " ".join(path.stem for path in plugin.views)
    return {"plugin": plugin.name, "fingerprint": plugin.fingerprint, "stored_tables": tables}


def _read_sorted_views(paths: Sequence[Path]) -> list[Definition]:
    views = {
        path.stem: Definition("plugin", path.stem, path.read_text("utf-8-sig", "replace"))
        for path in paths
    }
    dependencies = {
        name: sorted(find_referenced_names(view) & views.keys()) for name, view in views.items()
    }
    try:
        return [views[name] for name in TopologicalSorter(dependencies).static_order()]
    except CycleError as error:
        raise InputError(f"the views {format_list(error.args[1][1:])} read each other.") from None


def find_referenced_names(view: Definition) -> set[str]:
    """Return the words in `view`, and transitively in the stored views and macros that it names."""
    stored = read_definitions("views", "macros")

    def find_words(definition: Definition) -> set[str]:
        return set(re.findall(r"\w+", definition.code.casefold())) - {view.name}

    return find_reachable(
        find_words(view), lambda name: find_words(stored[name]) if name in stored else ()
    )


def build_view_subquery(view: Definition) -> str:
    """Return a plugin's `view` as a subquery. Like hetdb's live views, it may use `stored.`."""
    query = view.code.rstrip().removesuffix(";")
    return f"(\n{bind_stored_prefix(query, '')}\n)"


def _create_view_table(con: Connection, view: Definition) -> None:
    file_name = f"{view.name}.sql"
    existing_names = {
        *fetch_column(con, _RELATION_NAMES_SQL),
        *fetch_column(con, "select stage from stage_runs"),
    }
    if not re.fullmatch(r"[a-z][a-z0-9_]*", view.name) or view.name in existing_names:
        cause = (
            "is taken"
            if view.name in existing_names
            else "must be lower-case letters, digits and _"
        )
        raise InputError(f"{file_name}: the name {view.name} {cause}. Rename the file.")
    try:
        statement_types = [statement.type for statement in con.extract_statements(view.sql)]
        if statement_types != [duckdb.StatementType.SELECT]:
            raise InputError(f"{file_name} must hold one select statement.")
        subquery = build_view_subquery(view)
        con.execute(f"create table {quote_identifier(view.name)} as from {subquery} limit 0")
    except duckdb.ProgrammingError as error:
        raise InputError(f"{file_name} cannot be run. {error}") from None
    columns = con.table(quote_identifier(view.name)).columns
    if "plate" not in columns:
        raise InputError(
            f'{file_name} must give a column "plate". It gives {format_list(columns)}.'
        )
    summary, column_comments = parse_header_comment(view.sql)
    write_relation_comments(
        con, "table", view.name, summary or "From a plugin.", columns, column_comments
    )


def _drop_plugin(con: Connection, name: str) -> None:
    tables = fetch_scalar(con, "select stored_tables from plugins where plugin = ?", name) or ""
    for table in tables.split():
        con.execute(f"drop table if exists {quote_identifier(table)}")
        con.execute("delete from stage_runs where stage = ?", [table])
    con.execute("delete from plugins where plugin = ?", [name])


def _record_plugin_fingerprints(con: Connection) -> None:
    """Copy the plugins' fingerprints to `stage_runs`, so that a change makes verdicts unchecked."""
    con.execute("""
        delete from stage_runs where stage = 'plugins';
        insert into stage_runs select 'plugins', plugin, fingerprint from plugins
    """)
