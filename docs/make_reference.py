"""Writes docs/reference.md from the comments of a new, empty screen."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import hetdb
from hetdb.jobs.queries import list_sql_functions
from hetdb.publishing.contents import build_publication_relation
from hetdb.publishing.writer import publish_database
from hetdb.store.statements import Connection
from hetdb.udfs.registry import list_udfs

PAGE_PATH = Path(__file__).with_name("reference.md")

_INTRODUCTION = """\
# Reference of tables and functions

This page lists every function, table and view in a screen's database, with their columns. The
[glossary](glossary.md) defines the terms, and [Recipes](recipes.md) has queries to copy.

A [published file](bi.md) has everything here except the Python functions. It has the tables and
views marked "needs the cells" only if it was published with `--cells`, and those of an analysis
only if that is on. The bookkeeping in the schema `internal` is not listed.

`python docs/make_reference.py` writes this page from the comments in the database, which BI tools
show too.
"""
_COLUMNS_QUERY = """
    select column_name, lower(data_type), comment from duckdb_columns()
    where database_name = ? and schema_name = 'main' and table_name = ? order by column_index
"""
_RELATIONS_QUERY = """
    select table_name, 'table', comment from duckdb_tables()
    where database_name = current_database() and schema_name = 'main'
    union all
    select view_name, 'view', comment from duckdb_views()
    where database_name = current_database() and schema_name = 'main' and not internal
    order by 1
"""


def render_reference_page() -> str:
    """Return the Markdown of docs/reference.md, generated from a temporary, empty screen."""
    with (
        tempfile.TemporaryDirectory() as directory,
        hetdb.connect(Path(directory) / "screen.duckdb") as con,
    ):
        return "\n".join(
            [
                _INTRODUCTION,
                _render_main_relations(),
                *_render_relations(con, Path(directory)),
                *_render_functions(con),
            ]
        )


def _render_main_relations() -> str:
    """Return the manual's table of the main relations, with each name linked to its columns."""
    page = PAGE_PATH.with_name("sql.md").read_text(encoding="utf-8")
    [table] = re.findall(r"^## The main tables\n\n((?:\|.*\n)+)", page, re.MULTILINE)
    linked_table = re.sub(r"^\| `(\w+)`", r"| [`\1`](#\1)", table, flags=re.MULTILINE)
    return f"## The ten to start with\n\nThe first two need no join.\n\n{linked_table}"


def _render_functions(con: Connection) -> Iterator[str]:
    udf_signatures = {udf.signature for udf in list_udfs()}
    function_rows = [
        (f"`{signature}`", description, signature in udf_signatures)
        for signature, description in list_sql_functions(con)
    ]
    yield "## Functions\n\n### Stored in the file\n"
    yield _format_table(("function", "gives"), (row[:2] for row in function_rows if not row[2]))
    yield "### Written in Python\n\nThey exist in `hetdb sql` and `hetdb.connect`.\n"
    yield _format_table(("function", "gives"), (row[:2] for row in function_rows if row[2]))


def _render_relations(con: Connection, directory: Path) -> Iterator[str]:
    publish_database(
        con, directory / "screen.duckdb", directory / "out.duckdb", parquet=False, cells=False
    )
    con.execute(f"attach '{directory / 'out.duckdb'}' as out (read_only)")
    publication_relation = build_publication_relation(include_cells=False)
    relations = con.execute(_RELATIONS_QUERY).fetchall()
    relations = sorted(
        [
            *relations,
            (publication_relation.name, publication_relation.kind, publication_relation.comment),
        ]
    )
    yield "## Tables and views\n"
    yield _format_table(
        ("relation", "one row is"),
        ((f"[`{name}`](#{name})", _summarize_comment(comment)) for name, _, comment in relations),
    )
    for name, kind, comment in relations:
        published_columns = con.execute(_COLUMNS_QUERY, ["out", name]).fetchall()
        columns = published_columns or con.execute(_COLUMNS_QUERY, ["screen", name]).fetchall()
        cells_note = "" if published_columns else "; needs the cells"
        yield f"### {name}\n\n{comment} (A {kind}{cells_note}.)\n"
        rows = (
            (f"`{column}`", type_name, column_comment or "")
            for column, type_name, column_comment in columns
        )
        yield _format_table(("column", "type", "holds"), rows)


def _summarize_comment(comment: str) -> str:
    """Return the first sentence of a relation's `comment`, without its "One row per" prefix."""
    return re.split(r"\. |\.$", re.sub(r"^One row( per|:) ", "", comment))[0]


def _format_table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def format_row(cells: Iterable[str]) -> str:
        escaped_cells = (
            " ".join(cell.split()).replace("|", r"\|").replace("<", "&lt;") for cell in cells
        )
        return f"| {' | '.join(escaped_cells)} |\n"

    return format_row(headings) + "|---" * len(headings) + "|\n" + "".join(map(format_row, rows))


if __name__ == "__main__":
    PAGE_PATH.write_text(render_reference_page(), encoding="utf-8")
