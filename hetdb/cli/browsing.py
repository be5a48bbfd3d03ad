"""The command that serves the Heterogeneity Browser."""

import html
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from hetdb.cli.common import define_screen_command
from hetdb.cli.printing import print_line

if TYPE_CHECKING:
    from hetdb.screen import Screen


@define_screen_command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port to listen on.  [default: 8642, or a free one]",
)
@click.option("--host", metavar="ADDRESS", help="The address to listen on.  [default: 127.0.0.1]")
@click.option(
    "--allow-host",
    "allow_hosts",
    multiple=True,
    metavar="NAME",
    help="A further name by which colleagues reach this machine. Repeatable.",
)
@click.option("--no-open", is_flag=True, help="Do not open the page in a web browser.")
def browse(screen: Screen, no_open: bool = False, **options: Any) -> None:
    """Explore the wells' distributions in linked views, in a web browser.

    It only reads DB, which may be a published file, and follows it when a run changes it.

    \b
    hetdb browse screen.duckdb
    """
    with screen.browse(**options) as browser, ExitStack() as stack, suppress(KeyboardInterrupt):
        print_line(f"The Heterogeneity Browser is at {browser.url} (Ctrl-C stops it)")
        if not no_open and _has_desktop():
            _open_web_browser(browser.url, Path(stack.enter_context(TemporaryDirectory())))
        browser.wait_until_closed()


def _open_web_browser(url: str, private_directory: Path) -> None:
    """Open `url` through a redirecting file: other users can read a process's arguments."""
    import webbrowser

    path = private_directory / "hetdb.html"
    redirect = f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">'
    path.write_text(redirect, encoding="utf-8")
    webbrowser.open(path.as_uri())


def _has_desktop() -> bool:
    """Return whether there is a display. Without one, `webbrowser` starts a text-mode browser."""
    has_display = sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ))
    return has_display and sys.stdout.isatty()


COMMANDS: list[click.Command] = [browse]
