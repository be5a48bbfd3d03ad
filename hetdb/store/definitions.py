"""Creates the macros and views that the files in `sql/` define.

`sql/macros` and `sql/views` are stored in the database file. `sql/live` calls Python UDFs, so its
definitions are created in the in-memory catalog `live`, and refer to the file as `stored.NAME`.
"""

import os
import re
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from graphlib import TopologicalSorter
from pathlib import Path

from hetdb.resources import get_resource_directory
from hetdb.source_code import find_reachable
from hetdb.store.comments import parse_header_comment, write_relation_comments
from hetdb.store.internal_names import get_schema_name
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    quote_identifier,
    quote_literal,
    quote_relation,
    read_column_types,
)

# Quoted text is matched first, so that a "--" in it starts no comment.
_QUOTED_OR_COMMENT_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_STORED_PREFIX_PATTERN = re.compile(
    rf"{_QUOTED_OR_COMMENT_PATTERN.pattern}|\bstored\.(?=\"?(\w+))", re.DOTALL
)
_INTERNAL_PREFIX_PATTERN = re.compile(r"\binternal\.(?=\w+\()")
_INTERNAL_CALL_PATTERN = re.compile(r"\binternal\.(\w+)\(")
_CREATE_MACRO_PATTERN = re.compile(r"^create macro ", re.MULTILINE)
_TABLE_MACRO_PATTERN = re.compile(r"\)\s+as\s+table\b")
_FUNCTION_CALL_PATTERN = re.compile(r'\b(\w++)"?\(')
_RELATION_PATTERN = re.compile(r'\b(?:from|join)[\s(]+(?:\w+\.)*"?(\w+)', re.IGNORECASE)
# A leading \b would be clearer than the lookbehind, but disables the fast search for a prefix.
LIVE_NAME_PATTERN = re.compile(r'live\.(?<!\wlive\.)(?:main\.)?"?(\w+)"?')

_live_views_lock = threading.Lock()


@dataclass(frozen=True)
class Definition:
    """A view or macro. `kind` is its directory in `sql/`, or "plugin"."""

    kind: str
    name: str
    sql: str

    @cached_property
    def code(self) -> str:
        """The SQL without comments."""
        return _QUOTED_OR_COMMENT_PATTERN.sub(
            lambda match: match[0] if match[0][0] in "'\"" else " ", self.sql
        )

    @property
    def identifiers(self) -> set[str]:
        """Every word in the code, except the definition's own name."""
        return set(re.findall(r"\w+", self.code)) - {self.name}

    @property
    def is_macro(self) -> bool:
        return bool(_CREATE_MACRO_PATTERN.search(self.sql))


def read_definitions(*kinds: str) -> dict[str, Definition]:
    """Return the definitions in the subdirectories `kinds` of `sql/`, by name."""
    definitions = {}
    for kind in kinds:
        # Every job calls this often, and `Path` objects would triple its cost.
        for directory, _, file_names in sorted(os.walk(get_resource_directory("sql") / kind)):
            for file_name in sorted(file_names):
                if (name := file_name.removesuffix(".sql")) != file_name:
                    path = f"{directory}{os.sep}{file_name}"
                    status = os.stat(path)  # noqa: PTH116
                    file_version = status.st_mtime_ns, status.st_ctime_ns, status.st_size
                    definitions[name] = _read_definition(kind, path, file_version)
    return definitions


@cache
def _read_definition(kind: str, path: str, file_version: tuple[int, ...]) -> Definition:
    """Read `path` once for each `file_version`, so that a running process sees an edit."""
    return Definition(kind, Path(path).stem, Path(path).read_text(encoding="utf-8"))


def sort_by_dependency(definitions: Mapping[str, Definition]) -> list[Definition]:
    """Return stored `definitions`, each after the macros that it calls and views that it reads."""
    macros = {name for name, definition in definitions.items() if definition.is_macro}
    views = definitions.keys() - macros
    sorter = TopologicalSorter[str]()
    for name, definition in definitions.items():
        called_macros = macros.intersection(_FUNCTION_CALL_PATTERN.findall(definition.code))
        read_views = views.intersection(_RELATION_PATTERN.findall(definition.code))
        sorter.add(name, *sorted((called_macros | read_views) - {name}))
    return [definitions[name] for name in sorter.static_order()]


def list_table_free_macros() -> list[Definition]:
    """Return the macros that read no table, in dependency order."""
    table_free: dict[str, Definition] = {}
    macros = read_definitions("macros")
    for macro in sort_by_dependency(macros):
        identifiers = macro.identifiers
        if "from" not in identifiers and identifiers & macros.keys() <= table_free.keys():
            table_free[macro.name] = macro
    return list(table_free.values())


def create_macro(con: Connection, macro: Definition, *, temporary: bool = False) -> None:
    """Create or replace `macro`, with its header as its catalog comment."""
    create_clause = f"create or replace {'temporary ' if temporary else ''}macro "
    # The temporary catalog has only one schema.
    sql = _INTERNAL_PREFIX_PATTERN.sub("", macro.sql) if temporary else macro.sql
    name = macro.name if temporary else f"{get_schema_name(macro.name)}.{macro.name}"
    con.execute(_CREATE_MACRO_PATTERN.sub(create_clause, sql, count=1))
    kind = "macro table" if _TABLE_MACRO_PATTERN.search(macro.code) else "macro"
    summary, _ = parse_header_comment(macro.sql)
    con.execute(f"comment on {kind} {name} is {quote_literal(summary)}")


def create_view(
    con: Connection, name: str, sql: str, column_comments: Mapping[str, str] | None = None
) -> None:
    """Create or replace a stored view, commented from the header of `sql` and `column_comments`."""
    name = f"{get_schema_name(name)}.{name}"
    con.execute(f"create or replace view {quote_relation(name)} as\n{sql}")
    summary, header_comments = parse_header_comment(sql)
    comments = {**header_comments, **(column_comments or {})}
    write_relation_comments(con, "view", name, summary, read_column_types(con, name), comments)


def create_stored_definitions(con: Connection) -> None:
    """Create or replace every stored macro and view."""
    for definition in sort_by_dependency(read_definitions("macros", "views")):
        if definition.is_macro:
            create_macro(con, definition)
        else:
            create_view(con, definition.name, definition.sql)


def create_live_views(con: Connection, names: Iterable[str] | None = None) -> None:
    """Create the live definitions `names` (default: all) and their dependencies, if missing."""
    with _live_views_lock:  # Two cursors that create the same view would conflict.
        _create_missing_live_views(con, names)


def _create_missing_live_views(con: Connection, names: Iterable[str] | None) -> None:
    definitions = read_definitions("live")

    def find_dependencies(name: str) -> list[str]:
        return LIVE_NAME_PATTERN.findall(definitions[name].code)

    required = find_reachable(definitions if names is None else names, find_dependencies)
    graph = {name: find_dependencies(name) for name in sorted(required)}
    existing_views = set(
        fetch_column(con, "select view_name from duckdb_views() where database_name = 'live'")
    )
    catalog = quote_identifier(fetch_scalar(con, "select current_database()"))
    if names is None:
        _forward_internal_macros(con, catalog)
    for name in TopologicalSorter(graph).static_order():
        if name in existing_views:
            continue
        sql = bind_stored_prefix(definitions[name].sql, catalog)
        if definitions[name].is_macro:
            con.execute(_CREATE_MACRO_PATTERN.sub("create macro if not exists live.main.", sql))
        else:
            # Binding is a third of a small screen's query time, and each query binds again.
            view = f"live.main.{quote_identifier(name)}"
            con.execute(f"create or replace view {view} with (defer_binding) as\n{sql}")


def _forward_internal_macros(con: Connection, catalog: str) -> None:
    """Define in `live` each macro that another macro calls as `internal.NAME`.

    Inside a live view, DuckDB looks for that schema in `live` and on the search path. A cursor
    that a user opens has no search path.
    """
    macros = read_definitions("macros")
    called_names = {
        name
        for macro in macros.values()
        for name in _INTERNAL_CALL_PATTERN.findall(macro.code)
        if name != macro.name
    }
    statements = ["create schema if not exists live.internal"]
    for name in sorted(called_names):
        call = macros[name].code.partition("internal.")[2].partition(")")[0] + ")"
        statements.append(
            f"create macro if not exists live.internal.{call} as {catalog}.internal.{call}"
        )
    con.execute(";".join(statements))


def bind_stored_prefix(sql: str, catalog: str) -> str:
    """Return `sql` with `catalog` and a schema for each `stored.`, outside quotes and comments.

    If `catalog` is "", the names are left unqualified.
    """

    def bind_prefix(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        return catalog and f"{catalog}.{get_schema_name(match[1])}."

    return _STORED_PREFIX_PATTERN.sub(bind_prefix, sql)
