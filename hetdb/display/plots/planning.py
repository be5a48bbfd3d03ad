"""The plots of `hetdb plan`. Figure numbers refer to the subpopulation paper."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, SymLogNorm
from matplotlib.figure import Figure

from hetdb.display.colours import DARK_GREY, GREY, HEAT_COLORMAP, LIGHT_GREY, VERMILION
from hetdb.display.plots.style import create_figure

if TYPE_CHECKING:
    from pandas import DataFrame

_LABELS = {
    "n_cells": "cells",
    "proportion": "proportion with the higher mean",
    "distance": "distance between the means",
    "sd": "SD",
    "aic_gain": "AIC₁ − AIC₂: above 0, two populations fit better",
    "low_mean_error": "error of the lower mean (%)",
    "high_mean_error": "error of the higher mean (%)",
    "mean_error": "error of the means (%)",
    "variance_error": "error of the variances (%)",
    "proportion_error": "error of the proportion (points)",
}


def draw_power_curve(curve: DataFrame, power: float) -> Figure:
    """Draw the detection rate against the cell count, with the target `power` as a dotted line."""
    figure = create_figure(3.6, 6)
    axes = figure.subplots()
    line_labels = {
        "power": "found",
        "parted": "found, with a cut-off",
        "false_splits": "one, but split",
    }
    for column, label in line_labels.items():
        axes.plot(curve["n_cells"], curve[column], "o-", label=label)
    axes.axhline(power, color=GREY, linestyle=":")
    axes.set(xscale="log", xlabel="cells", ylabel="share of simulated wells", ylim=(-0.02, 1.02))
    axes.set_xticks(curve["n_cells"], [f"{cell_count:,}" for cell_count in curve["n_cells"]])
    axes.legend()
    return figure


def draw_proportion_maps(grid: DataFrame, title: str) -> Figure:
    """Draw the paper's figures 1 to 3: the AIC gain and the errors, by cells and proportion."""
    measures = ("high_mean_error", "low_mean_error", "proportion_error")
    return _draw_error_maps(grid, "n_cells", "proportion", measures, f"{title}, simulated")


def draw_separation_maps(grid: DataFrame) -> Figure:
    """Draw the paper's figure 10, with its boundary: the same measures by distance and SD."""
    measures = ("mean_error", "variance_error", "proportion_error")
    title = "300 simulated cells in two equal populations around 1"
    figure = _draw_error_maps(grid, "distance", "sd", measures, title)
    distances, sds = np.unique(grid["distance"]), np.unique(grid["sd"])
    boundary = np.interp(0.46 * distances + 0.0821, sds, np.arange(len(sds)))
    figure.axes[0].plot(boundary, color=DARK_GREY, linestyle="--", label="the paper's boundary")
    figure.axes[0].legend(loc="upper left", frameon=True)
    return figure


def draw_sample_size_maps(grid: DataFrame) -> Figure:
    """Draw the paper's figure 11: the fewest cells that resolve two populations."""
    figure = create_figure(7)
    panels = figure.subplots(2, 2).ravel()
    for axes, (sd, sd_rows) in zip(panels, grid.groupby("sd"), strict=True):
        image = _draw_grid_map(
            axes, sd_rows, "distance", "proportion", "n_cells", HEAT_COLORMAP, LogNorm(25, 10_000)
        )
        axes.set_title(f"SD {sd:g}")
    figure.colorbar(image, ax=list(panels), label="cells", ticks=[25, 100, 300, 1000, 3000, 10_000])
    figure.suptitle("Simulated cells needed for AIC₂ < AIC₁ − 20; grey is over 10,000")
    return figure


def _draw_error_maps(
    grid: DataFrame, x: str, y: str, error_columns: tuple[str, ...], title: str
) -> Figure:
    figure = create_figure(7)
    aic_axes, *error_axes = figure.subplots(2, 2).ravel()
    norm = SymLogNorm(10, vmin=-1000, vmax=1000)
    image = _draw_grid_map(aic_axes, grid, x, y, "aic_gain", "RdBu", norm)
    figure.colorbar(image, ax=aic_axes, ticks=[-10, 0, 20, 100, 1000], format="%g")
    aic_axes.contour(image.get_array(), [0], colors=VERMILION, linewidths=0.8)
    for axes, measure in zip(error_axes, error_columns, strict=True):
        image = _draw_grid_map(
            axes, grid, x, y, measure, HEAT_COLORMAP, LogNorm(0.3, 100, clip=True)
        )
        figure.colorbar(image, ax=axes)
    figure.suptitle(title)
    return figure


def _draw_grid_map(
    axes: Axes, grid: DataFrame, x: str, y: str, measure: str, colormap: str, norm: Any
) -> Any:
    """Draw `measure` by `x` and `y` in equal squares, however unevenly their values are spaced."""
    table = grid.pivot(index=y, columns=x, values=measure)
    image = axes.imshow(table, colormap, norm, aspect="auto", origin="lower", interpolation="none")
    for axis, values in ((axes.xaxis, table.columns), (axes.yaxis, table.index)):
        tick_indices = range(0, len(values), 1 + len(values) // 16)
        axis.set_ticks(tick_indices, [f"{values[index]:g}" for index in tick_indices])
    axes.set(xlabel=_LABELS[x], ylabel=_LABELS[y], title=_LABELS[measure], facecolor=LIGHT_GREY)
    return image
