"""Serializes the definitions and rows that a query needs, so that a cluster worker can run it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from hetdb.errors import UnavailableError
from hetdb.source_code import find_reachable
from hetdb.store.cell_views.cell_values import read_exported_columns
from hetdb.store.code_graph import load_code_graph
from hetdb.store.definitions import (
    LIVE_NAME_PATTERN,
    Definition,
    create_live_views,
    read_definitions,
    sort_by_dependency,
)
from hetdb.store.internal_schema import set_search_path
from hetdb.store.links import register_remote_filesystems
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    insert_arrow_table,
    quote_identifier,
    quote_literal,
    quote_relation,
    read_column_types,
)
from hetdb.udfs.registry import register_udfs

_RELATION_DDL_SQL = """
    select if(schema_name in ('main', 'internal'), '', schema_name || '.') || {kind}_name, sql
    from duckdb_{kind}s() where database_name = current_database() and not internal
"""
_URL_PER_PROTOCOL_SQL = """
    select any_value(file) from linked_files where contains(file, '://')
    group by split_part(file, '://', 1)
"""


@dataclass(frozen=True)
class TaskPayload:
    """A small database: its DDL, the screen-wide tables, and the rows of a few plates."""

    # The `CodeGraph` nodes that the task runs, and their hash on the client.
    code_roots: list[str]
    code_hash: str
    catalog: str
    # In dependency order.
    ddl_statements: list[str]
    live_views: list[str]
    remote_urls: list[str]
    rows: dict[str, pa.Table]

    @contextmanager
    def open_database(self) -> Iterator[Connection]:
        """Yield an in-memory database of the payload. It uses one thread, like a Dask task."""
        if self.code_hash != load_code_graph().hash_code(self.code_roots):
            raise UnavailableError("a worker has another version of hetdb. Install the same one.")
        with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as con:
            name = quote_identifier(self.catalog)
            con.execute(f"attach if not exists ':memory:' as {name}; use {name}")
            con.execute("create schema packed; create schema internal; attach ':memory:' as live")
            set_search_path(con)
            register_udfs(con)
            register_remote_filesystems(con, self.remote_urls)
            for statement in self.ddl_statements:
                con.execute(statement)
            for table, rows in self.rows.items():
                insert_arrow_table(con, table, rows)
            create_live_views(con, self.live_views)
            yield con


class PayloadBuilder:
    """Builds payloads for tasks that read the relations that `dependency_sql` names.

    `modules` are the Python modules that the tasks run, which must be identical on the workers.
    """

    def __init__(self, con: Connection, dependency_sql: str, modules: Sequence[str] = ()) -> None:
        self._con = con
        tables = dict(con.execute(_RELATION_DDL_SQL.format(kind="table")).fetchall())
        views = con.execute(_RELATION_DDL_SQL.format(kind="view")).fetchall()
        stored = {name: Definition("views", name, sql) for name, sql in views}
        stored |= read_definitions("macros")
        definitions = stored | {
            f"live.{name}": definition for name, definition in read_definitions("live").items()
        }
        required = find_reachable(
            _find_names(dependency_sql),
            lambda name: _find_names(definitions[name].code) if name in definitions else (),
        )
        self._tables = sorted(required & tables.keys())
        required_stored = {name: stored[name] for name in sorted(required & stored.keys())}
        self._ddl_statements = [
            *(tables[name] for name in self._tables),
            *(definition.sql for definition in sort_by_dependency(required_stored)),
        ]
        self._live_views = LIVE_NAME_PATTERN.findall(dependency_sql)
        # `cells` names every exported column, but only those that other SQL names are read.
        sql_texts = (definitions[name].code for name in required & definitions.keys() - {"cells"})
        referenced_sql = " ".join([dependency_sql, *sql_texts]).casefold()
        self._unused_columns = {
            column
            for column in read_exported_columns(con)
            if quote_identifier(column)[1:-1].casefold() not in referenced_sql
        }
        graph = load_code_graph()
        self._code_roots = sorted({*graph.find_sql_dependencies(dependency_sql), *modules})
        self._code_hash = graph.hash_code(self._code_roots)

    def build_payload(self, plates: Sequence[str]) -> TaskPayload:
        """Return the payload for `plates`. It has their cells, except those in linked files."""
        rows = {table: self._read_table_rows(table, plates) for table in self._tables}
        return TaskPayload(
            self._code_roots,
            self._code_hash,
            fetch_scalar(self._con, "select current_database()"),
            self._ddl_statements,
            self._live_views,
            fetch_column(self._con, _URL_PER_PROTOCOL_SQL),
            {table: table_rows for table, table_rows in rows.items() if table_rows.num_rows},
        )

    def _read_table_rows(self, table: str, plates: Sequence[str]) -> pa.Table:
        columns = list(read_column_types(self._con, table))
        condition = f"plate in ({', '.join(map(quote_literal, plates))})"
        if table == "cell_data":
            columns = [name for name in columns if name not in self._unused_columns]
            condition = f"plate_id in (select plate_id from plates where {condition})"
        elif "plate" not in columns:
            condition = "true"
        select_list = ", ".join(map(quote_identifier, columns))
        query = f"select {select_list} from {quote_relation(table)} where {condition}"
        return self._con.sql(query).to_arrow_table()


def _find_names(sql: str) -> set[str]:
    """Return the words in `sql` that may name a relation or macro; live ones as `live.NAME`."""
    live_names = {f"live.{name}" for name in LIVE_NAME_PATTERN.findall(sql)}
    return live_names.union(re.findall(r"(?:packed\.)?\w+", LIVE_NAME_PATTERN.sub("", sql)))
