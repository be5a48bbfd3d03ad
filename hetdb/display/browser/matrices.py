"""The matrices of pooled distributions, which zoom down to single wells.

They are binned as the SQL macro `distribution_matrix` bins them, but on round edges, and pooled
from the snapshot's array of histograms, which is fast enough for interaction.
"""

import math

import numpy as np

from hetdb.display.browser.drawing import (
    BACKGROUND_COLOUR,
    DEFAULT_COLOUR,
    HIGHLIGHT_COLOUR,
    MUTED_COLOUR,
    OPENED_COLOUR,
    SELECTED_COLOUR,
    Axis,
    Drawing,
    View,
    compute_thumbnail_outline,
)
from hetdb.display.browser.histograms import get_index_maximum
from hetdb.display.browser.measures import (
    LABELS,
    compute_round_ceiling,
    format_compact,
    format_dose_label,
    format_exact,
    remove_float_error,
)
from hetdb.display.browser.selection import Selection
from hetdb.display.browser.snapshot import HISTOGRAM_BIN_COUNT, Array, sum_histograms_by_label
from hetdb.display.browser.state import MATRIX_INDICES, Box, encode_link
from hetdb.display.colours import GREY
from hetdb.display.formatting import truncate_label
from hetdb.errors import format_count

# Fifths of a round number are round, so the edges are round at every zoom level.
BINS_PER_AXIS = 5
MAX_UNIT_TILES = 20
_UNIT_TILES_PER_ROW = 4
# Below this width a bin contains only ties, which zooming cannot separate.
_MIN_BIN_WIDTH = 1e-7


def build_matrices_view(selection: Selection) -> View:
    drawings = {f"matrix_{index}": _draw_matrix(selection, index) for index in MATRIX_INDICES}
    back_links = {
        index: _build_zoom_link(index, boxes[:-1]) if boxes else None
        for index, boxes in selection.state.zooms.items()
    }
    return View(drawings, {"back_links": back_links})


def compute_bounding_box(selection: Selection, index: str) -> Box | None:
    """Return round bounds of all `index` and nNRM in scope; None if either is undefined."""
    x_max, y_max = get_index_maximum(selection, index), get_index_maximum(selection, "nnrm")
    if x_max is None or y_max is None:
        return None
    x_step, y_step = (
        compute_round_ceiling(max(maximum, 1e-4) / BINS_PER_AXIS) for maximum in (x_max, y_max)
    )
    return Box(
        0, remove_float_error(BINS_PER_AXIS * x_step), 0, remove_float_error(BINS_PER_AXIS * y_step)
    )


def _draw_matrix(selection: Selection, index: str) -> Drawing:
    zooms, noun = selection.state.zooms[index], selection.units.noun
    box = zooms[-1] if zooms else compute_bounding_box(selection, index)
    if box is None:
        return Drawing.from_message(f"No {noun} on show has both {LABELS[index]} and nNRM.")
    x, y = selection.units.values[index], selection.units.values["nnrm"]
    is_inside = (x >= box.x_low) & (x < box.x_high) & (y >= box.y_low) & (y < box.y_high)
    ids = np.flatnonzero(is_inside & selection.in_scope)
    if not len(ids):
        return Drawing.from_message(f"No {noun} lies in this bin.")
    is_narrow = min(box.x_high - box.x_low, box.y_high - box.y_low) < _MIN_BIN_WIDTH
    if len(ids) <= MAX_UNIT_TILES or is_narrow or (zooms and np.ptp(x[ids]) == np.ptp(y[ids]) == 0):
        return _draw_unit_tiles(selection, index, ids)
    return _draw_binned_tiles(selection, index, box, ids)


def _draw_binned_tiles(selection: Selection, index: str, box: Box, ids: Array) -> Drawing:
    units, has_selection = selection.units, selection.state.has_selection
    x_edges, y_edges = (
        [remove_float_error(edge) for edge in np.linspace(*bounds, BINS_PER_AXIS + 1)]
        for bounds in (box[:2], box[2:])
    )
    tiles = np.full(len(units), -1, np.int32)
    tiles[ids] = _assign_bins(units.values["nnrm"][ids], y_edges) * BINS_PER_AXIS
    tiles[ids] += _assign_bins(units.values[index][ids], x_edges)
    # A tile's unselected and selected units are pooled separately, in one pass.
    labels = 2 * tiles + selection.is_selected
    label_count = 2 * BINS_PER_AXIS**2
    counts = sum_histograms_by_label(units.counts, labels, label_count)
    counts = counts.reshape(-1, 2, HISTOGRAM_BIN_COUNT)
    sizes = np.bincount(labels[ids], minlength=label_count).reshape(-1, 2)
    # After zooming into this matrix every unit is selected, so "N of N" would be redundant.
    is_partial_selection = has_selection and sizes[:, 0].any()
    drawing = Drawing(
        Axis(0, BINS_PER_AXIS, f"{LABELS[index]} →", _format_ticks(x_edges)),
        Axis(BINS_PER_AXIS, 0, "← nNRM", _format_ticks(y_edges)),
    )
    for tile in np.flatnonzero(sizes.sum(axis=1)).tolist():
        row, column = divmod(tile, BINS_PER_AXIS)
        tile_box = Box(*x_edges[column : column + 2], *y_edges[row : row + 2])
        total, selected = int(sizes[tile].sum()), int(sizes[tile, 1])
        zoom_link = _build_zoom_link(index, [*selection.state.zooms[index], tile_box])
        tooltip = (
            f"{LABELS[index]} {tile_box.x_low:g} to {tile_box.x_high:g}, "
            f"nNRM {tile_box.y_low:g} to {tile_box.y_high:g}\n{format_count(total, units.noun)}"
            + f", {selected:,} selected" * has_selection
            + "\nClick to zoom in"
        )
        _draw_tile(drawing, selection, column, row, counts[tile], tooltip=tooltip, link=zoom_link)
        text = f"{selected:,} of {total:,}" if is_partial_selection and selected else f"{total:,}"
        colour = SELECTED_COLOUR if has_selection and selected else GREY
        drawing.add_texts(column + 0.94, row + 0.08, text, align="right", colour=colour)
    if selection.highlighted_id is not None and tiles[selection.highlighted_id] >= 0:
        _draw_tile_border(drawing, *divmod(int(tiles[selection.highlighted_id]), BINS_PER_AXIS))
    return drawing


def _draw_unit_tiles(selection: Selection, index: str, ids: Array) -> Drawing:
    units = selection.units
    visible_ids = ids[np.argsort(~selection.is_selected[ids], kind="stable")[:MAX_UNIT_TILES]]
    visible_ids = visible_ids[np.argsort(units.values[index][visible_ids], kind="stable")]
    title = f"{format_count(len(ids), units.noun)}, in order of {LABELS[index]}"
    if len(visible_ids) < len(ids):
        title = f"{len(visible_ids)} of {format_count(len(ids), units.noun)} with the same indices"
    row_count = max(3, math.ceil(len(visible_ids) / _UNIT_TILES_PER_ROW))
    drawing = Drawing(Axis(0, _UNIT_TILES_PER_ROW, title), Axis(row_count, 0))
    rows = selection.fetch_unit_records(units, visible_ids)
    for position, unit_id in enumerate(visible_ids.tolist()):
        (row, column), record = divmod(position, _UNIT_TILES_PER_ROW), rows[unit_id]
        counts = np.zeros((2, HISTOGRAM_BIN_COUNT))
        counts[int(selection.is_selected[unit_id])] = units.counts[unit_id]
        dose = format_dose_label(record["dose"], record["dose_unit"])
        treatment_text = f"{record['treatment'] or record['role']} {dose}"
        indices_text = ", ".join(
            f"{LABELS[name]} {format_compact(record[name])}" for name in (index, "nnrm")
        )
        heading = treatment_text if selection.is_pooled else f"{record['name']}\n{treatment_text}"
        tooltip = f"{heading}\n{indices_text}\nClick to open"
        _draw_tile(drawing, selection, column, row, counts, tooltip=tooltip, link=record["link"])
        name = truncate_label(treatment_text, 13)
        if not selection.is_pooled:
            plate = truncate_label(record["plate"], 9, selection.snapshot.plate_names)
            name = f"{plate} {truncate_label(record['well'], max(12 - len(plate), 6))}"
        drawing.add_texts(column + 0.06, row + 0.08, name)
        if unit_id == selection.highlighted_id:
            _draw_tile_border(drawing, row, column)
    return drawing


def _draw_tile(
    drawing: Drawing, selection: Selection, column: int, row: int, counts: Array, **options: str
) -> None:
    """Draw the pooled cells of a tile's units, and over them those of the selected ones."""
    has_selection = selection.state.has_selection
    is_highlighted = has_selection and counts[1].any()
    fill = HIGHLIGHT_COLOUR if is_highlighted else BACKGROUND_COLOUR
    drawing.add_boxes(column + 0.02, column + 0.98, row + 0.97, row + 0.03, fill=fill, **options)
    edges = np.linspace(column + 0.05, column + 0.95, HISTOGRAM_BIN_COUNT + 1)
    layers = [(counts.sum(axis=0), MUTED_COLOUR if has_selection else DEFAULT_COLOUR, 1.0)]
    if is_highlighted:
        layers.append((counts[1], SELECTED_COLOUR, 0.85))
    for layer_counts, colour, alpha in layers:
        if layer_counts.any():
            x, heights = compute_thumbnail_outline(edges, layer_counts)
            drawing.add_polygon(x, row + 0.95 - 0.58 * heights, fill=colour, alpha=alpha)


def _draw_tile_border(drawing: Drawing, row: int, column: int) -> None:
    drawing.add_border(
        column + 0.02, column + 0.98, row + 0.97, row + 0.03, colour=OPENED_COLOUR, width=1.5
    )


def _assign_bins(values: Array, edges: list[float]) -> Array:
    """Return each value's bin index. For so few edges, comparisons are faster than bisection."""
    return np.array([values >= edge for edge in edges[1:-1]]).sum(axis=0, dtype=np.int32)


def _format_ticks(edges: list[float]) -> dict[float, str]:
    return {position: f"{edge:.8g}" for position, edge in enumerate(edges)}


def _build_zoom_link(index: str, boxes: list[Box]) -> str:
    return encode_link(
        **{f"zoom_{index}": [",".join(map(format_exact, box)) for box in boxes] or None}
    )
