"""The commands that load and remove cells, and change settings."""

import json
from typing import TYPE_CHECKING, Any

import click

from hetdb import keywords
from hetdb.cli.common import define_screen_command
from hetdb.cli.flags import add_flags, analysis_flags

if TYPE_CHECKING:
    from hetdb.screen import Screen


@define_screen_command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@add_flags(keywords.LoadingKeywords, keywords.SourceKeywords)
@analysis_flags
def load(screen: Screen, paths: tuple[str, ...] = (), **options: Any) -> None:
    """Load exports, as files or directories, and plate maps.

    \b
    hetdb load screen.duckdb exports/ --layout platemap.csv
    """
    if not paths and "layout" not in options:
        raise click.UsageError(
            "Give the files or directories to load, or a plate map with --layout."
        )
    screen.load(*paths, **options)


@define_screen_command()
@click.argument("plates", nargs=-1, required=True, metavar="PLATE...")
def remove(screen: Screen, plates: tuple[str, ...]) -> None:
    """Delete plates, with their cells and results, or dismiss the load error of a file.

    A removed plate stays out until its file changes, or is named in a load.

    \b
    hetdb remove screen.duckdb P0007
    """
    screen.remove(*plates)


@define_screen_command()
@click.option("--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Change any setting.")
@click.option("--unset", multiple=True, metavar="KEY", help="Restore a setting's default.")
@analysis_flags
def config(
    screen: Screen, pairs: tuple[str, ...] = (), unset: tuple[str, ...] = (), **options: Any
) -> None:
    """Print the settings as TOML that --config accepts, after changing any that are given.

    \b
    hetdb config screen.duckdb --set qe_range=[0,45000] --unset reference
    """
    options |= dict(map(_parse_setting, pairs)) | dict.fromkeys(unset)
    click.echo(screen.config(**options), nl=False)


def _parse_setting(assignment: str) -> tuple[str, Any]:
    key, separator, value = map(str.strip, assignment.partition("="))
    if not separator:
        raise click.BadParameter(f'"{assignment}" is not KEY=VALUE.', param_hint="--set")
    try:
        return key, json.loads(value) if value[:1] in ("[", "{") else value
    except ValueError as error:
        raise click.BadParameter(f"{value} is not JSON: {error}", param_hint="--set") from None


COMMANDS = [load, remove, config]
