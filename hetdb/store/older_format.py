"""Presents a file of an older format in the current one, without writing to it.

Migrations need write access, and a published copy cannot be migrated at all. A reader therefore
gets an overlay: a temporary, empty database of the current format, in which each relation of the
older file is replaced by a view of it. Columns added since are NULL, and tables added since have
only what their migration inserts. The results are those that the older release stored.

The overlay also supplies the empty relations that a published copy omits.
"""

import re
import tempfile
import weakref
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

import duckdb

from hetdb.resources import get_resource_directory
from hetdb.store.comments import write_relation_comments
from hetdb.store.result_views import create_cell_results, create_well_results
from hetdb.store.settings import read_settings
from hetdb.store.statements import (
    Connection,
    fetch_records,
    fetch_scalar,
    quote_identifier,
    quote_literal,
)

_CATALOG = "hetdb_older_format"
# The values of added columns that are not NULL in a migrated file.
_BACKFILLS = {
    "measurement": "readout",
    "strength_rank": """row_number() over (
        partition by readout, hit
        order by case hit when 'shape' then shape_z else abs(mean_z) end desc, replicate_group
    )""",
}
_INSERT_PATTERN = re.compile(r"^insert into (?:\w+\.)?(\w+)", re.MULTILINE)
_RELATIONS_SQL = """
    with relations as (
        select database_name, schema_name, table_name, comment, 'table' as kind from duckdb_tables()
        union all
        select database_name, schema_name, view_name, comment, 'view' from duckdb_views()
        where not internal
    )
    select
        schema_name, table_name, kind, relations.comment,
        map(list(column_name), list(data_type)) as column_types,
        map(list(column_name), list(columns.comment)) as column_comments
    from relations
    inner join duckdb_columns() as columns using (database_name, schema_name, table_name)
    where database_name = coalesce(?, current_database()) group by all
"""
_USER_MACROS_SQL = """
    select schema_name, function_name, function_type, parameters from duckdb_functions()
    where database_name = ? and function_name not in (
        select function_name from duckdb_functions() where database_name = current_database()
    )
"""


def open_overlay(path: Path, create_database: Callable[[Path], Connection]) -> Connection:
    """Return a read-only connection that shows the file at `path` in the current format.

    `create_database` creates an empty screen at a path and returns a connection to it.
    """
    attach = f"attach {quote_literal(str(path.resolve()))} as {_CATALOG} (type duckdb, read_only)"
    with ExitStack() as cleanup:
        directory = tempfile.TemporaryDirectory(prefix="hetdb-", ignore_cleanup_errors=True)
        overlay_path = Path(cleanup.enter_context(directory), path.name)
        with create_database(overlay_path) as con:
            con.execute(attach)
            con.begin()
            _forward_relations(con)
            _forward_user_macros(con)
            con.commit()
        con = duckdb.connect(overlay_path, read_only=True).execute(attach)
        weakref.finalize(con, cleanup.pop_all().close)
        return con


def is_overlay(con: Connection) -> bool:
    """Return whether `con` shows a file of an older format."""
    query = "select count(*) from duckdb_databases() where database_name = ?"
    return bool(fetch_scalar(con, query, _CATALOG))


def _forward_relations(con: Connection) -> None:
    """Replace each relation that the older file has by a view of it, with the current columns."""
    current = {
        relation["table_name"]: relation for relation in fetch_records(con, _RELATIONS_SQL, None)
    }
    for older in fetch_records(con, _RELATIONS_SQL, _CATALOG):
        name = older["table_name"]
        target = current.pop(name, older)
        schema = quote_identifier(target["schema_name"])
        older_schema = quote_identifier(older["schema_name"])
        added_columns = "".join(
            f", {_BACKFILLS.get(column, 'null')}::{sql_type} as {quote_identifier(column)}"
            for column, sql_type in target["column_types"].items()
            if column not in older["column_types"]
        )
        # Binding a user's view would open the files that it reads.
        options = "with (defer_binding)" if target is older and older["kind"] == "view" else ""
        con.execute(f"""
            create schema if not exists {schema};
            drop {target["kind"]} if exists {schema}.{quote_identifier(name)};
            create view {schema}.{quote_identifier(name)} {options} as
            select *{added_columns} from {_CATALOG}.{older_schema}.{quote_identifier(name)}
        """)
        if target is not older:
            texts = {key: text for key, text in target["column_comments"].items() if text}
            view = f"{target['schema_name']}.{name}"
            write_relation_comments(con, "view", view, target["comment"] or "", texts, texts)
    _fill_added_tables(con, current.keys())
    if "well_results" in current:
        create_well_results(con)
    if "cell_results" in current and "cell_data" not in current:
        create_cell_results(con, read_settings(con))
    # A copy that was published without its cells must not appear to have zero cells.
    if "cells" in current:
        for name, relation in current.items():
            if "source_row" in relation["column_types"] or name == "reference_cells":
                schema = quote_identifier(relation["schema_name"])
                con.execute(f"drop {relation['kind']} {schema}.{quote_identifier(name)}")


def _fill_added_tables(con: Connection, table_names: Collection[str]) -> None:
    """Run the migrations' inserts into `table_names`, which now read the older file's rows."""
    for path in sorted(get_resource_directory("schema").glob("*.sql")):
        for statement in con.extract_statements(path.read_text(encoding="utf-8")):
            if (match := _INSERT_PATTERN.search(statement.query)) and match[1] in table_names:
                con.execute(statement)


def _forward_user_macros(con: Connection) -> None:
    """Define each macro that only the older file has as a call of the older file's."""
    for schema, name, kind, parameters in con.execute(_USER_MACROS_SQL, [_CATALOG]).fetchall():
        arguments = ", ".join(map(quote_identifier, parameters))
        call = f"{quote_identifier(schema)}.{quote_identifier(name)}({arguments})"
        body = "table from" if kind == "table_macro" else ""
        con.execute(f"create macro if not exists {call} as {body} {_CATALOG}.{call}")
