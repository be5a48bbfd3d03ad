"""What all commands share: the database argument, and passing flags to `Screen`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from hetdb.screen import Screen

type Decorator = Callable[[Callable[..., Any]], Any]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)

include_failed_option = click.option(
    "--include-failed/--no-include-failed",
    default=None,
    help="Analyse the plates that failed QC too. Kept as a setting.",
)

# The keywords of `Screen()`. Never settings: a file must not choose what code runs, or where.
_CONNECTION_OPTIONS = (
    click.Option(
        ["--wait"],
        type=click.FloatRange(min=0),
        envvar="HETDB_WAIT",
        metavar="SECONDS",
        help="How long to wait for another process to unlock DB.  [default: 30]",
    ),
    click.Option(
        ["--plugins"],
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        multiple=True,
        envvar="HETDB_PLUGINS",
        metavar="DIRECTORY",
        help="Your own measures, views and suites. It is not kept as a setting.",
    ),
    click.Option(
        ["--scheduler"],
        envvar="HETDB_SCHEDULER",
        metavar="ADDRESS",
        help="Send per-plate work to a Dask cluster, as tcp://host:8786.",
    ),
)


def create_screen_class() -> type[Screen]:
    """Return a subclass of `Screen` that returns Arrow tables, to avoid importing pandas."""
    from hetdb.screen import Screen

    class ArrowScreen(Screen):
        table_format = "arrow"

    return ArrowScreen


def define_screen_command(name: str | None = None) -> Decorator:
    """Return a decorator that makes a command with a DB argument from a function of a `Screen`.

    Flags that the user did not give are not passed, so stored settings and defaults apply.
    """

    def build_command(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def run_command(db: Path, **options: Any) -> Any:
            connection_options = {
                str(option.name): options.pop(str(option.name)) for option in _CONNECTION_OPTIONS
            }
            screen = create_screen_class()(db, **drop_unset_options(connection_options))
            return function(screen, **drop_unset_options(options))

        command = click.command(name)(run_command)
        command.params = [
            click.Argument(["db"], type=click.Path(path_type=Path)),
            *command.params,
            *_CONNECTION_OPTIONS,
        ]
        return command

    return build_command


def drop_unset_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` without those that the user did not give and whose default is empty."""
    get_source = click.get_current_context().get_parameter_source
    return {
        name: value
        for name, value in options.items()
        if get_source(name) != click.core.ParameterSource.DEFAULT
        or not (value is None or value is False or value == ())
    }


def combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that adds several options, in this order."""
    return lambda function: functools.reduce(
        lambda decorated, add_option: add_option(decorated), reversed(options), function
    )
