"""A histogram with its fitted mixture, as in figure 5 of the subpopulation paper."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from hetdb.display.colours import BLUE, DARK_GREY, GREY, LIGHT_GREY, VERMILION
from hetdb.display.formatting import REPLICATE_SET_NAMES_SQL, truncate_label
from hetdb.display.plots.style import FIGURE_WIDTH, create_figure
from hetdb.errors import format_count
from hetdb.stats.groups import Floats
from hetdb.store.statements import Connection, fetch_records, fetch_scalar

type MixtureRow = dict[str, Any]

_PANELS_PER_ROW = 3
# A log-normal mixture gets a logarithmic axis if the axis' high / low exceeds this.
_LOG_AXIS_RATIO = 12

_DENSITIES_SQL = """
    select list(component_density(at_value, family, weight, location, scale) order by at_value)
    from {level}_components, (select unnest(?::double[]) as at_value)
    where {condition} group by component order by component
"""
_CELL_COUNTS_SQL = """
    select floor(({axis} - ?) / ?) as bin, count(*) as cell_count
    from normalized_cells semi join ({wells}) as selected using (plate, well, readout)
    where plate between ? and ? and readout = ? group by bin having bin >= 0 and bin < ?
"""
_HISTOGRAM_COUNTS_SQL = """
    select bin_low, bin_high, sum(n_cells)
    from well_histograms semi join ({wells}) as selected using (plate, well, readout)
    where bin between 1 and 60 group by all order by bin_low
"""
_SET_NAME_SQL = (
    f"select set_name from {REPLICATE_SET_NAMES_SQL} where readout = ? and replicate_group = ?"
)
_HAS_CELLS_SQL = "select count(*) from duckdb_views() where view_name = 'normalized_cells'"


def draw_mixtures(con: Connection, models: Sequence[MixtureRow]) -> Figure:
    """Draw a panel for each of `models`, which are rows of well or treatment subpopulations."""
    column_count = min(len(models), _PANELS_PER_ROW)
    row_count = math.ceil(len(models) / column_count)
    figure = (
        create_figure(3.4, 5.5)
        if len(models) == 1
        else create_figure(2.6 * row_count, FIGURE_WIDTH)
    )
    for index, model in enumerate(models):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        _draw_mixture_panel(axes, con, model)
        axes.set_ylabel("" if index % column_count else "density")
    figure.supxlabel(models[0]["readout"], fontsize=8.5)
    return figure


def _draw_mixture_panel(axes: Axes, con: Connection, model: MixtureRow) -> None:
    level = "well" if "well" in model else "treatment"
    key_columns = (
        ("readout", "plate", "well") if level == "well" else ("readout", "replicate_group")
    )
    condition = " and ".join(f"{name} = ?" for name in key_columns)
    key = [model[name] for name in key_columns]
    components = fetch_records(
        con, f"from {level}_components where {condition} order by component", *key
    )
    wells_query = f"select plate, well, readout from analysis_wells where {condition}"
    low, high = _compute_axis_range(components, model["n_cells"])
    has_cells = fetch_scalar(con, _HAS_CELLS_SQL)
    is_log = has_cells and low > 0 and high / low > _LOG_AXIS_RATIO and model["family"] != "normal"
    make_grid = np.geomspace if is_log else np.linspace
    if has_cells:
        edges = make_grid(low, high, int(np.clip(2 * math.sqrt(model["n_cells"]), 12, 80)) + 1)
        counts = _count_cells_per_bin(con, wells_query, key, edges, is_log)
    else:  # A published file keeps only the histograms.
        query = _HISTOGRAM_COUNTS_SQL.format(wells=wells_query)
        bins = np.array(con.execute(query, key).fetchall(), float)
        edges, counts = np.append(bins[:, 0], bins[-1, 1]), bins[:, 2]

    heights = counts / model["n_cells"] / np.diff(np.log(edges) if is_log else edges)
    axes.stairs(heights, edges, fill=True, facecolor=LIGHT_GREY, edgecolor=GREY, linewidth=0.5)
    x = make_grid(low, high, 300)
    query = _DENSITIES_SQL.format(level=level, condition=condition)
    curves = np.array([row[0] for row in con.execute(query, [x.tolist(), *key]).fetchall()])
    curves *= x if is_log else 1
    if len(curves) > 1:
        axes.plot(x, curves.T, color=VERMILION, linestyle="--", linewidth=0.8, zorder=3)
    axes.plot(x, curves.sum(axis=0), color=BLUE, linewidth=1.8)
    cutoff_rows = components if model["n_populations"] > 2 else [model]
    for cutoff in {row["cutoff"] for row in cutoff_rows} - {None}:
        axes.axvline(cutoff, ymax=0.8, color=DARK_GREY, linestyle=":", linewidth=1)
    y_max = 1.3 * max(heights.max(), curves.sum(axis=0).max())
    axes.set(xlim=(low, high), ylim=(0, y_max), xscale="log" if is_log else "linear", yticks=[])
    if is_log and high / low < 300:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    name = " ".join(key[1:]) if level == "well" else fetch_scalar(con, _SET_NAME_SQL, *key)
    axes.set_title(truncate_label(name, 36))
    digits = int(min(component["weight"] for component in components) < 0.01)
    weights_text = " + ".join(f"{component['weight']:.{digits}%}" for component in components)
    annotation = f"{format_count(model['n_cells'], 'cell')}: {model['finding']}\n{model['family']}"
    annotation += f", {weights_text}" if len(components) > 1 else ""
    axes.text(0.02, 0.99, annotation, transform=axes.transAxes, va="top", fontsize=8)


def _compute_axis_range(components: Sequence[MixtureRow], cell_count: int) -> tuple[float, float]:
    """Return an x range that covers `components`, ignoring those with fewer than 3 cells."""
    visible = [row for row in components if row["weight"] * cell_count >= 3] or components
    bounds = [
        component["location"]
        + sign * component["scale"] * min(3.2, 1 + 4 * component["weight"] ** 0.25)
        for component in visible
        for sign in (-1, 1)
    ]
    if components[0]["family"] != "normal":
        return math.exp(min(bounds)), math.exp(max(bounds))
    return min(bounds), max(bounds)


def _count_cells_per_bin(
    con: Connection, wells_query: str, key: list[str], edges: Floats, is_log: bool
) -> Floats:
    first_edge, second_edge = np.log(edges[:2]) if is_log else edges[:2]
    range_query = f"select min(plate), max(plate) from ({wells_query})"
    (plate_range,) = con.execute(range_query, key).fetchall()
    query = _CELL_COUNTS_SQL.format(
        axis="ln(if(value > 0, value, null))" if is_log else "value", wells=wells_query
    )
    counts = np.zeros(len(edges) - 1)
    parameters = [first_edge, second_edge - first_edge, *key, *plate_range, key[0], len(counts)]
    for bin_index, count in con.execute(query, parameters).fetchall():
        counts[int(bin_index)] = count
    return counts
