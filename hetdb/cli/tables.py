"""Prints Arrow tables and DuckDB relations as text tables."""

import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hetdb.cli.printing import print_line, replace_control_characters
from hetdb.display.formatting import format_significant
from hetdb.errors import format_count

if TYPE_CHECKING:
    from rich.table import Table

_UNLIMITED = 1_000_000
# A longer word may be broken to fit a terminal. No formatted number is this long.
_MAX_UNBROKEN_WORD_LENGTH = 16


def print_table(rows: Any, max_rows: int = 40, limit_by_column: str | None = None) -> None:
    """Print the first `max_rows` rows of each readout in an Arrow table, under the readout's name.

    On a narrow terminal, text wraps and no column is dropped. A column that is null in all printed
    rows is omitted. With `limit_by_column`, `max_rows` applies to each value of that column, so
    that a frequent value cannot displace a rare one.
    """

    def get_column_values(name: str | None) -> list[Any]:
        return rows[name].to_pylist() if name in rows.column_names else [None] * len(rows)

    readouts = get_column_values("readout")
    counts: Counter[object] = Counter()
    rows_by_readout = defaultdict(list)
    for row_index, key in enumerate(zip(readouts, get_column_values(limit_by_column), strict=True)):
        counts[key] += 1
        if counts[key] <= max_rows:  # Converting is slow, so convert only the printed rows.
            (row,) = rows.slice(row_index, 1).to_pylist()
            if "readout" in row:  # The readout's name, which is the heading, includes these.
                row = {name: row[name] for name in row if name not in ("assay", "measurement")}
            rows_by_readout[row.pop("readout", None)].append(row)
    for readout, row_count in Counter(readouts).items():
        if readout:
            print_line(readout)
        _print_rows(rows_by_readout[readout])
        if omitted_count := row_count - len(rows_by_readout[readout]):
            print_line(f"and {format_count(omitted_count, 'more row')}")
        print_line()


def print_relation(rows: Any) -> None:
    """Print a DuckDB relation: truncated to fit a terminal, or complete to a file or pipe."""
    is_terminal = sys.stdout.isatty()
    rows.show(
        max_width=_get_output_width(),
        max_rows=100 if is_terminal else _UNLIMITED,
        max_col_width=60 if is_terminal else _UNLIMITED,
    )


def _print_rows(rows: Sequence[dict[str, Any]]) -> None:
    from rich.console import Console

    console = Console(width=_UNLIMITED)
    for segments in console.render_lines(_build_table(rows, _get_output_width()), pad=False):
        print_line("".join(segment.text for segment in segments).rstrip())


def _build_table(rows: Sequence[dict[str, Any]], max_width: int) -> Table:
    """Return a table that wraps to `max_width`, but is wider if it would have to break a number."""
    from rich.cells import cell_len
    from rich.rule import Rule
    from rich.table import Table
    from rich.text import Text

    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    columns = [
        [name.replace("_", " "), *(_format_cell(row[name]) for row in rows)] for name in names
    ]
    is_narrow = sum(max(map(cell_len, texts)) + 2 for texts in columns) - 2 > max_width
    table = Table(box=None, padding=(0, 1 if is_narrow else 2, 0, 0), pad_edge=False)
    min_table_width = unwrapped_table_width = len(names) - 1
    for name, (heading, *cells) in zip(names, columns, strict=True):
        is_numeric = any(type(row[name]) in (int, float) for row in rows)
        table.add_column(Text(heading), justify="right" if is_numeric else "left", overflow="fold")
        if is_narrow:
            # Rich's default shrinks all columns alike, so give it each one's minimum width.
            longest_word = max(map(cell_len, " ".join([heading, *cells]).split()), default=1)
            min_width = min(longest_word, _MAX_UNBROKEN_WORD_LENGTH)
            unwrapped_width = max(longest_word, *map(cell_len, cells))
            table.columns[-1].width = min_width
            table.columns[-1].ratio = min_width + 1 if unwrapped_width > min_width else None
            min_table_width += min_width
            unwrapped_table_width += unwrapped_width
    if is_narrow:
        table.width = max(min_table_width, min(max_width, unwrapped_table_width))
    table.add_row(*(Rule() for _ in names))
    for row_cells in zip(*(texts[1:] for texts in columns), strict=True):
        table.add_row(*map(Text, row_cells))
    return table


def _format_cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format_significant(value, 2 if abs(value) < 1e-4 else 4)
    return "" if value is None else replace_control_characters(value).replace("\t", " ")


def _get_output_width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNLIMITED
