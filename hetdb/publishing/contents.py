"""Selects the relations and macros that a published file contains."""

import re
from dataclasses import dataclass
from functools import reduce
from urllib.parse import quote

import duckdb

from hetdb import __version__
from hetdb.store.catalog import list_own_table_names
from hetdb.store.comments import parse_header_comment
from hetdb.store.statements import (
    Connection,
    fetch_column,
    get_utc_now,
    quote_identifier,
    quote_literal,
    read_column_types,
)

# These views read the source database's state or external files, so their rows are copied.
_MATERIALIZED_VIEWS = ("plate_status", "stale_links", "changed_inputs")

# These have the values of single cells, but no `source_row`.
_POOLED_CELL_TABLES = ("reference_cells",)
# `map_files` has every sheet and column of a plate map, including those that hetdb does not use.
_UNCOPIED_TABLES = ("cell_data", "publication", "map_files", "input_files", "removed_sources")
_PATH_COLUMNS = ("path", "file")
_SETTINGS_JSON_COLUMNS = {("settings", "value"), ("validations", "settings")}
# Matches the directories of a JSON string that is an absolute path.
_JSON_DIRECTORY_PATTERN = r'(^|[\[:,] ?)"(?:/|\\\\|[A-Za-z]:[/\\])(?:[^"]*[/\\])?'

_RELATIONS_SQL = """
    with relations as (
        select database_name, schema_name, table_name, comment, 'table' as kind, table_oid as oid
        from duckdb_tables()
        union all
        select database_name, schema_name, view_name, comment, 'view', view_oid
        from duckdb_views() where not internal
    )
    select
        schema_name, table_name, kind, relations.comment,
        list(column_name order by column_index), list(columns.comment order by column_index)
    from relations
    inner join duckdb_columns() as columns using (database_name, schema_name, table_name)
    where database_name = current_database()
    group by schema_name, table_name, kind, relations.comment, oid order by oid
"""
_PUBLICATION_SQL = """\
-- One row: when this file was published. Only published files have it.
-- published_at: When it was published, in UTC.
-- validated_at: When the plates were last validated, in UTC.
-- has_cells: Whether it holds the cells.
-- hetdb_version: The release that published it.
select
    {time}::timestamp as published_at,
    (select max(validated_at) from validations) as validated_at,
    {has_cells} as has_cells,
    {version} as hetdb_version
"""
_MACROS_SQL = """
    select distinct schema_name, function_name, function_type, macro_definition
    from duckdb_functions() where database_name = current_database()
"""


@dataclass(frozen=True)
class Relation:
    """A table or view, and the comment of each of its columns."""

    schema: str
    name: str
    kind: str
    comment: str | None
    columns: dict[str, str | None]
    query: str = ""

    @property
    def sql_name(self) -> str:
        return f"{quote_identifier(self.schema)}.{quote_identifier(self.name)}"

    @property
    def parquet_file_name(self) -> str:
        """The Parquet file name, percent-encoded because a user's table may have any name."""
        names = [self.name] if self.schema == "main" else [self.schema, self.name]
        encoded_names = (quote(name, safe="").replace(".", "%2E") for name in names)
        return ".".join([*encoded_names, "parquet"])


def list_relations(con: Connection) -> list[Relation]:
    """Return the file's tables and views, in the order of their creation."""
    return [
        Relation(schema, name, kind, comment, dict(zip(columns, comments, strict=True)))
        for schema, name, kind, comment, columns, comments in con.execute(_RELATIONS_SQL).fetchall()
    ]


def is_copied(relation: Relation, include_cells: bool) -> bool:
    """Return whether the rows of `relation` are published. `cells` replaces `cell_data`."""
    if relation.kind == "view":
        return relation.schema == "main" and (
            relation.name in _MATERIALIZED_VIEWS or (include_cells and relation.name == "cells")
        )
    if relation.schema == "stale":
        return False
    is_per_cell = "source_row" in relation.columns or relation.name in _POOLED_CELL_TABLES
    return relation.name not in _UNCOPIED_TABLES and (include_cells or not is_per_cell)


def build_rows_query(con: Connection, relation: Relation) -> str:
    """Return the query of the published rows. In hetdb's tables, paths become file names."""
    if relation.query:
        return relation.query
    replacements = {
        column: rf"""regexp_replace({column}, '{_JSON_DIRECTORY_PATTERN}', '\1"', 'g')"""
        for table, column in _SETTINGS_JSON_COLUMNS
        if (relation.schema, relation.name) == ("main", table)
    }
    path_columns = [column for column in _PATH_COLUMNS if column in relation.columns]
    if path_columns and relation.name in {"stale_links", *list_own_table_names()} - {"layout"}:
        # A row's other text, such as an error message, may quote its path.
        for column, sql_type in read_column_types(
            con, f"{relation.schema}.{relation.name}"
        ).items():
            if sql_type == "VARCHAR":
                replacements[column] = reduce(
                    _build_directory_removal_sql, path_columns, quote_identifier(column)
                )
    columns = (
        f"{replacements.get(column, quote_identifier(column))} as {quote_identifier(column)}"
        for column in relation.columns
    )
    return f"select {', '.join(columns) if replacements else '*'} from {relation.sql_name}"


def _build_directory_removal_sql(text_sql: str, path_column: str) -> str:
    directory_sql = rf"regexp_extract({path_column}, '^(.*[/\\]).', 1)"
    return f"replace({text_sql}, coalesce({directory_sql}, ''), '')"


def build_publication_relation(include_cells: bool) -> Relation:
    """Return the table that describes a published file."""
    comment, columns = parse_header_comment(_PUBLICATION_SQL)
    query = _PUBLICATION_SQL.format(
        time=quote_literal(str(get_utc_now())),
        has_cells=include_cells,
        version=quote_literal(__version__),
    )
    return Relation("main", "publication", "table", comment, dict(columns), query)


def drop_broken_definitions(con: Connection, source_relations: list[Relation]) -> None:
    """Drop the views and macros in `con` that depend on an unpublished `source_relations` entry."""
    views_query = "select view_name from duckdb_views() where not internal"
    existing_names = set(
        fetch_column(con, f"{views_query} union select table_name from duckdb_tables()")
    )
    missing = {relation.name for relation in source_relations} - existing_names
    for view in source_relations:
        if view.kind == "view" and view.name in existing_names:
            try:
                con.execute(f"describe select * from {view.sql_name}")
            except duckdb.CatalogException:
                con.execute(f"drop view {view.sql_name}")
                missing.add(view.name)
    for schema, name, kind, definition in con.execute(_MACROS_SQL).fetchall():
        referenced_names = set(re.findall(r'\b(?:FROM|JOIN) (?:\w+\.)?"?(\w+)', definition))
        cte_names = set(re.findall(r'(\w+)"? AS (?:MATERIALIZED )?\(', definition))
        if missing & (referenced_names - cte_names):
            object_type = "macro table" if kind == "table_macro" else "macro"
            con.execute(
                f"drop {object_type} if exists {quote_identifier(schema)}.{quote_identifier(name)}"
            )
