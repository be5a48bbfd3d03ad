"""Plate heat maps, many plates in one figure, on one colour scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from hetdb.display.colours import DARK_GREY, GREY, HEAT_COLORMAP, LIGHT_GREY
from hetdb.display.formatting import format_significant
from hetdb.display.plots.qc.axes_layout import CHARACTER_WIDTH, LabelCollection, format_plate_label
from hetdb.display.plots.qc.readout_data import (
    PlateNames,
    PlateRow,
    ReadoutData,
    get_natural_sort_key,
    get_plate_names,
)
from hetdb.display.plots.style import FIGURE_WIDTH, attach_hover_data, create_figure
from hetdb.display.well_measures import (
    SCORE_LABELS,
    SIGNED_SCORES,
    TABLE_COMMANDS,
    WELL_MEASURES,
    find_measure_tables,
)
from hetdb.errors import InputError, format_suggestions
from hetdb.readers.wells import PLATE_FORMATS, format_well
from hetdb.store.statements import Connection, fetch_records, quote_identifier, read_column_types

MAX_HEAT_MAP_PLATES = 240
MEASURE_LABELS = {
    "qc_ks": "QC-KS",
    "n_cells": "Cell count",
    "median": "Median",
    "pct_active": "%Active",
    "qe": "QE",
    "nnrm": "nNRM",
    "pct_outliers": "%OL",
}

_LEFT, _TOP, _LABEL_HEIGHT = 0.2, 0.5, 0.24
_ALL_LABELS = WELL_MEASURES | SCORE_LABELS | MEASURE_LABELS
_SIGNED_COLORMAP = "RdBu_r"
# `source` has the columns `measures`, and is joined to the wells on `keys`.
_WELLS_SQL = """
    with wells as (
        select plate, well, readout, is_excluded from well_metrics
        where $1 in (readout, measurement)
    )
    select plate, well, {measures}
    from wells left join {source} as source using ({keys})
"""
_WELL_MEDIANS_SQL = """
    select *, well_row(well) as row, well_column(well) as "column"
    from (select well, median(columns(* exclude (plate, well))) from ({wells}) group by well)
"""
_WELL_VALUES_SQL = """
    select position, well_index, wells.* exclude (plate, well)
    from ({wells}) as wells
    inner join (select unnest($2::varchar[]) as plate, unnest(range(len($2))) as position)
        using (plate)
    inner join (select unnest($3::varchar[]) as well, unnest($4::integer[]) as well_index)
        using (well)
"""


@dataclass(frozen=True)
class WellGrids:
    """Well values by measure, each as an array of shape (plate, row, column)."""

    plates: list[PlateRow]
    wells: list[str]
    values: dict[str, np.ndarray]
    has_coordinates: bool


def draw_heat_map(
    readout: ReadoutData, measure: str = "qc_ks", plates: PlateNames = None
) -> Figure:
    """One `measure` of every well: any measure or score, such as qc_ks, mean, qe or b_score."""
    tables = find_measure_tables(readout.con)
    if measure not in tables:
        raise InputError(f'there is no measure "{measure}". {format_suggestions(measure, tables)}')
    grids = read_well_grids(readout, plates, measures=[measure], table=tables[measure])
    if measure not in grids.values:
        command = TABLE_COMMANDS.get(tables[measure], "refresh")
        hint = f" Has `hetdb {command}` been run?" if tables[measure] != "well_metrics" else ""
        raise InputError(f"no well of {readout.name} has {_get_label(measure)}.{hint}")
    return draw_well_grids(grids, measure)


def read_well_grids(
    readout: ReadoutData,
    plates: PlateNames = None,
    max_wells: float = math.inf,
    measures: Sequence[str] = tuple(MEASURE_LABELS),
    table: str = "well_metrics",
) -> WellGrids:
    """Return the wells of `plates`, or of as many plates as `max_wells` allows (at least 3).

    If `plates` is None and there are more than two, the median of all plates comes first.
    `measures` are columns of `table`.
    """
    wells_sql = _build_wells_sql(readout.con, measures, table)
    wells = fetch_records(readout.con, _WELL_MEDIANS_SQL.format(wells=wells_sql), readout.name)
    shape, names, has_coordinates = _arrange_wells(wells)
    index_by_well = {name: index for index, name in enumerate(names)}
    well_indices = [index_by_well[well["well"]] for well in wells]
    max_plates = max(3, int(min(MAX_HEAT_MAP_PLATES, max_wells / len(names))))
    selected = readout.select_plates(plates, max_plates)
    well_names = [well["well"] for well in wells]
    parameters = [readout.name, get_plate_names(selected), well_names, well_indices]
    columns = readout.con.execute(_WELL_VALUES_SQL.format(wells=wells_sql), parameters).fetchnumpy()
    has_median = plates is None and len(readout.plates) > 2
    values = {}
    for index, measure in enumerate(measures):
        grid = np.full((len(selected) + has_median, len(names)), np.nan)
        well_values = np.ma.filled(columns[f"value_{index}"], np.nan)
        grid[columns["position"] + has_median, columns["well_index"]] = well_values
        if has_median:
            grid[0, well_indices] = [well[f"value_{index}"] for well in wells]
        if np.isfinite(grid).any():
            values[measure] = grid.reshape(-1, *shape)
    median_plates = [{"plate": "median plate", "status": ""}] * has_median
    return WellGrids(median_plates + selected, names, values, has_coordinates)


def draw_well_grids(grids: WellGrids, measure: str) -> Figure:
    """Draw `measure` as one image, so that the drawing time barely depends on the plate count."""
    values = grids.values[measure]
    plate_count, row_count, column_count = values.shape
    tile_columns = min(10, max(2, math.ceil(math.sqrt(1.8 * plate_count))))
    tile_rows = math.ceil(plate_count / tile_columns)
    tile_width = column_count + math.ceil(column_count / 12)
    well_size = (FIGURE_WIDTH - _LEFT) / (tile_columns * tile_width)
    has_ticks = grids.has_coordinates and well_size > 0.11
    header_rows = math.ceil((_LABEL_HEIGHT + 0.14 * has_ticks) / well_size)
    tile_height = row_count + header_rows
    size = (tile_columns * tile_width * well_size, tile_rows * tile_height * well_size)
    height = _TOP + size[1] + 0.05

    figure = create_figure(height, auto_layout=False)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    low, high = _compute_colour_range(values, measure)
    tiles = np.zeros((tile_rows * tile_columns, tile_height, tile_width, 4), np.uint8)
    tiles[:plate_count, header_rows:, :column_count] = _apply_colormap(values, measure, low, high)
    mosaic = tiles.reshape(tile_rows, tile_columns, tile_height, tile_width, 4).swapaxes(1, 2)
    _draw_pixels(axes, mosaic.reshape(tile_rows * tile_height, -1, 4), _LEFT, _TOP, *size)

    labels = _draw_colour_bar(axes, measure, low, high, values)
    for index, plate in enumerate(grids.plates):
        x = _LEFT + index % tile_columns * tile_width * well_size
        y = _TOP + (index // tile_columns * tile_height + header_rows) * well_size
        name = format_plate_label(plate, int(tile_width * well_size / CHARACTER_WIDTH))
        labels.append((x, y - 0.04 - 0.14 * has_ticks, *name))
        if has_ticks:
            labels += _build_tick_labels(x, y, well_size, row_count, column_count)
    axes.add_artist(LabelCollection(labels, axes.transData))
    axes.set(xlim=(0, FIGURE_WIDTH), ylim=(height, 0))
    tile = {
        "width": tile_width,
        "height": tile_height,
        "header_rows": header_rows,
        "column_count": column_count,
    }
    names = get_plate_names(grids.plates)
    attach_hover_data(
        figure,
        (_LEFT, _TOP, *size),
        names,
        tile_columns,
        tile=tile,
        wells=grids.wells,
        values=values,
    )
    return figure


def _build_wells_sql(con: Connection, measures: Sequence[str], table: str) -> str:
    """Return the query of each well's `measures`, as value_0, value_1 and so on."""
    expressions = (
        f"if(wells.is_excluded, null, source.{quote_identifier(measure)}::double) as value_{index}"
        for index, measure in enumerate(measures)
    )
    has_readout = "readout" in read_column_types(con, table)
    return _WELLS_SQL.format(
        measures=", ".join(expressions),
        source=quote_identifier(table),
        keys="plate, well, readout" if has_readout else "plate, well",
    )


def _get_label(measure: str) -> str:
    return _ALL_LABELS.get(measure, measure)


def _arrange_wells(wells: Sequence[dict]) -> tuple[tuple[int, int], list[str], bool]:
    """Return a grid's shape, its well names in row-major order, and whether it is a plate.

    The grid is the smallest standard plate that contains `wells`. Samples that have names instead
    of coordinates fill a grid in natural order.
    """
    if wells and all(well["row"] and well["column"] for well in wells):
        extent = max(well["row"] for well in wells), max(well["column"] for well in wells)
        candidates = (
            shape
            for shape in sorted(PLATE_FORMATS.values())
            if shape[0] >= extent[0] and shape[1] >= extent[1]
        )
        if shape := next(candidates, None):
            return shape, [format_well(r + 1, c + 1) for r, c in np.ndindex(shape)], True
    names = sorted((well["well"] for well in wells), key=get_natural_sort_key)
    column_count = max(12, math.ceil(math.sqrt(1.5 * len(names))))
    row_count = max(1, math.ceil(len(names) / column_count))
    return (row_count, column_count), names + [""] * (row_count * column_count - len(names)), False


def _compute_colour_range(values: np.ndarray, measure: str) -> tuple[float, float]:
    """Return the colour scale's limits, from percentiles so that outliers do not stretch it."""
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, (0.5, 99.5))
    if measure in SIGNED_SCORES:
        high = max(-low, high) or 1
        low = -high
    if measure in ("qc_ks", "n_cells"):
        low = 0
    if measure == "qc_ks":
        # A narrower scale would make some plates of a good screen look bad.
        high = max(high, 0.3)
    return low, high if high > low else low + max(1, abs(low))


def _apply_colormap(values: np.ndarray, measure: str, low: float, high: float) -> np.ndarray:
    # The middle of the signed scale is almost as light as `LIGHT_GREY`.
    name, missing_colour = (
        (_SIGNED_COLORMAP, GREY) if measure in SIGNED_SCORES else (HEAT_COLORMAP, LIGHT_GREY)
    )
    colormap = mpl.colormaps[name].resampled(64).with_extremes(bad=to_rgba(missing_colour))
    return colormap((values - low) / (high - low), bytes=True)


def _draw_pixels(
    axes: Axes, pixels: np.ndarray, x: float, y: float, width: float, height: float
) -> None:
    extent = (x, x + width, y + height, y)
    axes.imshow(pixels, extent=extent, interpolation="none", aspect="auto", origin="upper")


def _draw_colour_bar(axes: Axes, measure: str, low: float, high: float, values: np.ndarray) -> list:
    axes.text(_LEFT, 0.27, _get_label(measure), fontsize=9.5, fontweight="bold")
    start, width = 6.2, 2.4
    gradient = _apply_colormap(np.linspace(low, high, 64)[None], measure, low, high)
    _draw_pixels(axes, gradient, start, 0.12, width, 0.13)
    _draw_pixels(
        axes, _apply_colormap(np.array([[np.nan]]), measure, low, high), 9.0, 0.12, 0.13, 0.13
    )
    tick_labels = (
        "≤ " * bool(np.nanmin(values) < low) + format_significant(low),
        format_significant((low + high) / 2),
        "≥ " * bool(np.nanmax(values) > high) + format_significant(high),
    )
    return [(9.18, 0.22, "no value", DARK_GREY)] + [
        (start + (width - len(label) * CHARACTER_WIDTH) * index / 2, 0.38, label, DARK_GREY)
        for index, label in enumerate(tick_labels)
    ]


def _build_tick_labels(
    x: float, y: float, well_size: float, row_count: int, column_count: int
) -> list:
    row_labels = [
        (x - 0.11, y + (row + 0.5) * well_size + 0.035, format_well(row + 1, 1)[:-2], GREY)
        for row in range(row_count)
    ]
    return row_labels + [
        (
            x + (column - 0.5) * well_size - len(str(column)) * CHARACTER_WIDTH / 2,
            y - 0.04,
            str(column),
            GREY,
        )
        for column in range(1, column_count + 1, 1 if well_size > 0.2 else 2)
    ]
