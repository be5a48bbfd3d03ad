"""The plot of each reagent's score, by target."""

import numpy as np
from matplotlib.figure import Figure

from hetdb.display.colours import BLUE, GREY
from hetdb.display.formatting import truncate_label
from hetdb.display.plots.queries import fetch_plot_columns
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError, format_suggestions
from hetdb.store.statements import Connection, fetch_column

DEFAULT_TARGET_COUNT = 15
# The order of the targets in the plot and in the report's table.
TARGET_ORDER_SQL = (
    "q, n_active_reagents desc, if(direction = 'up', score, -score) desc, target, context"
)

_REAGENTS_SQL = f"""
    with plotted as (
        select *, row_number() over (order by {TARGET_ORDER_SQL}) - 1 as target_index
        from target_hits where readout = $1 and q is not null and target = coalesce($2, target)
        qualify target_index < $3
    )
    select
        target_index, concat_ws(', ', target, nullif(context, '')) as name, is_hit, is_active,
        mean_well_z, min_well_z, max_well_z,
        target_index + 0.7 * (
            (row_number() over (partition by target_index order by reagent) - 0.5)
            / count(*) over (partition by target_index) - 0.5
        ) as x
    from plotted inner join reagent_scores using (readout, target, context)
    where mean_well_z is not null order by x
"""


def draw_targets(
    con: Connection, readout: str, target: str | None = None, most: int = DEFAULT_TARGET_COUNT
) -> Figure:
    """Each reagent's score, with the range of its wells, for the most significant targets."""
    query = "select distinct target from target_hits where readout = ?"
    targets = fetch_column(con, query, readout)
    target = None if target is None else str(target)
    if targets and target not in (None, *targets):
        raise InputError(
            f'there is no target "{target}". {format_suggestions(str(target), targets)}'
        )
    reagents = fetch_plot_columns(
        con, "hits --target-column COLUMN", _REAGENTS_SQL, readout, target, int(most)
    )
    figure = create_figure(3.6)
    axes = figure.add_subplot(ylabel=f"{truncate_label(readout)} (SDs from the baseline)")
    axes.axhline(0, color=GREY, linewidth=0.6)
    for is_active, label, colour in ((True, "active reagent", BLUE), (False, "not active", GREY)):
        mask = reagents["is_active"] == is_active
        x = reagents["x"][mask]
        axes.vlines(x, reagents["min_well_z"][mask], reagents["max_well_z"][mask], colour, lw=1)
        axes.plot(x, reagents["mean_well_z"][mask], "o", color=colour, markersize=4, label=label)
    indices, first_rows = np.unique(reagents["target_index"], return_index=True)
    is_hit = reagents["is_hit"][first_rows]
    names = [truncate_label(name, 18) for name in reagents["name"][first_rows]]
    axes.set_xticks(indices, names, rotation=45, ha="right", rotation_mode="anchor")
    for tick_label, is_bold in zip(axes.get_xticklabels(), is_hit, strict=True):
        tick_label.set_fontweight("bold" if is_bold else "normal")
    for index in indices[1::2]:
        axes.axvspan(index - 0.5, index + 0.5, color=GREY, alpha=0.1, linewidth=0)
    axes.set(xlim=(-0.5, indices[-1] + 0.5), xlabel="target (hits in bold)")
    figure.legend(loc="outside upper left", ncols=2)
    return figure
