"""The command that fits subpopulations."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from hetdb.cli.common import (
    define_screen_command,
    include_failed_option,
)
from hetdb.cli.flags import analysis_flags
from hetdb.cli.printing import print_line
from hetdb.cli.replicate_names import label_replicate_sets
from hetdb.cli.tables import print_table
from hetdb.errors import format_count

if TYPE_CHECKING:
    from hetdb.screen import Screen

rule_option = click.option(
    "--rule",
    type=click.Choice(["bic", "aic", "aic_margin"]),
    help="The criterion that selects the mixture; aic and aic_margin are "
    "the paper's.  [default: bic]",
)
_DISPLAY_COLUMNS = (
    "n_cells",
    "finding",
    "family",
    "components",
    "cutoff",
    "wh_index",
    "k",
    "k_aic",
)


@define_screen_command()
@click.option(
    "--by", type=click.Choice(["well", "treatment"]), help="What to list.  [default: well]"
)
@rule_option
@click.option(
    "--enough-cells",
    type=int,
    metavar="N",
    help="The fewest cells for which one population is a finding.  [default: 100]",
)
@include_failed_option
@analysis_flags
def subpopulations(screen: Screen, **options: Any) -> None:
    """Find the subpopulations of every well and pooled treatment.

    \b
    hetdb subpopulations screen.duckdb --by treatment
    """
    level = options.get("by", "well")
    rows = screen.subpopulations(**options)
    key_columns = ("plate", "well") if level == "well" else ("replicate_group",)
    if len(rows):
        display_rows = rows.select(["readout", *key_columns, *_DISPLAY_COLUMNS])
        print_table(display_rows if level == "well" else label_replicate_sets(screen, display_rows))
    else:
        print_line("no wells are replicates of one another; give a plate map with treatments")
    counts_by_readout: dict[str, Counter[str]] = {}
    for row in rows.select(["readout", "finding", "reason"]).to_pylist():
        outcome = row["finding"] or f"not fitted ({row['reason']})"
        counts_by_readout.setdefault(row["readout"], Counter())[outcome] += 1
    for readout, outcome_counts in counts_by_readout.items():
        outcomes = ", ".join(
            f"{count:,} {outcome}" for outcome, count in outcome_counts.most_common()
        )
        print_line(f"{readout}, {format_count(outcome_counts.total(), level)}: {outcomes}")
    print_line(
        f"see {level}_subpopulations, {level}_components, {level}_fits and cell_subpopulations"
    )


COMMANDS = [subpopulations]
