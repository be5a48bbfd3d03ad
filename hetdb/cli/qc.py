"""The commands of the main job."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hetdb import keywords
from hetdb.cli.common import combine_options, create_screen_class, define_screen_command
from hetdb.cli.flags import add_flags, analysis_flags
from hetdb.cli.printing import print_line
from hetdb.cli.verdicts import report_verdicts
from hetdb.errors import format_count

if TYPE_CHECKING:
    from hetdb.screen import Screen

_validation_flags = combine_options(
    click.option("--json", "as_json", is_flag=True, help="Print the verdicts as JSON."),
    add_flags(keywords.VerdictKeywords, keywords.ValidationKeywords),
)

DEMO_QUERIES = (
    "select plate, z_prime, qc_ks, max_qc_ks from plate_qc order by qc_ks desc",
    "select role, heterogeneity, count(*) from well_metrics group by all order by all",
    "select plate, well, nnrm(list(signal)) from cells group by all order by 3 desc limit 5",
)


@define_screen_command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@analysis_flags
@add_flags(keywords.LoadingKeywords, keywords.SourceKeywords)
@_validation_flags
def run(screen: Screen, paths: tuple[str, ...] = (), as_json: bool = False, **options: Any) -> int:
    """Load exports, check every plate, and write the report.

    Flags are kept as settings, so later runs need only DB and PATH.

    \b
    hetdb run screen.duckdb exports/ --layout platemap.csv --readout "Mean Intensity"
    """
    return report_verdicts(lambda: screen.run(*paths, **options), as_json, require_verdict=True)


@define_screen_command()
@click.option("--all", is_flag=True, help="Recompute everything, stale or not.")
@analysis_flags
def refresh(screen: Screen, **options: Any) -> None:
    """Recompute the stored results that are out of date.

    \b
    hetdb refresh screen.duckdb
    """
    refreshed_stages = screen.refresh(**options).to_pylist()
    for row in refreshed_stages:
        print_line(f"{row['stage']}: {format_count(row['n_plates'], 'plate')}")
    if not refreshed_stages:
        print_line("everything is up to date")


@define_screen_command()
@analysis_flags
@_validation_flags
def validate(screen: Screen, as_json: bool = False, **options: Any) -> int:
    """Run the suites on every plate, and print the verdicts.

    \b
    hetdb validate screen.duckdb --json
    """
    return report_verdicts(lambda: screen.validate(**options), as_json, require_verdict=True)


@click.command()
@click.argument("directory", type=click.Path(path_type=Path), default="hetdb-demo")
@click.option("--plates", type=click.IntRange(1, 9999), default=16, show_default=True)
@click.option("--cells", type=click.IntRange(50), default=200, show_default=True, help="Per well.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def demo(directory: Path, **simulation_options: int) -> None:
    """Simulate a screen in DIRECTORY and run the main job on it.

    \b
    hetdb demo
    """
    screen = create_screen_class().demo(directory, **simulation_options)
    report_verdicts(screen.status)
    database = shlex.quote(str(screen.path))
    print_line()
    print_line("The data are simulated, and the faults were planted. Try:")
    for query in DEMO_QUERIES:
        print_line(f'  hetdb sql {database} "{query}"')
    print_line(f"  hetdb browse {database}")


COMMANDS = [run, refresh, validate, demo]
