"""Draws membership functions over the cells' histograms, and a field's cells by a metric."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from hetdb.display.colours import BLUE, HEAT_COLORMAP, LIGHT_GREY, VERMILION
from hetdb.display.plots.queries import fetch_assay
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError, format_suggestions
from hetdb.readers.wells import parse_well
from hetdb.store.cell_views.cell_sql import ASSAY_COLUMN, ASSAY_JOIN_SQL
from hetdb.store.cell_views.cell_values import read_exported_columns
from hetdb.store.cell_views.metric_sql import build_membership_sql
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_records,
    fetch_scalar,
    quote_identifier,
    quote_literal,
)

PANELS_PER_ROW = 4
_POSITION_COLUMN_PATTERNS = (
    "{}",
    "cells_location_center_{}",
    "nuclei_location_center_{}",
    "location_center_{}",
)


def draw_memberships(con: Connection, readout: str, metric: str | None = None) -> Figure:
    """Each membership function over the histogram of the reference plates' cells."""
    require_cells(con)
    assay = fetch_assay(con, readout)
    in_assay = "assay is not distinct from ?"
    functions = fetch_records(
        con, f"from membership_functions where {in_assay} order by metric, part", assay
    )
    metric_names = {row["metric"] for row in functions}
    if metric and metric_names and metric not in metric_names:
        raise InputError(
            f'there is no fuzzy metric "{metric}". {format_suggestions(metric, metric_names)}'
        )
    functions = [row for row in functions if metric in (None, row["metric"])]
    if not functions:
        raise InputError("there is no fuzzy metric. `hetdb metrics` says what the columns give.")
    row_count = math.ceil(len(functions) / PANELS_PER_ROW)
    figure = create_figure(2.1 * row_count)
    plates = fetch_column(
        con,
        f"select plate from metric_basis where not is_training and {in_assay} order by 1 limit 8",
        assay,
    )
    for panel_number, function in enumerate(functions, 1):
        axes = figure.add_subplot(row_count, min(len(functions), PANELS_PER_ROW), panel_number)
        column = quote_identifier(function["part"])
        query = (
            f"select {column} from cell_measures {ASSAY_JOIN_SQL}"
            f" where {ASSAY_COLUMN} is not distinct from ? and {column} is not null"
            f" and plate in ({', '.join(map(quote_literal, plates))})"
        )
        values = con.execute(query, [assay]).fetchnumpy()[function["part"]]
        _draw_membership_function(con, axes, function, values)
        axes.set(title=function["metric"], xlabel=function["part"], ylim=(0, 1.05))
    return figure


def _draw_membership_function(
    con: Connection, axes: Axes, function: dict[str, Any], values: Any
) -> None:
    if function["low"] is None or not len(values):
        axes.text(0.5, 0.5, "one value or none:\nnot used", ha="center", transform=axes.transAxes)
        return
    low, high = np.quantile(values, [0.002, 0.998])
    low, high = min(low, function["low"]), max(high, function["high"])
    is_count = high - low < 40 and bool((values == np.rint(values)).all())
    edges = np.arange(int(low) - 0.5, high + 1) if is_count else np.linspace(low, high, 41)
    counts = np.histogram(values, edges)[0]
    axes.stairs(counts / counts.max(initial=1), edges, fill=True, color=LIGHT_GREY)
    grid = np.linspace(low, high, 200)
    expression = build_membership_sql(function["shape"], "x", "$2", "$3")
    query = f"select {expression} from (select unnest($1::double[]) as x)"
    axes.plot(
        grid, fetch_column(con, query, grid.tolist(), function["low"], function["high"]), c=BLUE
    )


def draw_cell_metric(
    con: Connection,
    readout: str,
    metric: str = "focus",
    plate: str | None = None,
    well: str | None = None,
    field: str | None = None,
    images: str | None = None,
) -> Figure:
    """A field's cells coloured by a metric: their outlines given the image list, else as dots."""
    require_cells(con)
    metric_names = fetch_column(con, "select metric from metric_definitions where is_available")
    if metric not in metric_names:
        raise InputError(
            f'the cells have no metric "{metric}". {format_suggestions(metric, metric_names)}'
        )
    if not fetch_scalar(con, "select count(*) from metric_basis"):
        raise InputError("the cells have not been scored. Run `hetdb metrics`.")
    filters = {"plate": plate, "well": well and (parse_well(str(well)) or well), "field": field}
    where = " and ".join(
        f"{k} = {quote_literal(str(v))}" for k, v in filters.items() if v is not None
    )
    field_query = (
        f"select plate, well, field from cells where {where or 'true'} order by all limit 1"
    )
    if not (field_keys := fetch_records(con, field_query)):
        raise InputError(f"no cell has {where or 'been loaded'}.")
    field_key = field_keys[0]
    columns = {"label": "label"} if images else _find_position_columns(con)
    if images and "label" not in read_exported_columns(con):
        raise InputError("these cells were not made by `hetdb measure`. Leave out `images`.")
    columns_sql = ", ".join(
        f"cells.{quote_identifier(column)} as {alias}" for alias, column in columns.items()
    )
    cells = con.execute(
        f"select cell_metrics.{quote_identifier(metric)} as score, is_flagged, {columns_sql}"
        " from cells join cell_metrics using (plate, source_id, source_row)"
        " join cell_flags using (plate, source_id, source_row)"
        " where plate = ? and cells.well = ? and cells.field is not distinct from ?",
        list(field_key.values()),
    ).df()
    figure = create_figure(4.2 if images else 5, 10 if images else 7)
    axes = (
        _draw_cell_outlines(figure, cells, field_key, Path(images))
        if images
        else _draw_cell_positions(figure, cells)
    )
    name = f"{field_key['plate']} {field_key['well']}"
    if field_key["field"]:
        name += f" field {field_key['field']}"
    axes.set_title(name + ("  (× flagged by a filter)" if cells.is_flagged.any() else ""))
    figure.colorbar(
        ScalarMappable(Normalize(0, 1), HEAT_COLORMAP), ax=axes, label=metric, shrink=0.8
    )
    return figure


def require_cells(con: Connection) -> None:
    query = "select count(*) from duckdb_views() where view_name = 'cell_measures'"
    if not fetch_scalar(con, query):
        raise InputError("this plot needs the cells. Draw it from the screen's own file.")


def _find_position_columns(con: Connection) -> dict[str, str]:
    columns = {name.casefold(): name for name in read_exported_columns(con)}
    for pattern in _POSITION_COLUMN_PATTERNS:
        if all(pattern.format(axis) in columns for axis in "xy"):
            return {axis: columns[pattern.format(axis)] for axis in "xy"}
    raise InputError("the cells have no position: no columns X and Y, or Location_Center_X and _Y.")


def _draw_cell_positions(figure: Figure, cells: Any) -> Axes:
    axes = figure.add_subplot(aspect="equal", xlabel="x", ylabel="y")
    axes.scatter(cells.x, cells.y, c=cells.score, cmap=HEAT_COLORMAP, vmin=0, vmax=1, s=60)
    axes.plot(cells.x[cells.is_flagged], cells.y[cells.is_flagged], "x", color=VERMILION, ms=9)
    axes.invert_yaxis()
    return axes


def _draw_cell_outlines(
    figure: Figure, cells: Any, field_key: dict[str, str], image_list: Path
) -> Axes:
    from hetdb.images.fields import Field
    from hetdb.images.masks import import_image_library, read_image, renumber_labels
    from hetdb.readers.image_list import read_image_list

    matches = [row for row in read_image_list(image_list) if field_key.items() <= row.items()]
    if not matches:
        raise InputError(
            f"{image_list.name} has no line for {' '.join(map(str, field_key.values()))}."
        )
    field = Field(**matches[0])
    labels, label_image = renumber_labels(field.read_masks()[0])
    if sorted(cells.label) != labels.tolist():
        raise InputError(f"{field.cell_mask} has changed. Run `hetdb measure` again.")
    cells = cells.sort_values("label")
    score_image = np.append(np.nan, cells.score.to_numpy(np.float64, na_value=np.nan))[label_image]
    segmentation = import_image_library("skimage.segmentation")
    score_image[segmentation.find_boundaries(label_image, mode="inner")] = np.nan
    panels = figure.subplots(1, 1 + bool(field.images), squeeze=False)[0]
    for channel, path in list(field.images.items())[:1]:
        image = read_image(path)
        panels[0].imshow(image, cmap="gray", vmax=np.nanquantile(image, 0.998))
        panels[0].set_title(channel)
    panels[-1].imshow(score_image, cmap=HEAT_COLORMAP, vmin=0, vmax=1)
    panels[-1].set_facecolor("black")
    for cell_number in np.flatnonzero(cells.is_flagged) + 1:
        y, x = np.argwhere(label_image == cell_number).mean(axis=0)
        panels[-1].plot(x, y, "x", color=VERMILION, ms=9, mew=2)
    for axes in panels:
        axes.set(xticks=[], yticks=[])
    return panels[-1]
