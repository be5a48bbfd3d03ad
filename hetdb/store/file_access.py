"""Finds the stored SQL that can access files other than the linked ones.

A database may come from someone else, and its views and macros run with this user's permissions.
DuckDB's `enable_external_access` cannot restrict them: it is irreversible, and applies to every
connection of the process, including the user's own. So stored SQL is parsed, never run, and may
select only from the database's relations and from an allowlist of table functions.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from hetdb.errors import InputError
from hetdb.source_code import find_reachable
from hetdb.store import catalog
from hetdb.store.catalog import CatalogEntry
from hetdb.store.definitions import Definition, read_definitions
from hetdb.store.query_sources import Scan, parse_query_sources
from hetdb.store.statements import Connection, fetch_column, fetch_scalar

_FILE_FREE_TABLE_FUNCTIONS = {
    *("range", "generate_series", "unnest", "repeat", "json_each", "json_tree"),
    *("duckdb_columns", "duckdb_tables", "duckdb_views", "duckdb_functions", "duckdb_databases"),
}
_LINKED_PATH_COLUMNS = {"linked_files": "file", "input_files": "path"}
_PUBLISHED_PARQUET_PATTERN = re.compile(
    r"(?:[^*?\[]|\[[*?\[]\])+\.files[/\\]hetdb_edition=\*[/\\][\w%.~-]+\.parquet"
)
# The words that DuckDB adds when it stores a definition.
REWRITTEN_WORDS = {
    *("create", "view", "as", "cast", "main", "select", "where", "else", "null", "not", "and"),
    *("inner", "double", "varchar", "boolean", "integer", "count_star", "list_value", "escape"),
    *("struct_pack", "row", "any", "all", "in", "is", "distinct", "from", "rows", "range"),
    *("between", "current", "unbounded", "preceding", "following", "t", "f", "contains"),
    *("list_apply", "internal"),
}
# The words in hetdb's definitions that DuckDB also knows as file extensions.
FILE_EXTENSION_WORDS = {"db"}
_WORD_PATTERN = re.compile(r"[^\W\d]\w*")
_VIEW_HEADER_PATTERN = re.compile(r'(?:"[^"]*"|[^"])*? AS ')
# DuckDB reads an unknown table as a file if its qualified name has a file extension.
_PLAIN_NAME_PATTERN = re.compile(r"[^./\\:]+")
_SYSTEM_SCHEMAS = {"information_schema", "pg_catalog"}
_SYSTEM_VIEW_PREFIXES = ("duckdb_", "sqlite_", "pragma_", "pg_")


@dataclass(frozen=True)
class _References:
    """The lower-case names that stored SQL refers to, and whether it accesses a file itself."""

    relations: Collection[str] = ()
    functions: Collection[str] = ()
    accesses_files: bool = False

    def includes_any(self, entries: Collection[CatalogEntry]) -> bool:
        return any(
            entry.name.lower() in (self.functions if entry.is_macro else self.relations)
            for entry in entries
        )


class CatalogAudit:
    """The entries of a database's catalog, and which of them access files that are not linked."""

    def __init__(self, con: Connection) -> None:
        macros, self._system_functions = catalog.read_function_entries(con)
        relations = catalog.read_relation_entries(con, "table", "view", "trigger")
        self.entries = [*relations, *macros]
        self._macro_names = {macro.name.lower() for macro in macros}
        self._table_names = {
            (entry.schema, entry.name) for entry in relations if entry.kind == "table"
        }
        database_name = fetch_scalar(con, "select system.main.current_database()").lower()
        self._relation_paths = {
            (*qualifiers, entry.name.lower())
            for entry in relations
            for schema in [entry.schema.lower()]
            for qualifiers in [(schema,), (database_name, schema)]
            + ([(), (database_name,)] if schema == "main" else [])
        }
        self._references: dict[CatalogEntry, _References] = {}
        # Parsing is most of the cost, and most entries are hetdb's own.
        own_definitions = read_definitions("views", "macros")
        self._parse_entries(
            con,
            [
                entry
                for entry in self.entries
                if not _has_only_own_words(entry, own_definitions.get(entry.name))
            ],
        )
        # The entries that access a file themselves, then those that depend on one.
        self.file_readers = [
            entry for entry, references in self._references.items() if references.accesses_files
        ]
        self.denied_entries = list(self.file_readers)
        if self.file_readers:
            self._parse_entries(con, self.entries)
        while dependents := [
            entry
            for entry, references in self._references.items()
            if references.includes_any(self.denied_entries) and entry not in self.denied_entries
        ]:
            self.denied_entries += dependents

    @cached_property
    def denied_names(self) -> set[str]:
        """The lower-case names of `denied_entries`."""
        return {entry.name.lower() for entry in self.denied_entries}

    def find_reachable_denied_entries(self) -> list[CatalogEntry]:
        """Return the `denied_entries` that hetdb's own queries could run."""
        if not self.denied_entries:
            return []
        own_names = catalog.list_own_definition_names() | catalog.list_own_table_names()
        return [
            entry
            for entry in self.denied_entries
            if entry.name.lower() in own_names
            or entry.kind == "trigger"
            or entry.schema.lower() in (*_SYSTEM_SCHEMAS, "live")
            or entry.name.lower().startswith(_SYSTEM_VIEW_PREFIXES)
            or (entry.is_macro and entry.name.lower() in self._system_functions)
        ]

    def find_dependencies(self, con: Connection, name: str) -> set[str]:
        """Return the lower-case `name`, and the relations and functions that it reaches."""
        self._parse_entries(con, self.entries)
        names_by_entry = {
            entry.name.lower(): {*references.relations, *references.functions}
            for entry, references in self._references.items()
        }
        return find_reachable([name], lambda other: names_by_entry.get(other, ()))

    def is_query_allowed(self, con: Connection, query: str) -> bool:
        """Return whether `query` is one select statement that accesses only linked files."""
        references = self._find_query_references(con, query, self._read_linked_paths(con))
        return not (references.accesses_files or references.includes_any(self.denied_entries))

    def _parse_entries(self, con: Connection, entries: Collection[CatalogEntry]) -> None:
        if unparsed_entries := [entry for entry in entries if entry not in self._references]:
            linked_paths = self._read_linked_paths(con)
            for entry in unparsed_entries:
                self._references[entry] = self._find_entry_references(con, entry, linked_paths)

    def _read_linked_paths(self, con: Connection) -> set[str]:
        """Return the glob-escaped linked paths. A view that replaced their table is not run."""
        return {
            escape_glob(path)
            for table, column in _LINKED_PATH_COLUMNS.items()
            for schema in ("main", "internal")  # A file is audited before it is migrated.
            if (schema, table) in self._table_names
            for path in fetch_column(con, f"select distinct {column} from {schema}.{table}")
        }

    def _find_entry_references(
        self, con: Connection, entry: CatalogEntry, linked_paths: set[str]
    ) -> _References:
        match entry.kind:
            case "table":  # A default, a constraint or a generated column can call a macro.
                sql = entry.sql.lower().replace('"', "")
                return _References(
                    functions={
                        name for name in self._macro_names if name.replace('"', "") + "(" in sql
                    }
                )
            case "view":
                query = _VIEW_HEADER_PATTERN.sub("", entry.sql, count=1)
            case "macro":
                query = f"select {entry.sql}"
            case "macro table":
                query = entry.sql
            case _:  # DuckDB returns the syntax tree of select statements only.
                return _References(accesses_files=True)
        return self._find_query_references(con, query, linked_paths)

    def _find_query_references(
        self, con: Connection, query: str, linked_paths: set[str]
    ) -> _References:
        if (sources := parse_query_sources(con, query)) is None:
            return _References(accesses_files=True)
        return _References(
            {path[-1] for path in sources.table_paths},
            sources.functions,
            not all(map(self._is_relation, sources.table_paths))
            or not all(self._is_scan_allowed(scan, linked_paths) for scan in sources.scans),
        )

    def _is_relation(self, path: tuple[str, ...]) -> bool:
        """Return whether DuckDB cannot resolve the qualified table name `path` to a file."""
        return path in self._relation_paths or (
            set(path[:-1]) <= _SYSTEM_SCHEMAS and bool(_PLAIN_NAME_PATTERN.fullmatch(path[-1]))
        )

    def _is_scan_allowed(self, scan: Scan, linked_paths: set[str]) -> bool:
        if scan.function in _FILE_FREE_TABLE_FUNCTIONS:
            return True
        if scan.function not in self._system_functions:
            return scan.function in self._macro_names
        if not scan.paths or scan.called_functions & self._macro_names:
            return False
        # Anyone can add a path to `linked_files`, so only Parquet content may be read from one.
        if scan.function not in ("read_parquet", "glob") and not scan.reads_only_metadata:
            return False
        return linked_paths.issuperset(scan.paths) or (
            ("packed", "published") in self._table_names
            and all(map(_PUBLISHED_PARQUET_PATTERN.fullmatch, scan.paths))
        )


def _has_only_own_words(entry: CatalogEntry, definition: Definition | None) -> bool:
    """Return whether `entry` has no quoted path, and only the words of hetdb's `definition`.

    It then accesses no file itself, which takes a function or a file extension that these lack.
    """
    if definition is None or '"' in re.sub(r'"\w+"', "", entry.sql):
        return False
    words = set(_WORD_PATTERN.findall(entry.sql.lower())) - REWRITTEN_WORDS
    own_words = {definition.name, *_WORD_PATTERN.findall(definition.code.lower())}
    return words <= own_words - FILE_EXTENSION_WORDS


_audits_by_connection: WeakKeyDictionary[Connection, CatalogAudit] = WeakKeyDictionary()


def audit_catalog(con: Connection) -> CatalogAudit:
    """Audit the catalog of `con` as it is now, and keep the result for `get_catalog_audit`."""
    _audits_by_connection[con] = CatalogAudit(con)
    return _audits_by_connection[con]


def get_catalog_audit(con: Connection) -> CatalogAudit:
    """Return the latest audit of `con`, which is made when a screen is opened."""
    return _audits_by_connection.get(con) or audit_catalog(con)


def reject_denied_names(con: Connection, names: Collection[str], error_label: str) -> None:
    """Raise `InputError` if any of `names` is a stored view or macro that accesses files."""
    if denied := get_catalog_audit(con).denied_names & {name.lower() for name in names}:
        raise InputError(
            f'{error_label} uses "{min(denied)}", which is stored in the database and can access '
            "files. Stored SQL may read only linked files: copy the rows into a table."
        )


def escape_glob(path: str) -> str:
    """Return a DuckDB glob pattern that matches only `path`."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path)
