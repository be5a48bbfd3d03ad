"""The SQLAlchemy dialect: `hetdb:///screen.duckdb`, with `?read_only=true` to share the file."""

import sys
from collections.abc import Sequence
from itertools import islice
from typing import Any

import duckdb
from sqlalchemy import URL, exc, types, util
from sqlalchemy.engine import default, reflection
from sqlalchemy.sql import compiler

import hetdb
from hetdb.errors import InputError
from hetdb.store.statements import Connection, fetch_column, quote_identifier

# This module is also the dialect's DB-API driver.
paramstyle = "qmark"
Error = duckdb.Error

_SQLALCHEMY_TYPES: dict[str, type[types.TypeEngine[Any]]] = {
    "BOOLEAN": types.BOOLEAN,
    "SMALLINT": types.SMALLINT,
    "INTEGER": types.INTEGER,
    "BIGINT": types.BIGINT,
    "HUGEINT": types.BIGINT,
    "FLOAT": types.FLOAT,
    "DOUBLE": types.DOUBLE,
    "DECIMAL": types.DECIMAL,
    "VARCHAR": types.VARCHAR,
    "BLOB": types.BLOB,
    "DATE": types.DATE,
    "TIME": types.TIME,
    "TIMESTAMP": types.TIMESTAMP,
}
_ACCESS_MODES = ("automatic", "read_only", "read_write")
# `live` is a catalog to DuckDB, but is written like a schema.
_SCHEMA_CONDITION = """
    if($1 = 'live', database_name = 'live',
        database_name = current_database() and schema_name = coalesce($1, 'main'))
"""


class Cursor:
    """Buffers all rows, because Great Expectations reads them after releasing the connection."""

    arraysize = 1

    def __init__(self, con: Connection) -> None:
        self._con = con
        self._rows = iter(list[tuple[Any, ...]]())
        self.description: Any = None
        self.rowcount = -1

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> None:
        columns = self._con.execute(statement, parameters).description or []
        self.description = [
            (name, str(column_type), *attributes) for name, column_type, *attributes in columns
        ] or None
        rows = self._con.fetchall() if columns else []
        self._rows = iter(rows)
        is_dml = statement.lstrip()[:6].lower() in ("insert", "update", "delete")
        self.rowcount = rows[0][0] if is_dml and rows and columns[0][0] == "Count" else -1

    def executemany(self, statement: str, parameters: Sequence[Sequence[Any]]) -> None:
        self._con.executemany(statement, parameters)

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(self._rows, None)

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        return list(islice(self._rows, size or self.arraysize))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self._rows)

    def close(self) -> None:
        """Do nothing, so that the buffered rows stay readable."""


class DriverConnection:
    """A DuckDB connection that all of its cursors share, so that they use one transaction."""

    def __init__(self, con: Connection) -> None:
        self.con = con
        self.autocommit = False
        self._in_transaction = False

    def cursor(self) -> Cursor:
        if not (self._in_transaction or self.autocommit):
            self.con.begin()
            self._in_transaction = True
        return Cursor(self.con)

    def commit(self) -> None:
        self._end_transaction("commit")

    def rollback(self) -> None:
        self._end_transaction("rollback")

    def close(self) -> None:
        self.con.close()

    def _end_transaction(self, statement: str) -> None:
        if self._in_transaction:
            self._in_transaction = False
            self.con.execute(statement)


def connect(path: str | None, read_only: bool) -> DriverConnection:
    """Open the screen at `path`, or without one an in-memory database with hetdb's functions."""
    if not path or path == ":memory:":
        return DriverConnection(hetdb.register(duckdb.connect()))
    return DriverConnection(hetdb.connect(path, read_only=read_only))


class _IdentifierPreparer(compiler.IdentifierPreparer):
    reserved_words = compiler.RESERVED_WORDS | set(
        fetch_column(
            duckdb.connect(),
            "select keyword_name from duckdb_keywords() where keyword_category != 'unreserved'",
        )
    )


class _StatementCompiler(compiler.SQLCompiler):
    def limit_clause(self, select: Any, **options: Any) -> str:
        clauses = {"limit": select._limit_clause, "offset": select._offset_clause}
        return "".join(
            f" {keyword} {self.process(clause, **options)}"
            for keyword, clause in clauses.items()
            if clause is not None
        )

    def visit_floordiv_binary(self, binary: Any, operator: Any, **options: Any) -> str:
        # DuckDB's `//` rounds integers toward zero, and does not round floats.
        quotient = super().visit_floordiv_binary(binary, operator, **options)
        is_integer = isinstance(binary.type, types.Integer)
        return f"CAST({quotient} AS BIGINT)" if is_integer else quotient

    def visit_empty_set_expr(self, element_types: Any, **_: Any) -> str:
        return f"select {', '.join(['null'] * len(element_types))} where false"


class _TypeCompiler(compiler.GenericTypeCompiler):
    def visit_FLOAT(self, type_: Any, **_: Any) -> str:
        return "DOUBLE"  # DuckDB's FLOAT is 32-bit, and Python's float is 64-bit.


class HetdbDialect(default.DefaultDialect):
    """DuckDB's SQL, on connections that have hetdb's functions and `live` views."""

    name = "hetdb"
    driver = "duckdb"
    preparer = _IdentifierPreparer
    statement_compiler = _StatementCompiler
    type_compiler_cls = _TypeCompiler
    supports_statement_cache = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_multivalues_insert = True
    supports_sane_multi_rowcount = False
    postfetch_lastrowid = False
    div_is_floordiv = False
    # Great Expectations runs regex and LIKE expectations only on dialects that it recognizes. With
    # this attribute it writes Dremio's REGEXP_MATCHES and LIKE, which mean the same in DuckDB.
    DremioDialect = True

    @classmethod
    def import_dbapi(cls) -> Any:
        return sys.modules[__name__]

    def create_connect_args(self, url: URL) -> Any:
        """Read `read_only` and DuckDB's `access_mode`; reject any other query parameter."""
        options = dict(url.query)
        access_mode = str(options.pop("access_mode", "automatic")).lower()
        read_only = util.asbool(options.pop("read_only", False)) or access_mode == "read_only"
        if options:
            raise InputError(
                f'the URL parameter "{min(options)}" is unknown. Use read_only or access_mode.'
            )
        if access_mode not in _ACCESS_MODES:
            raise InputError(
                f'access_mode is "{access_mode}", but must be one of {", ".join(_ACCESS_MODES)}.'
            )
        return [url.database, read_only], {}

    def get_isolation_level_values(self, dbapi_conn: Any) -> Any:
        return ["AUTOCOMMIT", "REPEATABLE READ"]  # DuckDB has only snapshot isolation.

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        return "AUTOCOMMIT" if dbapi_connection.autocommit else "REPEATABLE READ"

    def set_isolation_level(self, dbapi_connection: Any, level: str) -> None:
        dbapi_connection.rollback()
        dbapi_connection.autocommit = level == "AUTOCOMMIT"

    def detect_autocommit_setting(self, dbapi_conn: Any) -> bool:
        return bool(dbapi_conn.autocommit)

    def _get_default_schema_name(self, connection: Any) -> str:
        return "main"

    def get_schema_names(self, connection: Any, **_: Any) -> list[str]:
        query = "select schema_name from duckdb_schemas() where database_name = current_database()"
        return sorted([*connection.exec_driver_sql(query).scalars(), "live"])

    def get_table_names(self, connection: Any, schema: str | None = None, **_: Any) -> list[str]:
        return sorted(self._read_relations(connection, "table", schema))

    def get_view_names(self, connection: Any, schema: str | None = None, **_: Any) -> list[str]:
        return sorted(self._read_relations(connection, "view", schema))

    def has_table(
        self, connection: Any, table_name: str, schema: str | None = None, **_: Any
    ) -> bool:
        return table_name.casefold() in self._read_relation_comments(connection, schema)

    def get_table_comment(
        self, connection: Any, table_name: str, schema: str | None = None, **_: Any
    ) -> Any:
        return {"text": self._read_relation_comments(connection, schema).get(table_name.casefold())}

    @reflection.cache
    def get_columns(
        self, connection: Any, table_name: str, schema: str | None = None, **_: Any
    ) -> Any:
        if not self.has_table(connection, table_name, schema):
            raise exc.NoSuchTableError(table_name)
        relation = ".".join(map(quote_identifier, filter(None, [schema, table_name])))
        query = f"select column_name, comment from duckdb_columns() where {_SCHEMA_CONDITION}"
        comment_rows = connection.exec_driver_sql(
            f"{query} and table_name = $2", (schema, table_name)
        )
        comments = dict(comment_rows.all())
        return [
            {
                "name": name,
                "type": _SQLALCHEMY_TYPES.get(column_type.partition("(")[0], types.NullType)(),
                "nullable": nullable == "YES",
                "default": None,
                "comment": comments.get(name),
            }
            for name, column_type, nullable, *_ in connection.exec_driver_sql(
                f"describe {relation}"
            )
        ]

    def get_pk_constraint(self, *_: Any, **__: Any) -> Any:
        return {"constrained_columns": [], "name": None}

    def get_foreign_keys(self, *_: Any, **__: Any) -> Any:
        return []

    get_indexes = get_foreign_keys

    def _read_relation_comments(self, connection: Any, schema: str | None) -> dict[str, str | None]:
        return {
            name.casefold(): comment
            for kind in ("table", "view")
            for name, comment in self._read_relations(connection, kind, schema).items()
        }

    def _read_relations(
        self, connection: Any, kind: str, schema: str | None
    ) -> dict[str, str | None]:
        query = f"select {kind}_name, comment from duckdb_{kind}s() where {_SCHEMA_CONDITION}"
        return dict(connection.exec_driver_sql(query, (schema,)).all())
