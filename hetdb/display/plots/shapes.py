"""Plots of shape classes, their classifiers, and the matrix of distributions."""

import duckdb
import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from hetdb.display.colours import BLUE, DARK_GREY, GREY, LIGHT_GREY
from hetdb.display.formatting import truncate_label
from hetdb.display.plots.histo_box import draw_histo_boxes
from hetdb.display.plots.queries import (
    fetch_histogram_range,
    fetch_plot_columns,
    fetch_pooled_counts,
)
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError
from hetdb.store.statements import Connection

_INDEX_LABELS = {"qe": "QE", "nnrm": "nNRM", "pct_outliers": "%OL", "pct_active": "%Active"}
_CLASS_SIZES_SQL = """
    select distinct shape_class, n_wells from shape_classes where readout = ? order by shape_class
"""
_CONFUSION_SQL = """
    select model, shape_class, predicted_class, n_wells, held_out_accuracy, held_out
    from shape_confusion inner join shape_models using (readout, model)
    where readout = ? and split = 'held_out'
"""
_MAX_BINS = 50
_MATRIX_SQL = """
    select x_bin, y_bin, x_from, x_to, y_from, y_to, n_wells,
        list(fraction order by bin) as fractions
    from distribution_matrix(?, ?, ?, ?, ?, x_low := ?, x_high := ?, y_low := ?, y_high := ?)
    where fraction is not null group by all
"""


def draw_shape_classes(con: Connection, readout: str) -> Figure:
    """The pooled cells of each shape class."""
    classes = fetch_plot_columns(con, "shapes", _CLASS_SIZES_SQL, readout)
    wells_query = (
        "select plate, well, readout, shape_class as position from well_shapes where readout = ?"
    )
    figure = create_figure(3.0)
    axes = figure.add_subplot(ylabel=truncate_label(readout, 40))
    counts = fetch_pooled_counts(con, wells_query, readout)
    draw_histo_boxes(axes, counts, *fetch_histogram_range(con, readout))
    labels = [f"class {name}\nn = {size:,}" for name, size in zip(*classes.values(), strict=True)]
    axes.set_xticks(range(len(labels)), labels)
    return figure


def draw_shape_confusion(con: Connection, readout: str) -> Figure:
    """How the forest and the tree class the held-out wells."""
    confusion = fetch_plot_columns(con, "shapes", _CONFUSION_SQL, readout)
    class_count = max(confusion["shape_class"].max(), confusion["predicted_class"].max())
    figure = create_figure(3.8)
    for axes, model in zip(figure.subplots(1, 2), ("forest", "tree"), strict=True):
        rows = {name: values[confusion["model"] == model] for name, values in confusion.items()}
        counts = np.zeros((class_count, class_count))
        counts[rows["shape_class"] - 1, rows["predicted_class"] - 1] = rows["n_wells"]
        fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        edges = np.arange(class_count + 1) + 0.5
        ticks = np.arange(1, class_count + 1, -(-class_count // 12))
        axes.pcolormesh(edges, edges, fractions, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(counts * (class_count <= 12)):
            colour = "white" if fractions[row, column] > 0.55 else DARK_GREY
            count = f"{counts[row, column]:.0f}"
            axes.text(column + 1, row + 1, count, ha="center", va="center", color=colour, size=7.5)
        accuracy_text = (
            f"{rows['held_out_accuracy'][0]:.0f}% right on held-out {rows['held_out'][0]}"
        )
        axes.set(title=f"{model}: {accuracy_text}", xlabel="predicted class", ylabel="class")
        axes.set(xticks=ticks, yticks=ticks, ylim=(class_count + 0.5, 0.5))
    return figure


def draw_distribution_matrix(
    con: Connection,
    readout: str,
    x: str = "qe",
    y: str = "nnrm",
    n: int = 10,
    m: int = 10,
    x_low: float | None = None,
    x_high: float | None = None,
    y_low: float | None = None,
    y_high: float | None = None,
) -> Figure:
    """Pooled histograms of the wells in each bin of two indices, with the number of wells."""
    n, m = int(n), int(m)
    if max(n, m) > _MAX_BINS:
        raise InputError(f"n and m can be at most {_MAX_BINS}; to see detail, zoom in with x_low.")
    try:
        bins = fetch_plot_columns(
            con, "refresh", _MATRIX_SQL, readout, x, y, n, m, x_low, x_high, y_low, y_high
        )
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        raise InputError(str(error).removeprefix("Invalid Input Error: ")) from None
    except InputError:
        if {x_low, x_high, y_low, y_high} == {None}:
            raise
        raise InputError(f"no well has its {x} and {y} within those limits.") from None
    figure = create_figure(1 + min(0.55 * m, 8))
    axes = figure.add_subplot(xlabel=_INDEX_LABELS.get(x, x), ylabel=_INDEX_LABELS.get(y, y))
    outlines = []
    for column, row, count, fractions in zip(
        *(bins[name] for name in ("x_bin", "y_bin", "n_wells", "fractions")), strict=True
    ):
        outline_x = column - 0.95 + 0.9 * np.linspace(0, 1, len(fractions) + 1).repeat(2)
        heights = np.pad(fractions.repeat(2), 1) / fractions.max()
        outlines.append(np.column_stack([outline_x, row - 0.06 - 0.7 * heights]))
        axes.text(column - 0.04, row - 0.95, f"{count:,}", ha="right", va="top", size=6, c=GREY)
    axes.add_collection(PolyCollection(outlines, facecolors=BLUE, linewidths=0))
    for axis, axis_name, count in ((axes.xaxis, "x", n), (axes.yaxis, "y", m)):
        start, end, bin_number = (bins[f"{axis_name}_{name}"][0] for name in ("from", "to", "bin"))
        edges = start + (end - start) * (np.arange(count + 1) - bin_number + 1)
        axis.set_ticks(range(count + 1), [f"{edge:.3g}" for edge in edges.round(12)])
    axes.set(xlim=(0, n), ylim=(m, 0), axisbelow=True)
    axes.grid(color=LIGHT_GREY)
    return figure
