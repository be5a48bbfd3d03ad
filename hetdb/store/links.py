"""Includes linked Parquet files in `cells`, and detects when they change or go missing.

Files with the same columns are read by one `read_parquet`, joined to `linked_wells` on the file's
index. A condition on `plate` is pushed through that join, so only that plate's files are opened.
"""

import json
from collections.abc import Iterable, Mapping

import duckdb

from hetdb.errors import InputError, format_count, format_list
from hetdb.progress import log
from hetdb.store.definitions import create_live_views, create_view
from hetdb.store.file_access import escape_glob, get_catalog_audit
from hetdb.store.query_sources import PATH_SEPARATOR
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    quote_identifier,
    quote_literal,
)

_STORED_CELLS_SQL = """\
-- One row per cell, with every exported column (see cell_columns).
select plates.plate, well, field, source_id, source_row{columns}
from cell_data
inner join plates on cell_data.plate_id = plates.plate_id
"""
# `link_shapes` stores SQL that uses the aliases `known` and `file`: they are part of the format.
_LINKED_CELLS_SQL = """\
union all
select
    known.plate, known.well, {field}, known.source_id, file.file_row_number + 1{columns}
from {scan}
inner join (select * from internal.linked_wells where shape_id = {shape_id}) as known
    on file.file_index = known.file_position::ubigint and {key} = known.row_key
"""
_STALE_LINKS_SQL = """\
-- One row per plate and linked file that has changed or vanished since it was linked.
-- problem: Whether it is `changed` or `missing`.
select
    sources.plate,
    linked_files.file,
    case when file_stats.size is null then 'missing' else 'changed' end as problem
from internal.linked_files
inner join sources using (source_id)
left join ({file_stats}) as file_stats using (file)
where file_stats.size is null
    or file_stats.size != linked_files.size
    or file_stats.modified != linked_files.modified
"""
_EMPTY_FILE_STATS_SQL = "select '' as file, 0 as size, 0 as modified where false"
_FILES_BY_SCHEMA_SQL = """
    select shape_id, any_value(definition), list(file order by first_plate, file)
    from (
        select shape_id, file, min(plate) as first_plate
        from linked_files inner join sources using (source_id)
        where file not in (select file from stale_links)
        group by all
    )
    inner join link_shapes using (shape_id)
    group by shape_id order by shape_id
"""
_UPDATE_FILE_POSITIONS_SQL = """
    update linked_wells set file_position = positions.position
    from (
        select source_id, scanned.position
        from linked_files
        left join (select unnest($1::varchar[]) as file, unnest($2::bigint[]) as position)
            as scanned using (file)
    ) as positions
    where linked_wells.source_id = positions.source_id
        and file_position is distinct from positions.position
"""


def build_cells_sql(con: Connection, exported: Mapping[str, str]) -> str:
    """Return the query of the view `cells`; recreate `stale_links` and update the file indexes.

    Stale files are omitted, because a missing file would make every query fail.
    `require_current_links` prevents any computation while there are some.
    """
    files = fetch_column(con, "select distinct file from linked_files order by file")
    register_remote_filesystems(con, files)
    file_stats_sql = build_file_stats_sql(files) if files else _EMPTY_FILE_STATS_SQL
    create_view(con, "stale_links", _STALE_LINKS_SQL.format(file_stats=file_stats_sql))
    sql = _STORED_CELLS_SQL.format(
        columns="".join(f", cell_data.{quote_identifier(name)}" for name in exported)
    )
    if not files:
        return sql
    positions: dict[str, int] = {}
    for shape_id, definition, schema_files in con.execute(_FILES_BY_SCHEMA_SQL).fetchall():
        schema = json.loads(definition)
        positions |= {file: position for position, file in enumerate(schema_files)}
        values = (
            f", ({schema['columns'].get(column, 'null')})::{column_type}"
            for column, column_type in exported.items()
        )
        sql += _LINKED_CELLS_SQL.format(
            field=schema["field"],
            columns="".join(values),
            scan=build_parquet_scan_sql(schema_files, schema["width"]),
            shape_id=shape_id,
            key=schema["key"],
        )
    if not get_catalog_audit(con).is_query_allowed(con, sql):
        raise InputError(
            "the SQL in the table link_shapes has been edited, and can access files that are not "
            "linked. Load the exports into a new database."
        )
    con.execute(_UPDATE_FILE_POSITIONS_SQL, [list(positions), list(positions.values())])
    return sql


def build_parquet_scan_sql(files: Iterable[str], column_count: int) -> str:
    """Return SQL that reads `files` under the alias `file`, with the columns c0, c1 and so on."""
    names = ", ".join(f"c{position}" for position in range(column_count))
    return f"read_parquet({build_path_list_sql(files)}, hive_partitioning = false) as file({names})"


def build_file_stats_sql(files: Iterable[str]) -> str:
    """Return a query of the size and modification time of those `files` that exist."""
    return (
        "select filename as file, size, coalesce(epoch_us(last_modified), 0) as modified "
        f"from read_blob({build_path_list_sql(files)})"
    )


def register_remote_filesystems(con: Connection, files: Iterable[str]) -> None:
    """Register an fsspec file system with DuckDB for each URL protocol in `files`."""
    urls = {file.partition("://")[0]: file for file in files if "://" in file}
    for protocol, url in urls.items():
        if not con.filesystem_is_registered(protocol):
            from hetdb.readers.remote import resolve_filesystem

            resolve_filesystem(url)  # Raises an `InputError` if fsspec or its driver is missing.
            from hetdb.readers.url_filesystem import UrlFileSystem

            con.register_filesystem(UrlFileSystem(protocol))


def open_linked_files(con: Connection) -> None:
    """Make a newly opened screen's linked files readable, and warn of any that are stale."""
    if files := fetch_column(con, "select distinct file from linked_files"):
        register_remote_filesystems(con, files)
        if message := _describe_stale_links(con):
            log.warning(message)


def try_create_live_views(con: Connection) -> None:
    """Create the live views, ignoring errors if a linked file is stale, since they cannot bind."""
    try:
        create_live_views(con)
    except duckdb.Error:
        if not _describe_stale_links(con):
            raise


def require_current_links(con: Connection) -> bool:
    """Raise `InputError` if a linked file is stale. Return whether `cells` must be rebuilt."""
    if message := _describe_stale_links(con):
        raise InputError(message)
    return bool(fetch_scalar(con, "select count(*) from linked_wells where file_position is null"))


def _describe_stale_links(con: Connection) -> str | None:
    rows = con.execute("select plate, file, problem from stale_links order by all").fetchall()
    if not rows:
        return None
    files = dict.fromkeys(f"{file} ({problem})" for _, file, problem in rows)
    plates = dict.fromkeys(plate for plate, *_ in rows)
    return (
        f"{format_count(len(files), 'linked file')} changed or vanished: "
        f"{format_list(files, 3)}. So {format_list(plates)} cannot be checked. Load a changed file "
        "again, restore a missing one, or remove the plate with `hetdb remove`."
    )


def build_path_list_sql(files: Iterable[str]) -> str:
    """Return SQL for the list of glob-escaped `files`. One string binds faster than a long list."""
    joined_paths = quote_literal(PATH_SEPARATOR.join(map(escape_glob, files)))
    return f"string_split({joined_paths}, chr({ord(PATH_SEPARATOR)}))"
