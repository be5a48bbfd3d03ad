"""Plots of cell filters, strata and the voting classifier."""

from itertools import cycle

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hetdb.display.colours import BLUE, DARK_GREY, GREY, HEAT_COLORMAP, LIGHT_GREY, ORANGE
from hetdb.display.plots.density import draw_density
from hetdb.display.plots.memberships import draw_cell_metric, draw_memberships
from hetdb.display.plots.queries import fetch_assay
from hetdb.display.plots.style import PlotFunction, create_figure
from hetdb.errors import InputError
from hetdb.store.statements import Connection, fetch_records

_MEASURE_LABELS = {"z_prime": "Z′", "ks_distance": "KS distance", "ssmd": "|SSMD|"}
_STRATA_SQL = """
    select metric, stratum, median(z_prime) as z_prime, median(ks_distance) as ks_distance,
        abs(median(ssmd)) as ssmd
    from stratum_qc where readout = ? group by metric, stratum
"""
METRIC_RANKING_SQL = """
    select metric, qdd, rank_sum_p, is_moved from metric_ranking where readout = ?
    order by rank, metric
"""
_BASELINE_SQL = """
    select median(baseline_z_prime) as z_prime, median(baseline_ks_distance) as ks_distance,
        abs(median(baseline_ssmd)) as ssmd
    from (select distinct plate, columns('^baseline_') from stratum_qc where readout = ?)
"""


def draw_filters(con: Connection, readout: str) -> Figure:
    """Z′, KS distance and SSMD with no cell filter, with each, and with all."""
    query = "select * replace (abs(ssmd) as ssmd) from {} where readout = ?"
    medians = fetch_records(con, query.format("filter_summary"), readout)
    if not medians:
        raise InputError(f"the filters have not been compared for {readout}. Run `hetdb filter`.")
    plates = fetch_records(con, query.format("filter_qc"), readout)
    names = [row["filter_name"] for row in medians]
    figure = create_figure(1.2 + 0.28 * len(names))
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (measure, title) in zip(panels, _MEASURE_LABELS.items(), strict=True):
        for rows, style in ((plates, {"color": GREY, "alpha": 0.5}), (medians, {"ms": 7})):
            positions = [names.index(row["filter_name"]) for row in rows]
            axes.plot(_extract_column(rows, measure), positions, "o", mec="none", **style)
        _draw_baseline(axes, medians[0][measure])
        axes.set_title(title)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    return figure


def draw_strata(con: Connection, readout: str) -> Figure:
    """Each metric's QDD, and Z′, KS distance and SSMD in each of its strata."""
    ranking = fetch_records(con, METRIC_RANKING_SQL, readout)
    strata = fetch_records(con, _STRATA_SQL, readout)
    if not ranking:
        raise InputError(f"{readout} has no strata. Run `hetdb strata`.")
    names = [row["metric"] for row in ranking]
    figure = create_figure(1.6 + 0.28 * len(names))
    qdd_axes, *panels = figure.subplots(1, 4, sharey=True)
    qdd_axes.barh(range(len(names)), _extract_column(ranking, "qdd"), height=0.6, color=GREY)
    qdd_axes.set_title("QDD")
    qdd_axes.set_yticks(range(len(names)), [r["metric"] + " *" * r["is_moved"] for r in ranking])
    qdd_axes.set_ylim(len(names) - 0.5, -0.5)
    (baseline,) = fetch_records(con, _BASELINE_SQL, readout)
    stratum_count = max(row["stratum"] for row in strata)
    colours = mpl.colormaps[HEAT_COLORMAP](np.linspace(0.9, 0, stratum_count))
    for axes, (measure, title) in zip(panels, _MEASURE_LABELS.items(), strict=True):
        for stratum, colour in enumerate(colours, 1):
            rows = [row for row in strata if row["stratum"] == stratum and row["metric"] in names]
            positions = [names.index(row["metric"]) for row in rows]
            axes.plot(
                _extract_column(rows, measure), positions, "o", ms=6, color=colour, label=stratum
            )
        axes.set_title(title)
        axes.grid(axis="y")
        _draw_baseline(axes, baseline[measure])
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, title="stratum", loc="outside right center")
    return figure


def draw_roc(con: Connection, readout: str) -> Figure:
    """The voting classifier against the global model, on held-out wells."""
    assay, in_assay = fetch_assay(con, readout), "assay is not distinct from ?"
    scores = fetch_records(con, f"from classifier_qc where {in_assay} order by min_votes", assay)
    if not scores:
        raise InputError("there is no classifier. Run `hetdb classify`.")
    areas = {row["model"]: row["roc_area"] for row in scores}
    figure = create_figure(3.8)
    roc_axes, vote_axes = figure.subplots(1, 2)
    colours = {"global": ORANGE, "voting": BLUE}
    for model in sorted(areas, key=lambda name: (name in colours, name)):
        points = fetch_records(
            con, f"from classifier_roc where {in_assay} and model = ? order by 2", assay, model
        )
        roc_axes.plot(
            _extract_column(points, "false_positive_rate"),
            _extract_column(points, "true_positive_rate"),
            color=colours.get(model, LIGHT_GREY),
            label=f"{model}: area {areas[model]:.3f}" if model in colours else None,
        )
    roc_axes.plot([0, 1], [0, 1], ":", color=GREY, lw=0.8)
    roc_axes.set(title="ROC curves", xlabel="1 − specificity", ylabel="sensitivity")
    roc_axes.legend(loc="lower right")
    rows = [row for model in colours for row in scores if row["model"] == model]
    for measure, marker in zip(("sensitivity", "specificity", "share_classified"), cycle("os^")):
        values, label = _extract_column(rows, measure), measure.replace("_", " ")
        (line,) = vote_axes.plot(range(1, len(rows)), values[1:], marker=marker, label=label)
        vote_axes.plot(0, values[0], marker=marker, color=line.get_color())
    vote_axes.set_xticks(range(len(rows)), [row["min_votes"] or "global" for row in rows])
    vote_axes.set(title="Calls", xlabel="votes needed")
    vote_axes.legend()
    return figure


def _extract_column(rows: list[dict[str, float]], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], dtype=np.float64)


def _draw_baseline(axes: Axes, value: float | None) -> None:
    if value is not None:
        axes.axvline(value, color=DARK_GREY, lw=0.8, ls="--", zorder=0)


PLOTS: dict[str, PlotFunction] = {
    "memberships": draw_memberships,
    "cell_metric": draw_cell_metric,
    "filters": draw_filters,
    "density": draw_density,
    "strata": draw_strata,
    "roc": draw_roc,
}
