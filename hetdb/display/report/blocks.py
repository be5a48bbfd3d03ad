"""The content of a report section, before it is rendered as HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hetdb.store.statements import Connection

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TABLE_ROWS = 50
# For the tables in which a reader searches for a treatment, such as the hits.
MAX_RESULT_ROWS = 2_000
MAX_PRINTED_ROWS = 30


@dataclass(frozen=True)
class FigureBlock:
    """A figure, with a caption that explains how to read it."""

    figure: Figure
    caption: str


@dataclass(frozen=True)
class TableBlock:
    """A table of text and numbers. `omitted_count` is the number of rows that were truncated.

    A print has only the first `max_printed_rows`, and says so.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    omitted_count: int = 0
    max_printed_rows: int | None = None


@dataclass(frozen=True)
class TabsBlock:
    """Figures keyed by tab label, shown one at a time."""

    figures: Mapping[str, FigureBlock]


# A string is a paragraph.
type Block = str | FigureBlock | TableBlock | TabsBlock


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. All text is HTML-escaped when rendered."""

    title: str
    blocks: Sequence[Block]


def query_table_block(
    con: Connection,
    query: str,
    *parameters: object,
    caption: str = "",
    max_rows: int = MAX_TABLE_ROWS,
) -> TableBlock:
    """Run `query` and return its first `max_rows` rows, with its column names as the header.

    A print has at most `MAX_PRINTED_ROWS` of them.
    """
    columns = [column[0] for column in con.execute(query, parameters).description]
    rows = con.fetchall()
    return TableBlock(
        columns, rows[:max_rows], caption, max(0, len(rows) - max_rows), MAX_PRINTED_ROWS
    )
