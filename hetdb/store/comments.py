"""Converts the comments in the SQL files to the catalog comments that BI tools show.

A relation is described by the comment above it. A table's column is described by the comment at
the end of its line, or after or else above its `alter table ... add column`, and a view's by a
header line `-- column: text`. A column with no comment inherits that of the first stored column
with its name.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from hetdb.resources import get_resource_directory
from hetdb.store.statements import Connection, quote_identifier, quote_literal, quote_relation

_TABLE_PATTERN = re.compile(
    r"((?:^--.*\n)+)create table ([\w.]+) \(\n((?:.*\n)*?)\);", re.MULTILINE
)
_COLUMN_PATTERN = re.compile(r'^ {4}"?(\w+)"? .*?(?:  -- (.*))?$', re.MULTILINE)
_ADDED_COLUMN_PATTERN = re.compile(
    r"((?:^--.*\n)*)"
    r'^alter table ([\w.]+)\s+add column (?:if not exists )?"?(\w+)"?\s[^;]*;(?: +-- (.*))?',
    re.MULTILINE,
)
_VIEW_COLUMN_PATTERN = re.compile(r"^-- (\w+): (.*)\n", re.MULTILINE)
_HEADER_PATTERN = re.compile(r"(?:--.*\n)*")


def write_table_comments(con: Connection, migration_sql: str) -> None:
    """Comment the tables that `migration_sql` has created, and the columns that it has added."""
    for table, summary, columns in _parse_tables(migration_sql):
        column_comments = {name: text for name, text in columns.items() if text}
        write_relation_comments(con, "table", table, summary, columns, column_comments)
    for header, table, column, text in _ADDED_COLUMN_PATTERN.findall(migration_sql):
        default = _read_default_column_comments().get(column)
        if comment := text or default or _join_comment_lines(header):
            con.execute(_build_column_comment_sql(table, column, comment))


def write_relation_comments(
    con: Connection,
    kind: str,
    relation: str,
    summary: str,
    columns: Iterable[str],
    column_comments: Mapping[str, str],
) -> None:
    """Comment a relation and those `columns` that `column_comments` or the schema describes."""
    comments = {**_read_default_column_comments(), **column_comments}
    statements = [f"comment on {kind} {quote_relation(relation)} is {quote_literal(summary)}"] + [
        _build_column_comment_sql(relation, name, comments[name])
        for name in columns
        if name in comments
    ]
    con.execute(";".join(statements))


def parse_header_comment(sql: str) -> tuple[str, dict[str, str]]:
    """Return the summary and the comments by column, from the leading comment of `sql`."""
    header = _HEADER_PATTERN.findall(sql)[0]
    summary = _join_comment_lines(_VIEW_COLUMN_PATTERN.sub("", header))
    return summary, dict(_VIEW_COLUMN_PATTERN.findall(header))


def _build_column_comment_sql(relation: str, column: str, comment: str) -> str:
    target = f"{quote_relation(relation)}.{quote_identifier(column)}"
    return f"comment on column {target} is {quote_literal(comment)}"


def _parse_tables(migration_sql: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    for header, table, body in _TABLE_PATTERN.findall(migration_sql):
        yield table, _join_comment_lines(header), dict(_COLUMN_PATTERN.findall(body))


def _join_comment_lines(header: str) -> str:
    return " ".join(line.removeprefix("--").strip() for line in header.splitlines())


@cache
def _read_default_column_comments() -> dict[str, str]:
    # The first column of this name, in `stage_runs`, has a meaning that no other table shares.
    comments = {"plate": "The plate's name or barcode."}
    for path in sorted(get_resource_directory("schema").glob("*.sql")):
        sql = path.read_text(encoding="utf-8")
        columns = [pair for _, _, table in _parse_tables(sql) for pair in table.items()]
        columns += [(name, text) for *_, name, text in _ADDED_COLUMN_PATTERN.findall(sql)]
        for name, text in columns:
            if text:
                comments.setdefault(name, text)
    return comments
