"""Moves relations to the schema `internal`, and lets hetdb's own queries find them by name.

Stored SQL cannot rely on the search path, which other clients lack, so it qualifies these names.
"""

from hetdb.store.internal_names import INTERNAL_NAMES
from hetdb.store.statements import Connection, fetch_scalar, quote_identifier, quote_literal

_IN_MAIN = "database_name = current_database() and schema_name = 'main'"
_HAS_SCHEMA_SQL = """
    select system.main.count(*) from system.main.duckdb_schemas()
    where database_name = system.main.current_database() and schema_name = 'internal'
"""
_TABLES_SQL = f"select table_name, sql, comment from duckdb_tables() where {_IN_MAIN}"
_COMMENTS_SQL = f"""
    select table_name, column_name, comment from duckdb_columns()
    where {_IN_MAIN} and comment is not null
"""
_DEFINITIONS_SQL = f"""
    select 'view', view_name from duckdb_views() where {_IN_MAIN}
    union select if(function_type = 'macro', 'macro', 'macro table'), function_name
    from duckdb_functions() where {_IN_MAIN}
"""


def set_search_path(con: Connection) -> Connection:
    """Make `con` resolve unqualified names in `internal` too, if it exists; return `con`."""
    if fetch_scalar(con, _HAS_SCHEMA_SQL):
        con.execute("set search_path = 'main,internal'")
    return con


def open_cursor(con: Connection) -> Connection:
    """Return a cursor of the screen `con`. DuckDB's own does not inherit the search path."""
    return set_search_path(con.cursor())


def move_to_internal_schema(con: Connection) -> None:
    """Move the tables in `INTERNAL_NAMES` out of `main`, if the schema `internal` exists.

    The views and macros in `INTERNAL_NAMES` are dropped from `main`; the caller recreates them.
    """
    if not fetch_scalar(con, _HAS_SCHEMA_SQL):
        return
    for kind, name in con.execute(_DEFINITIONS_SQL).fetchall():
        if name in INTERNAL_NAMES:
            con.execute(f"drop {kind} main.{name}")
    tables = [row for row in con.execute(_TABLES_SQL).fetchall() if row[0] in INTERNAL_NAMES]
    column_comments = con.execute(_COMMENTS_SQL).fetchall()
    con.execute("set search_path = 'internal'")  # The DDL of a table in `main` is unqualified.
    for name, ddl, comment in tables:
        con.execute(ddl)
        statements = [
            f"insert into internal.{name} from main.{name}",
            f"drop table main.{name}",
            f"comment on table internal.{name} is {quote_literal(comment or '')}",
            *(
                f"comment on column internal.{name}.{quote_identifier(column)} "
                f"is {quote_literal(text)}"
                for table, column, text in column_comments
                if table == name
            ),
        ]
        con.execute(";".join(statements))
    set_search_path(con)
