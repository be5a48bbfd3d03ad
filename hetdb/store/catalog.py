"""Reads the SQL that a database stores, and detects edits to hetdb's own views and macros."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from hetdb.resources import get_resource_directory
from hetdb.store.definitions import read_definitions
from hetdb.store.internal_names import get_schema_name
from hetdb.store.statements import Connection, quote_identifier

# The views that Python code generates. The files in `sql/` name all others.
_GENERATED_VIEWS = {
    *("cells", "stale_links", "changed_inputs", "unfiltered_values", "readout_values"),
    *("cell_measures", "cell_metrics", "cell_strata", "cell_flags"),
    *("well_results", "cell_results"),
}
_TABLE_NAME_PATTERN = re.compile(r"(?:^create table|\brename to) (?:\w+\.)?(\w+)", re.MULTILINE)
# Every function is qualified, because a stored macro takes precedence over a built-in function.
_IN_CURRENT_DATABASE = "database_name = system.main.current_database()"
_RELATIONS_SQL = f"""
    select '{{kind}}', schema_name, {{kind}}_name, sql, comment from system.main.duckdb_{{kind}}s()
    where {_IN_CURRENT_DATABASE}
"""
_FUNCTIONS_SQL = f"""
    select distinct
        {_IN_CURRENT_DATABASE}, function_type, schema_name, function_name,
        macro_definition, comment
    from system.main.duckdb_functions()
"""
_MACRO_KINDS = {"macro": "macro", "table_macro": "macro table"}


class CatalogEntry(NamedTuple):
    """A table, view, trigger or macro. `sql` is its DDL, or for a macro its body."""

    kind: str
    schema: str
    name: str
    sql: str
    comment: str | None

    @property
    def is_macro(self) -> bool:
        return self.kind.startswith("macro")

    @property
    def is_own_definition(self) -> bool:
        """Whether it is a view or macro that hetdb can recreate."""
        return (
            (self.kind == "view" or self.is_macro)
            and self.schema in ("main", "internal")
            and self.name.lower() in list_own_definition_names()
        )

    @property
    def sql_name(self) -> str:
        return f"{quote_identifier(self.schema)}.{quote_identifier(self.name)}"


def read_relation_entries(con: Connection, *kinds: str) -> list[CatalogEntry]:
    """Return the database's entries of `kinds`: "table", "view" or "trigger"."""
    query = " union all ".join(_RELATIONS_SQL.format(kind=kind) for kind in kinds)
    return [CatalogEntry(*row) for row in con.execute(query).fetchall()]


def read_function_entries(con: Connection) -> tuple[list[CatalogEntry], set[str]]:
    """Return the database's macros, and the lower-case names of all other functions."""
    macros, other_names = [], set()
    for is_stored, function_type, schema, name, *fields in con.execute(_FUNCTIONS_SQL).fetchall():
        if is_stored:
            macros.append(CatalogEntry(_MACRO_KINDS[function_type], schema, name, *fields))
        else:
            other_names.add(name.lower())
    return macros, other_names


def list_own_definition_names() -> set[str]:
    """Return the names of the views and macros that hetdb creates."""
    return _GENERATED_VIEWS | read_definitions("views", "macros").keys()


def list_own_table_names() -> set[str]:
    """Return the names of the tables that hetdb's migrations and `publish` create."""
    return {"publication", "published"} | {
        name
        for path in get_resource_directory("schema").glob("*.sql")
        for name in _TABLE_NAME_PATTERN.findall(path.read_text(encoding="utf-8"))
    }


def has_edited_definitions(entries: Iterable[CatalogEntry]) -> bool:
    """Return whether any of hetdb's views and macros has been dropped or replaced.

    Replacing a definition erases its comment. Its SQL cannot be compared, because DuckDB rewrites
    that when it stores it.
    """
    commented_names = {
        entry.name
        for entry in entries
        if entry.comment is not None
        and entry.schema == get_schema_name(entry.name)
        and entry.kind != "table"
    }
    return not list_own_definition_names() <= commented_names
