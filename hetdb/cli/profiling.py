"""The commands for wide screens: ranking features, and aggregating them to profiles."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from hetdb.cli.common import define_screen_command, include_failed_option
from hetdb.cli.flags import analysis_flags
from hetdb.cli.printing import print_line
from hetdb.cli.tables import print_table
from hetdb.errors import format_count, format_list
from hetdb.keywords import Statistic

if TYPE_CHECKING:
    from hetdb.screen import Screen

_DISPLAY_COLUMNS = [
    "rank",
    "feature",
    "assay",
    "positive_control",
    "n_plates_passing",
    "z_prime",
    "control_ks",
    "qc_ks",
    "qe",
    "nnrm",
]


@define_screen_command()
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="Rows to print.")
@analysis_flags
def profile(screen: Screen, top: int, patterns: tuple[str, ...] = (), **options: Any) -> None:
    """Rank features by how well they separate the controls, and how reproducibly.

    \b
    hetdb profile screen.duckdb "Nuclei_Intensity_*"
    """
    ranking = screen.profile(*patterns, **options)
    # Unranked features sort last. They include a well's column number, whose Z′ is meaningless.
    ranked_count = len(ranking) - ranking["rank"].null_count
    shown_count = top * len(ranking["assay"].unique())
    shown = ranking.select(_DISPLAY_COLUMNS).slice(0, min(shown_count, ranked_count or top))
    print_table(shown.sort_by("assay"), shown_count)
    unranked_by_reason = defaultdict(list)
    for row in ranking.select(["feature", "reason"]).slice(ranked_count).to_pylist():
        unranked_by_reason[row["reason"]].append(row["feature"])
    for reason, features in unranked_by_reason.items():
        print_line(f"not ranked ({reason}): {format_list(dict.fromkeys(features))}")
    feature_count = format_count(len(ranking["feature"].unique()), "feature")
    print_line(f"{feature_count} in feature_ranking. Check one with --readout.")


@define_screen_command()
@click.argument("out", type=click.Path(path_type=Path))
@click.option(
    "--features",
    multiple=True,
    metavar="PATTERN",
    help="Aggregate only the features that match, as in 'Nuclei_*'.  [default: all]",
)
@click.option(
    "--statistic",
    type=click.Choice(get_args(Statistic.__value__)),
    multiple=True,
    help="A statistic of each feature; repeat it for several.  [default: median and iqr]",
)
@include_failed_option
def aggregate(screen: Screen, out: Path, **options: Any) -> None:
    """Write one row for each well to OUT (.parquet, .csv or .h5ad), for pycytominer and copairs.

    \b
    hetdb aggregate screen.duckdb profiles.parquet --statistic median --statistic mad
    """
    screen.aggregate(out, **options)


COMMANDS = [profile, aggregate]
