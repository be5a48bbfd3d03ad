"""Plots of well scores, pooled treatments and hits."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hetdb.display.colours import BLUE, GREY, ROLE_COLOURS, VERMILION
from hetdb.display.formatting import truncate_label
from hetdb.display.plots.histo_box import draw_histo_boxes
from hetdb.display.plots.queries import (
    fetch_histogram_range,
    fetch_plot_columns,
    fetch_pooled_counts,
)
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError, format_suggestions
from hetdb.store.statements import Connection, fetch_records

SCORE_NAMES = (
    *("pct_of_control", "pct_effect", "z_score", "robust_z", "b_score"),
    *("ssmd", "signed_ks", "emd", "pct_responding"),
)
MAX_POINTS = 20_000
STRONGEST_HIT_COUNT = 4  # Of each kind.

_HIT_STYLES = {
    None: ("not a hit", GREY),
    "mean": ("hit by the mean", BLUE),
    "shape": ("hit by shape alone", VERMILION),
}
_SCORES_SQL = """
    select plate, role, {score} as score, dense_rank() over (order by plate) - 1
        + 0.8 * (percent_rank() over (partition by plate order by well) - 0.5) as position
    from well_scores where readout = ? and {score} is not null
    order by hash(plate, well) limit ?
"""
_HIT_TESTS_SQL = """
    with pairs as (
        select
            replicate_set(replicate_group, plate, well) as replicate_group,
            list(mean order by plate, well) as means
        from analysis_wells where readout = $1 and is_usable group by all
    )
    select hit, mean_z, shape_z, pct_cell_count,
        coalesce(is_discordant, false) as is_discordant,
        means[1] as first_mean, means[-1] + if(len(means) > 1, 0, null) as last_mean
    from hit_tests left join pairs using (replicate_group)
    where readout = $1 and mean_z is not null
    order by hit is null, is_discordant desc, hash(replicate_group) limit $2
"""
_STRONGEST_HITS_SQL = """
    select replicate_group, coalesce(treatment, split_part(wells, ', ', 1)) as name,
        hit, baseline, mean_z, shape_z, pct_cell_count,
        concat_ws(chr(10), format('at {:.3g}', dose), replace(change, ' or ', ' or' || chr(10)))
            as details
    from hits where readout = $1 and strength_rank <= $2
    order by hit, strength_rank
"""
_PLOTTED_WELLS_SQL = """
    select plate, well, readout, unnest([
        list_position($2, replicate_set(replicate_group, plate, well)), if(role = $3, 0, null)
    ]) as position
    from analysis_wells where readout = $1 and is_usable
"""


def draw_scores(con: Connection, readout: str, score: str = "robust_z") -> Figure:
    """Every well's score, plate by plate."""
    if score not in SCORE_NAMES:
        raise InputError(f'there is no score "{score}". {format_suggestions(score, SCORE_NAMES)}')
    wells = fetch_plot_columns(con, "scores", _SCORES_SQL.format(score=score), readout, MAX_POINTS)
    figure = create_figure(3.0)
    axes = figure.add_subplot(ylabel=score)
    for role in ("sample", "empty", "control", "negative", "positive"):
        if (has_role := wells["role"] == role).any():
            x, y = wells["position"][has_role], wells["score"][has_role]
            _draw_points(axes, x, y, ROLE_COLOURS[role], role)
    plates, first_indices = np.unique(wells["plate"].astype(str), return_index=True)
    step, names = -(-len(plates) // 12), frozenset(plates.tolist())
    axes.set_xticks(
        wells["position"][first_indices].round()[::step],
        [truncate_label(plate, 12, names) for plate in plates[::step]],
    )
    axes.set_xlabel("plate")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, markerscale=2)
    return figure


def draw_treatments(con: Connection, readout: str) -> Figure:
    """The three indices of pooled replicates, against their mean."""
    query = (
        "from treatments where readout = ? order by role = 'sample', hash(replicate_group) limit ?"
    )
    pooled = fetch_plot_columns(con, "treatments", query, readout, MAX_POINTS)
    figure = create_figure(2.8)
    index_labels = {"qe": "QE", "nnrm": "nNRM", "pct_outliers": "%OL"}
    for axes, (index, label) in zip(figure.subplots(1, 3), index_labels.items(), strict=True):
        for role in ("sample", "control", "negative", "positive"):
            if (has_role := pooled["role"] == role).any():
                size = 2.5 if role == "sample" else 7
                x, y = pooled["mean"][has_role], pooled[index][has_role]
                _draw_points(axes, x, y, ROLE_COLOURS[role], role, size)
        axes.set(xlabel=f"mean {truncate_label(readout)}", ylabel=label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=4)
    return figure


def draw_hits(con: Connection, readout: str, most: int = STRONGEST_HIT_COUNT) -> Figure:
    """Each treatment's shift of the mean against its change of shape, and its replicates."""
    tests = fetch_plot_columns(con, "hits", _HIT_TESTS_SQL, readout, MAX_POINTS)
    has_pairs = np.isfinite(tests["last_mean"]).sum() >= 10
    figure = create_figure(3.6)
    panels = figure.subplots(1, 1 + has_pairs, squeeze=False)[0]
    y_column, y_label = "shape_z", "change of shape (standard errors)"
    if np.isnan(tests["shape_z"]).all() and np.isfinite(tests["pct_cell_count"]).any():
        y_column, y_label = "pct_cell_count", "cell count (% of the baseline)"
    coordinates = [
        (tests["mean_z"], np.nan_to_num(tests[y_column])),
        (tests["first_mean"], tests["last_mean"]),
    ]
    for axes, (x, y) in zip(panels, coordinates, strict=False):
        for hit, (label, colour) in _HIT_STYLES.items():
            if hit == "shape" and np.isnan(tests["shape_z"]).all():
                continue
            is_filled = (tests["hit"] == hit) & ~tests["is_discordant"]
            _draw_points(axes, x[is_filled], y[is_filled], colour, label, 3.5)
        if (is_hollow := tests["is_discordant"]).any():
            hollow_style = {"markerfacecolor": "none", "label": "replicates disagree"}
            axes.plot(x[is_hollow], y[is_hollow], "o", color=GREY, **hollow_style)
    panels[0].set(xlabel="shift of the mean (standard errors)", ylabel=y_label)
    strongest = fetch_records(con, _STRONGEST_HITS_SQL, readout, int(most))
    _label_points(
        panels[0], [(hit["mean_z"], hit[y_column] or 0, hit["name"]) for hit in strongest]
    )
    if has_pairs:
        panels[1].set(xlabel="mean of the first replicate", ylabel="mean of the last replicate")
        median = np.nanmedian(tests["first_mean"])
        panels[1].axline((median, median), slope=1, color=GREY, linewidth=0.6, zorder=0)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=5)
    return figure


def draw_hit_distributions(
    con: Connection, readout: str, most: int = STRONGEST_HIT_COUNT
) -> Figure:
    """The pooled cells of the strongest hits of each kind, beside the baseline's."""
    top_hits = fetch_plot_columns(con, "hits", _STRONGEST_HITS_SQL, readout, int(most))
    role = "negative" if top_hits["baseline"][0] == "negative" else "sample"
    wells_query = f"from ({_PLOTTED_WELLS_SQL}) where position is not null"
    counts = fetch_pooled_counts(
        con, wells_query, readout, top_hits["replicate_group"].tolist(), role
    )
    figure = create_figure(3.2)
    axes = figure.add_subplot(ylabel=truncate_label(readout, 40))
    colours = [GREY, *(_HIT_STYLES[hit][1] for hit in top_hits["hit"])]
    draw_histo_boxes(axes, counts, *fetch_histogram_range(con, readout), colour=colours)
    labels = [
        f"{truncate_label(name, 15)}\n{details}"
        for name, details in zip(top_hits["name"], top_hits["details"], strict=True)
    ]
    axes.set_xticks(range(len(counts)), [f"baseline:\n{role} wells", *labels], fontsize=7)
    return figure


def _label_points(axes: Axes, points: list[tuple[float, float, str]]) -> None:
    """Label each (x, y, text) with a leader line, in a column on either side of the axes' middle.

    The labels of one column are spaced vertically, so they cannot overlap.
    """
    axes.margins(0.08, 0.12)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    fractions = [((x - left) / (right - left), (y - bottom) / (top - bottom)) for x, y, _ in points]
    for sign in (1, -1):
        indices = [index for index, (x, _) in enumerate(fractions) if (x < 0.5) == (sign == 1)]
        spacing = min(0.06, 0.9 / max(len(indices), 1))
        label_y = 0.97 + spacing
        for order, index in enumerate(sorted(indices, key=lambda index: -fractions[index][1])):
            x, y = fractions[index]
            min_y = 0.03 + spacing * (len(indices) - order - 1)
            label_y = max(min(y + 0.07, label_y - spacing), min_y)
            axes.annotate(
                truncate_label(points[index][2], 16),
                points[index][:2],
                (x + sign * 0.07, label_y),
                textcoords="axes fraction",
                ha="left" if sign == 1 else "right",
                va="center",
                fontsize=7,
                bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
                arrowprops={"arrowstyle": "-", "linewidth": 0.5, "relpos": (sign < 0, 0.5)},
            )


def _draw_points(
    axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, label: str, size: float = 2.5
) -> None:
    style: dict[str, Any] = {"markersize": size, "markeredgewidth": 0, "alpha": 0.75}
    axes.plot(x, y, "o", color=colour, label=label, rasterized=len(x) > 1000, **style)
