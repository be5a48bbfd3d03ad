"""The command that writes the workbook."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hetdb.cli.common import define_screen_command

if TYPE_CHECKING:
    from hetdb.screen import Screen


@define_screen_command()
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--query", metavar="SQL", help="Write only the rows of this query.")
@click.option(
    "--format",
    type=click.Choice(["csv", "json", "parquet", "xlsx"]),
    help="The format of a query's rows. By default, what OUT's name says.",
)
def export(screen: Screen, out: Path, **options: Any) -> None:
    """Write one workbook of verdicts, reviews, wells, hits, targets, curves and settings.

    \b
    hetdb export screen.duckdb results.xlsx
    """
    screen.export(path=out, **options)


COMMANDS = [export]
