"""The commands of scores, treatments, hits, dose-response and shapes."""

from typing import TYPE_CHECKING, Any

import click

from hetdb.cli.common import define_screen_command, include_failed_option
from hetdb.cli.printing import print_line
from hetdb.cli.replicate_names import label_replicate_sets
from hetdb.cli.tables import print_table
from hetdb.errors import format_count

if TYPE_CHECKING:
    from hetdb.screen import Screen

_FIT_STATUS_QUERY = """
    select concat(readout, ', ', measure, ': ', count(*), ' ', status, ' (' || reason || ')')
    from dose_response group by readout, measure, status, reason
    order by readout, measure, count(*) desc, status
"""
_TARGET_HITS_QUERY = """
    from target_hits where is_hit
    order by measurement = 'cell_count', readout, q, abs(score) desc, target, context
"""
_CLASS_SIZES_QUERY = """
    select readout, shape_class, any_value(n_wells) as n_wells,
        sum(fraction * (bin_low + bin_high) / 2) as mean
    from shape_classes group by all order by all
"""
_SHAPE_MODELS_QUERY = """
    select readout, model, held_out, held_out_accuracy, majority_accuracy, overall_accuracy,
        paper_accuracy
    from shape_models order by all
"""


def _print_main_columns(
    rows: Any, columns: str, relation: str, limit_by_column: str | None = None
) -> None:
    """Print the space-separated `columns` of `rows`, and name the `relation` that has them all."""
    print_table(rows.select(columns.split()), limit_by_column=limit_by_column)
    print_line(f"{format_count(rows.num_rows, 'row')}; every column is in the relation {relation}")


@define_screen_command()
@click.option(
    "--baseline",
    type=click.Choice(["negative", "samples"]),
    help="The wells to score against.  [default: negative]",
)
@include_failed_option
def scores(screen: Screen, **options: Any) -> None:
    """Score every well and its cell count against its plate's baseline.

    \b
    hetdb scores screen.duckdb --baseline samples
    """
    columns = "readout plate well role pct_of_control z_score b_score signed_ks pct_responding"
    _print_main_columns(screen.scores(**options), columns, "well_scores")


@define_screen_command()
@include_failed_option
def treatments(screen: Screen, **options: Any) -> None:
    """Pool the cells of replicate wells, for each treatment and dose.

    \b
    hetdb treatments screen.duckdb
    """
    columns = "readout replicate_group n_wells n_cells mean pct_active qe nnrm pct_outliers"
    _print_main_columns(
        label_replicate_sets(screen, screen.treatments(**options)), columns, "treatments"
    )


@define_screen_command()
@click.option(
    "--baseline",
    type=click.Choice(["auto", "negative", "samples"]),
    help="auto takes the negative controls unless the library differs from them.  [default: auto]",
)
@click.option("--fdr", type=float, metavar="X", help="The false discovery rate.  [default: 0.05]")
@click.option(
    "--direction",
    type=click.Choice(["both", "up", "down"]),
    help="The direction in which a hit must change the mean.  [default: both]",
)
@click.option(
    "--min-effect",
    type=float,
    metavar="PERCENT",
    help="The smallest change of the mean, in percent of the baseline's.  [default: 0]",
)
@click.option(
    "--target-column",
    metavar="COLUMN",
    help="The map's column of genes or other targets, or none.  [default: by its header]",
)
@click.option(
    "--reagent-column",
    metavar="COLUMN",
    help="The map's column of siRNAs, guides or other reagents.  [default: by its header]",
)
@click.option("--all", is_flag=True, help="List treatments that are not hits too, after the hits.")
@include_failed_option
def hits(screen: Screen, **options: Any) -> None:
    """Call hits by a shift of the mean, and by a change of shape that the mean misses.

    \b
    hetdb hits screen.duckdb --fdr 0.1
    hetdb hits screen.duckdb --direction down --min-effect 30 --target-column gene
    """
    rows = label_replicate_sets(screen, screen.hits(**options))
    numeric_columns = "n_wells replicates_agree pct_shift mean_z mean_q shape_z shape_q"
    if any(rows["has_cell_loss"].to_pylist()):
        numeric_columns += " has_cell_loss"
    relation = "hit_tests" if options.get("all") else "hits"
    _print_main_columns(
        rows,
        f"readout {_choose_key_columns(rows)} hit change {numeric_columns}",
        relation,
        limit_by_column="hit",
    )
    if (targets := screen.sql(_TARGET_HITS_QUERY)).num_rows:
        print_line()
        print_line("Targets that are hits:")
        key_columns = "target context" if any(targets["context"].to_pylist()) else "target"
        numeric_columns = "score q n_reagents n_active_reagents has_cell_loss"
        _print_main_columns(
            targets, f"readout {key_columns} direction {numeric_columns}", "target_hits"
        )
    candidates = screen.sql("from hit_candidates order by readout = 'cell_count', readout, place")
    if candidates.num_rows and not options.get("all"):
        candidates = label_replicate_sets(screen, candidates)
        print_line()
        print_line("Not hits, but the largest shifts where few hits are borne out by replicates:")
        _print_main_columns(
            candidates,
            f"readout {_choose_key_columns(candidates)} n_wells replicates_agree mean_z mean_q",
            "hit_candidates",
        )


def _choose_key_columns(rows: Any) -> str:
    """Return the space-separated columns that identify the replicate sets in `rows`."""
    is_named_by_wells = rows["treatment"].null_count == rows.num_rows
    has_few_wells = max(rows["n_wells"].to_pylist(), default=0) < 3
    return "replicate_group" + (" wells" if has_few_wells and not is_named_by_wells else "")


@define_screen_command("dose-response")
@include_failed_option
def dose_response(screen: Screen, **options: Any) -> None:
    """Fit each compound's curve, on the mean and on %Active.

    \b
    hetdb dose-response screen.duckdb
    """
    rows = screen.dose_response(**options)
    if not rows.num_rows:
        print_line("No sample has a dose, so there are no curves. See --dose-column.")
        return
    key_columns = "treatment context" if any(rows["context"].to_pylist()) else "treatment"
    numeric_columns = "ec50 ec50_low ec50_high dose_unit hill direction max_effect auc v_factor"
    _print_main_columns(
        rows, f"readout {key_columns} measure status {numeric_columns}", "dose_response"
    )
    for line in screen.sql(_FIT_STATUS_QUERY)[0].to_pylist():
        print_line(line)


@define_screen_command()
@click.option("--classes", type=int, metavar="N", help="How many shape classes.  [default: 8]")
@include_failed_option
def shapes(screen: Screen, **options: Any) -> None:
    """Cluster the wells by shape, and predict the classes from the three indices.

    \b
    hetdb shapes screen.duckdb --classes 6
    """
    rows = screen.shapes(**options)
    print_table(screen.sql(_CLASS_SIZES_QUERY))
    if (models := screen.sql(_SHAPE_MODELS_QUERY)).num_rows:
        print_table(models)
        print_line("The paper's accuracy counts its training wells, as overall_accuracy does.")
    else:
        print_line("There are too few wells with indices to train the classifiers.")
    for tree in screen.sql("from shape_models where model = 'tree' order by readout").to_pylist():
        for line in [f"{tree['readout']}, by the tree:", *tree["case_sql"].splitlines()]:
            print_line(line)
    print_line(f"{format_count(rows.num_rows, 'row')} in the relation well_shapes")


@define_screen_command()
@include_failed_option
def findings(screen: Screen, **options: Any) -> None:
    """Run scores, treatments, hits, dose-response and shapes, and keep them current.

    \b
    hetdb findings screen.duckdb
    """
    print_table(screen.findings(**options))
    print_line("`hetdb report` shows them all, and `hetdb hits` lists the hits.")


COMMANDS = [findings, scores, treatments, hits, dose_response, shapes]
