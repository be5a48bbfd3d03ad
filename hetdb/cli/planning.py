"""The command that estimates the sample size for finding subpopulations."""

from typing import TYPE_CHECKING, Any

import click

from hetdb.cli.common import (
    DIRECTORY,
    create_screen_class,
    drop_unset_options,
)
from hetdb.cli.printing import print_line
from hetdb.cli.subpopulations import rule_option
from hetdb.cli.tables import print_table

if TYPE_CHECKING:
    pass


@click.command()
@click.option("--mean", "means", type=float, multiple=True, help="Once for each population.")
@click.option("--sd", "sds", type=float, multiple=True, help="Once for each, or once for all.")
@click.option(
    "--proportion",
    "proportions",
    type=float,
    multiple=True,
    help="A fraction for each; the last may be left out.  [default: equal]",
)
@click.option(
    "--power",
    type=float,
    default=0.8,
    show_default=True,
    help="The required probability of finding them.",
)
@rule_option
@click.option("--repeats", type=int, metavar="N", help="Wells of each size.  [default: 400]")
@click.option("--max-cells", type=int, metavar="N", help="The largest well.  [default: 10000]")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="The random seed.  [default: 0]")
@click.option("--maps", type=DIRECTORY, help="Draw the paper's maps in this directory.")
def plan(**options: Any) -> None:
    """Estimate by simulation how many cells are needed to find given subpopulations.

    \b
    hetdb plan --mean 0.85 --mean 1.31 --sd 0.11 --sd 0.13 --proportion 0.9
    """
    curve = create_screen_class().plan(**drop_unset_options(options))
    if curve.empty:
        return
    import pyarrow as pa

    print_table(pa.Table.from_pandas(curve.drop(columns="is_enough")))
    is_power_reached = curve["is_enough"].any()
    row = curve[curve["is_enough"]].iloc[0] if is_power_reached else curve.iloc[-1]
    power_summary = f"the populations were found in {row['power']:.0%} of simulated wells"
    verdict = "are enough" if is_power_reached else "are not enough"
    print_line(
        f"{row['n_cells']:,} cells {verdict} for {options['power']:.0%} power: {power_summary}"
    )
    if not is_power_reached:
        return
    if row["parted"] < options["power"]:
        print_line(f"only {row['parted']:.0%} also got a cut-off between them")
    if row["false_splits"] > 0.05:
        print_line(
            f"but at that size {row['false_splits']:.0%} of wells of one population are split too"
        )


COMMANDS = [plan]
