"""The commands that measure, score, filter, stratify and classify single cells."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hetdb.cli.common import (
    EXISTING_FILE,
    combine_options,
    define_screen_command,
    include_failed_option,
)
from hetdb.cli.flags import analysis_flags
from hetdb.cli.printing import print_line
from hetdb.cli.tables import print_table
from hetdb.errors import format_count

if TYPE_CHECKING:
    from hetdb.screen import Screen

_METRIC_RANKING_QUERY = """
    with medians as (
        select readout, metric, stratum, median(z_prime) as z_prime from stratum_qc group by all
    )
    select readout, metric, any_value(qdd) as qdd, any_value(rank_sum_p) as rank_sum_p,
        string_agg(printf('%d: %5.2f', stratum, z_prime), '  ' order by stratum)
            as z_prime_by_stratum,
        any_value(reason) as reason
    from medians left join metric_ranking using (readout, metric)
    group by readout, metric order by readout, any_value(rank), metric
"""


def _parse_assignments(
    _: click.Context, option: click.Parameter, assignments: tuple[str, ...]
) -> Any:
    """Return NAME=VALUE arguments as a dictionary, or None if there are none."""
    pairs = [assignment.partition("=") for assignment in assignments]
    for name, separator, _value in pairs:
        if not (separator and name.strip().isidentifier()):
            raise click.BadParameter(f"Write it as {option.metavar}.")
    return {name.strip().lower(): value.strip() for name, _, value in pairs} or None


def _parse_gates(
    _: click.Context, option: click.Parameter, gates: tuple[tuple[str, str, str, str], ...]
) -> Any:
    """Return each gate's settings by name, or None if there are no gates."""
    settings = {}
    for name, x, y, text in gates:
        points = re.sub(r"\s*,\s*", ",", text).split()
        try:
            pairs = (point.split(",") for point in points)
            vertices = [(float(first), float(second)) for first, second in pairs]
        except ValueError:
            raise click.BadParameter('Write the vertices as "0,0 900,0 900,500".') from None
        settings[name.lower()] = {"x": x, "y": y, "vertices": vertices}
    return settings or None


_strata_options = combine_options(
    click.option(
        "--metric",
        "metrics",
        multiple=True,
        metavar="NAME",
        help="A metric to split cells by. Repeatable.  [default: every biology metric]",
    ),
    click.option("--n-strata", type=int, metavar="N", help="3 for terciles.  [default: 4]"),
)


@define_screen_command()
@click.argument("images", type=EXISTING_FILE)
@analysis_flags
def measure(screen: Screen, images: Path, **options: Any) -> None:
    """Measure cells in TIFF images and masks, and load them.

    IMAGES lists plate, well, field, cell_mask, optionally nucleus_mask, and image_CHANNEL for each
    channel. Its paths are relative to it.

    \b
    hetdb measure screen.duckdb images.csv --layout platemap.csv
    """
    print_table(screen.measure(images, **options))


@define_screen_command()
@click.option(
    "--map",
    "measures",
    multiple=True,
    callback=_parse_assignments,
    metavar="NAME=COLUMN",
    help="Take a measure from a column or expression; NAME= deletes it. Repeatable.",
)
@click.option("--stain", metavar="CHANNEL", help="The channel that shows how well cells stained.")
@click.option("--fit", type=EXISTING_FILE, help="Scored cells to fit a fuzzy metric to.")
@analysis_flags
def metrics(screen: Screen, **options: Any) -> None:
    """Score every cell, and list the metrics that the columns give and those they do not.

    \b
    hetdb metrics screen.duckdb --map "focus_mean=Nucleus Sharpness"
    """
    print_table(screen.metrics(**options))


@define_screen_command("filter")
@click.option("--apply/--no-apply", default=None, help="Switch the filters on or off.")
@click.option(
    "--drop",
    multiple=True,
    callback=_parse_assignments,
    metavar="NAME=CONDITION",
    help="Flag the cells for which a SQL condition is true; NAME= deletes it. Repeatable.",
)
@click.option(
    "--gate",
    "gates",
    nargs=4,
    multiple=True,
    callback=_parse_gates,
    metavar="NAME X Y VERTICES",
    help='Flag the cells outside a polygon, as "0,0 9,0 9,5"; --drop NAME= deletes it. Repeatable.',
)
@click.option(
    "--imaging",
    multiple=True,
    type=click.Choice(["focus", "signal_to_background", "staining", "none"]),
    help="An imaging filter to use. Repeatable.  [default: all that the columns give]",
)
@click.option("--percentile", type=float, help="The imaging filters' cut-off.  [default: 5]")
@analysis_flags
def filter_cells(screen: Screen, **options: Any) -> None:
    """Show what filtering out badly imaged cells does to the assay, and switch it on.

    \b
    hetdb filter screen.duckdb --drop "debris=area < 50" --apply
    hetdb filter screen.duckdb --gate cells FSC-A SSC-A "0,0 9000,0 9000,5000" --apply
    """
    if len(screen.filter(**options)):
        print_table(screen.sql("from filter_summary"))
        _print_notes(screen, "filters")
    (state,) = screen.sql("select setting('filters.apply')::boolean as is_on").to_pylist()
    print_line(
        "The filters are on."
        if state["is_on"]
        else "The filters are off; --apply switches them on."
    )


@define_screen_command()
@_strata_options
@click.option("--adopt", metavar="METRIC:N", help="Add a stratum as a readout, as spreading:3.")
@click.option("--of", metavar="READOUT", help="The readout to adopt it for.  [default: all]")
@click.option("--hits", metavar="METRIC", help="Compare the hit lists of a metric's strata.")
@include_failed_option
@analysis_flags
def strata(screen: Screen, hits: str | None = None, **options: Any) -> None:
    """Rank the metrics by QDD, and find the stratum of cells that separates the controls best.

    \b
    hetdb strata screen.duckdb --adopt spreading:4
    """
    screen.strata(**options)
    if hits:
        print_table(rows := screen.stratum_hits(hits))
        hit_count = format_count(len(rows), "hit")
        print_line(f"{hit_count} in the strata of {hits}; all scores are in stratum_hits")
    else:
        print_table(screen.sql(_METRIC_RANKING_QUERY))
        _print_notes(screen, "strata")


@define_screen_command()
@click.option(
    "--label",
    metavar="COLUMN",
    help="A column or condition that is 1 for positive cells.  [default: the controls]",
)
@click.option(
    "--feature",
    "features",
    multiple=True,
    metavar="COLUMN",
    help="An input of the models. Repeatable.  [default: the measurements that are not metrics]",
)
@_strata_options
@click.option(
    "--estimator",
    type=click.Choice(["logistic", "svm", "neural_network"]),
    help="The kind of model.  [default: logistic]",
)
@click.option(
    "--min-votes",
    type=int,
    metavar="N",
    help="The votes that a positive call needs.  [default: a majority]",
)
@click.option(
    "--train-on",
    multiple=True,
    metavar="PLATE",
    help="A training plate. Repeatable.  [default: the reference]",
)
@click.option("--off", is_flag=True, help="Remove the classifier, its calls and their readout.")
@analysis_flags
def classify(screen: Screen, **options: Any) -> None:
    """Train the voting classifier, and add each cell's call as the readout "call".

    \b
    hetdb classify screen.duckdb --min-votes 6
    """
    if len(scores := screen.classify(**options)):
        print_table(scores)
        _print_notes(screen, "classifier")


def _print_notes(screen: Screen, topic: str) -> None:
    query = "select concat_ws(': ', readout, note) from cell_metric_notes where topic = ?"
    for note in screen.sql(f"{query} and not is_warning order by 1", topic).column(0).to_pylist():
        print_line(note)


COMMANDS = [measure, metrics, filter_cells, strata, classify]
