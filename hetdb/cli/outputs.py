"""The commands that write the report, plots and published files."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hetdb.cli.common import define_screen_command
from hetdb.cli.printing import print_line

if TYPE_CHECKING:
    from hetdb.screen import Screen

_PATH = click.Path(path_type=Path)


@define_screen_command()
@click.argument("out", type=_PATH, required=False)
def report(screen: Screen, out: Path | None = None) -> None:
    """Write the HTML report, beside DB or to OUT.

    \b
    hetdb report screen.duckdb
    """
    screen.report(out)


@define_screen_command()
@click.argument("name", required=False)
@click.argument("out", type=_PATH, required=False)
@click.option("--readout", help="The readout, if the screen has several.")
@click.option("--set", "pairs", multiple=True, metavar="OPTION=VALUE", help="A plot's option.")
def plot(
    screen: Screen,
    name: str | None = None,
    out: Path | None = None,
    readout: str | None = None,
    pairs: tuple[str, ...] = (),
) -> None:
    """Save the plot NAME as SVG, PNG or PDF. With no NAME, list the plots.

    \b
    hetdb plot screen.duckdb heat_map qe.png --set measure=qe --set plates=P0007
    """
    if name is None:
        for plot_name, description in screen.plots().items():
            print_line(f"{plot_name:22}{description}")
        return
    values_by_key = defaultdict(list)
    for pair in pairs:
        key, separator, value = pair.partition("=")
        if not separator or key in ("self", "name", "path", "readout"):
            raise click.BadParameter(f"{pair} is not a plot's OPTION=VALUE.", param_hint="--set")
        values_by_key[key].append(value)
    options: dict[str, Any] = {
        key: values[0] if len(values) == 1 else values for key, values in values_by_key.items()
    }
    output_path = out or Path(f"{name}.svg")
    screen.plot(name, output_path, readout, **options)
    print_line(f"wrote {output_path}")


@define_screen_command()
@click.argument("out", type=_PATH, required=False)
@click.option("--parquet/--no-parquet", default=None, help="For tools that stay connected.")
@click.option("--cells/--no-cells", default=None, help="Include the cells.  [default: no]")
@click.option("--once", is_flag=True, help="Do not make `run` publish here too.")
@click.option("--stop", is_flag=True, help="Make `run` stop publishing to OUT, or to any file.")
def publish(screen: Screen, out: Path | None = None, **options: Any) -> None:
    """Copy the results to OUT for dashboards, now and after every run.

    OUT is replaced in one step, so a reader never sees a partial file. With no OUT, publish to
    every file that is set up.

    \b
    hetdb publish screen.duckdb dashboard.duckdb --parquet
    """
    screen.publish(out, **options)


@define_screen_command()
@click.argument("out", type=_PATH, required=False)
def dashboard(screen: Screen, out: Path | None = None) -> None:
    """Write a Superset dashboard of the published file DB, beside it or to OUT.

    \b
    hetdb dashboard published.duckdb dashboard.zip
    """
    screen.dashboard(out)


COMMANDS = [report, plot, publish, dashboard]
