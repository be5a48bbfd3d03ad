"""Writes a published file to a temporary path, then atomically replaces the target with it."""

import glob
from collections.abc import Collection
from pathlib import Path

import duckdb

from hetdb.errors import InputError
from hetdb.progress import log
from hetdb.publishing import contents
from hetdb.publishing.contents import Relation
from hetdb.publishing.unused_relations import UnusedRelations, find_unused_relations
from hetdb.publishing.versions import ParquetVersions
from hetdb.store.connection import STORAGE_VERSION
from hetdb.store.file_access import get_catalog_audit
from hetdb.store.output_files import check_output_path, replace_atomically
from hetdb.store.publication_marker import read_publication_source, write_publication_marker
from hetdb.store.statements import (
    Connection,
    fetch_scalar,
    open_transaction,
    quote_identifier,
    quote_literal,
)

_OUTPUT_CATALOG = "hetdb_published"
# hetdb recognizes its databases by these tables, so they are never views.
_IDENTITY_TABLES = ("schema_version", "stage_runs")


def check_publish_target(
    output_path: Path, source: Path, *, parquet: bool, allow_other_source: bool
) -> None:
    """Raise InputError unless `output_path` is a new DuckDB file or an earlier publication.

    Without `allow_other_source`, that publication must be of `source`: a copy of a screen inherits
    the publishing settings, and would otherwise overwrite the original's publication.
    """
    check_output_path(output_path, source)
    if output_path.suffix.lower() in (".parquet", ".csv", ".tsv", ".json", ".xlsx", ".html"):
        raise InputError(
            f"{output_path} will be a DuckDB file. Name it so, as {output_path.stem}.duckdb."
        )
    if output_path.stem.casefold() in ("internal", "packed"):
        raise InputError(
            f'DuckDB would confuse {output_path} with its schema "{output_path.stem}". '
            "Choose another name."
        )
    if parquet and "=" in str(output_path.resolve()):
        raise InputError(
            f'DuckDB would take the "=" in {output_path} for a column. Choose another path.'
        )
    if not output_path.exists():
        if (log_path := Path(f"{output_path}.wal")).exists():
            raise InputError(
                f"DuckDB would take {log_path} for the log of {output_path}. Name another file."
            )
        return
    if (recorded_source := read_publication_source(output_path)) is None:
        raise InputError(f"{output_path} exists, and hetdb did not publish it. Name a new file.")
    if not allow_other_source and recorded_source.exists() and not recorded_source.samefile(source):
        raise InputError(
            f"{output_path} is published from {recorded_source}. Take it over with "
            f"`hetdb publish {source} {output_path}`, or leave it alone by adding --stop."
        )


def publish_database(
    con: Connection,
    source: Path,
    output_path: Path,
    *,
    parquet: bool,
    cells: bool,
    disabled_tables: Collection[str] | None = None,
) -> None:
    """Copy the stored results of `source` to `output_path`, without refreshing them.

    `con` must have `source` open for writing. With `parquet`, the rows go to Parquet files that
    views in `output_path` read. With `cells`, the per-cell tables are included. With
    `disabled_tables`, those of the disabled stages, no relation of an analysis that is off is.
    """
    output_path = output_path.resolve()
    versions = ParquetVersions(output_path)
    for stale_path in output_path.parent.glob(f".{glob.escape(output_path.name)}.*.partial*"):
        if stale_path.is_file():
            stale_path.unlink()
    source_relations = contents.list_relations(con)
    denied_names = {(entry.schema, entry.name) for entry in get_catalog_audit(con).denied_entries}
    unused = UnusedRelations(set(), set())
    if disabled_tables is not None:
        unused = find_unused_relations(con, source_relations, disabled_tables)
    copied_relations = [
        relation
        for relation in source_relations
        if (contents.is_copied(relation, cells) or _is_own(relation, unused.materialized))
        and not _is_own(relation, unused.omitted)
        and (relation.schema, relation.name) not in denied_names
    ]
    dropped_relations = [
        relation
        for relation in source_relations
        if relation.kind == "table"
        or contents.is_copied(relation, include_cells=True)
        or _is_own(relation, unused.omitted | unused.materialized)
    ]
    copied_relations.append(contents.build_publication_relation(cells))
    with replace_atomically(output_path) as temporary_path:
        try:
            if parquet:
                _write_parquet_version(con, copied_relations, versions)
            _write_database_file(
                con,
                temporary_path,
                source,
                dropped_relations,
                copied_relations,
                versions if parquet else None,
            )
            with duckdb.connect(temporary_path) as output_con:
                contents.drop_broken_definitions(output_con, source_relations)
                output_con.execute("checkpoint")
        finally:
            versions.remove_staging_directory()
            Path(f"{temporary_path}.wal").unlink(missing_ok=True)
        versions.wait_until_active()
        # A write-ahead log that a client left for the old file must not be replayed on the new one.
        Path(f"{output_path}.wal").unlink(missing_ok=True)
    if parquet:
        versions.prune_versions()
    else:
        versions.remove_all_versions()


def _is_own(relation: Relation, names: Collection[str]) -> bool:
    """Return whether `relation` is one of hetdb's `names`, and not a user's in another schema."""
    return relation.name in names and relation.schema in ("main", "internal", "packed")


def _write_parquet_version(
    con: Connection, copied_relations: list[Relation], versions: ParquetVersions
) -> None:
    staging_directory = versions.create_staging_directory()
    for relation in copied_relations:
        if relation.name not in _IDENTITY_TABLES:
            path = staging_directory / relation.parquet_file_name
            query = contents.build_rows_query(con, relation)
            con.execute(f"copy ({query}) to {quote_literal(str(path))}")
    versions.commit_version()


def _write_database_file(
    con: Connection,
    path: Path,
    source: Path,
    dropped_relations: list[Relation],
    copied_relations: list[Relation],
    versions: ParquetVersions | None,
) -> None:
    """Copy the views and macros to `path`, with tables, or views of `versions` if it is given."""
    source_catalog = quote_identifier(fetch_scalar(con, "select current_database()"))
    options = f"type duckdb, storage_version {quote_literal(STORAGE_VERSION)}"
    con.execute(f"attach {quote_literal(str(path))} as {_OUTPUT_CATALOG} ({options})")
    try:
        con.execute(f"copy from database {source_catalog} to {_OUTPUT_CATALOG} (schema)")
        statements = [
            f"drop {relation.kind} {_OUTPUT_CATALOG}.{relation.sql_name}"
            for relation in reversed(dropped_relations)
        ]
        for entry in get_catalog_audit(con).denied_entries:
            log.warning(f'the {entry.kind} "{entry.name}" is not published: it can access files')
            statements.append(f"drop {entry.kind} if exists {_OUTPUT_CATALOG}.{entry.sql_name}")
        for relation in copied_relations:
            if versions and relation.name not in _IDENTITY_TABLES:
                kind = "view"
                query = versions.build_view_sql(relation.parquet_file_name, relation.columns)
            else:
                kind, query = "table", contents.build_rows_query(con, relation)
            statements += _build_create_statements(relation, kind, query)
        with open_transaction(con):
            for statement in statements:
                con.execute(statement)
            write_publication_marker(con, _OUTPUT_CATALOG, source.resolve(), path.parent)
    finally:
        con.execute(f"detach database if exists {_OUTPUT_CATALOG}")


def _build_create_statements(relation: Relation, kind: str, query: str) -> list[str]:
    name = f"{_OUTPUT_CATALOG}.{relation.sql_name}"
    comments = {f"{kind} {name}": relation.comment} | {
        f"column {name}.{quote_identifier(column)}": text
        for column, text in relation.columns.items()
    }
    return [
        f"create {kind} {name} as {query}",
        *(
            f"comment on {comment_target} is {quote_literal(text)}"
            for comment_target, text in comments.items()
            if text
        ),
    ]
