"""The commands for NAD(P)H and FAD lifetime images."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hetdb import keywords
from hetdb.cli.common import (
    DIRECTORY,
    EXISTING_FILE,
    create_screen_class,
    define_screen_command,
    drop_unset_options,
)
from hetdb.cli.flags import add_flags, analysis_flags
from hetdb.cli.tables import print_table

if TYPE_CHECKING:
    from hetdb.screen import Screen


@define_screen_command()
@click.argument("fields", type=EXISTING_FILE)
@add_flags(keywords.DecayKeywords)
@analysis_flags
def metabolic(screen: Screen, fields: Path, **options: Any) -> None:
    """Load cells from NAD(P)H and FAD lifetime images and their masks.

    FIELDS has the columns plate, well, field, cell_mask, and nadh or fad or both: an .sdt file, or
    any matrix of an SPCImage export. It may have nucleus_mask, nadh_response and fad_response.

    \b
    hetdb metabolic omi.duckdb fields.csv --nadh-response urea.asc
    """
    print_table(screen.metabolic(fields, **options))


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option("--nadh", metavar="FILE", help="An .sdt file, or a matrix of an SPCImage export.")
@click.option("--fad", metavar="FILE", help="The FAD recording, in the same forms.")
@click.option("--cell-mask", type=EXISTING_FILE, help="Use only the pixels in these cells.")
@add_flags(keywords.DecayKeywords)
def lifetimes(directory: Path, **options: Any) -> None:
    """Write one field's lifetime images to DIRECTORY, as TIFFs and a picture.

    \b
    hetdb lifetimes images/ --nadh cells.sdt --nadh-response urea.asc
    """
    create_screen_class().lifetimes(directory, **drop_unset_options(options))


COMMANDS = [metabolic, lifetimes]
