"""The plates' heat maps."""

import math
from itertools import compress
from typing import Any, NamedTuple
from urllib.parse import quote_plus

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from hetdb.display.browser.control_chart import VERDICT_COLOURS, draw_control_chart
from hetdb.display.browser.drawing import (
    BACKGROUND_COLOUR,
    OPENED_COLOUR,
    Axis,
    Drawing,
    Page,
    View,
)
from hetdb.display.browser.measures import LABELS, format_compact, format_dose_label
from hetdb.display.browser.selection import Selection
from hetdb.display.browser.snapshot import Array, Record
from hetdb.display.browser.state import encode_link
from hetdb.display.browser.well_marks import build_mark_glyphs, list_well_marks
from hetdb.display.colours import (
    DARK_GREY,
    GREY,
    HEAT_COLORMAP,
    LIGHT_GREY,
)
from hetdb.display.formatting import truncate_label
from hetdb.display.well_measures import SCORE_LABELS, WELL_MEASURES
from hetdb.readers.wells import format_well

COLOUR_SCALE = np.array(
    [to_hex(colour) for colour in colormaps[HEAT_COLORMAP](np.linspace(0, 1, 64))]
)
MAX_CACHED_MAPS = 60
_PLATE_SHAPES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48))
# Width / height of the figure of plate maps; browser.css has the same value.
_ASPECT_RATIO = 2.1

# The approximate width of the figure in pixels, in which symbols are sized.
_FIGURE_WIDTH = 820


class _WellGlyphs(NamedTuple):
    """The column indices, row indices and glyph options of a plate's wells, and their symbols."""

    x: Array
    y: Array
    options: dict[str, Any]
    marks: tuple[Array, Array, Array, dict[str, Any]]
    mark_labels: set[str]


def build_plates_view(selection: Selection) -> View:
    snapshot, state = selection.snapshot, selection.state
    plate_count = len(snapshot.plates)
    selected_counts = np.bincount(
        snapshot.well_plate[selection.selected_wells], minlength=plate_count
    )
    listed_plates = [
        plate
        for plate in snapshot.plates
        if selected_counts[plate["number"]]
        or plate["plate"] in state.plates
        or not state.has_selection
    ]
    plate_shape = selection.get_cached("plate_shape", lambda: _find_plate_shape(selection))
    map_columns, map_rows = (3, 2) if plate_shape[1] <= 24 and len(listed_plates) > 2 else (2, 1)
    page_number = state.pages["maps_page"] or _find_page_number(
        listed_plates, state.plate, map_columns * map_rows
    )
    page = Page.from_number(len(listed_plates), map_columns * map_rows, "maps_page", page_number)
    measure = state.heat_map_measure if state.heat_map_measure in snapshot.wells.values else "mean"
    colour_range = selection.get_cached(
        ("colour_range", measure), lambda: _compute_colour_range(selection, measure)
    )
    maps = _PlateMapGrid(selection, measure, colour_range, plate_shape, map_columns, map_rows)
    for index, plate in enumerate(listed_plates[page.start : page.stop]):
        maps.draw_plate(plate, *divmod(index, map_columns))
    context = {
        "page": page,
        "measure": measure,
        "measures": [
            name for name in WELL_MEASURES | SCORE_LABELS if name in snapshot.wells.values
        ],
        "colour_range": colour_range,
        "gradient": ", ".join(COLOUR_SCALE[::7]),
        "marks": [mark for mark in maps.marks if mark.label in maps.drawn_labels],
    }
    drawing = (
        maps.drawing if listed_plates else Drawing.from_message("No plate has a selected well.")
    )
    return View({"maps": drawing, "chart": draw_control_chart(selection, selected_counts)}, context)


class _PlateMapGrid:
    """Draws a grid of plate maps. One coordinate unit is one well."""

    def __init__(
        self,
        selection: Selection,
        measure: str,
        colour_range: tuple[float, float],
        plate_shape: tuple[int, int],
        map_columns: int,
        map_rows: int,
    ) -> None:
        self.selection, self.measure, self.colour_range = selection, measure, colour_range
        self.row_count, self.column_count = plate_shape
        # Each plate has room for its name above it, and for its rows' letters on its left.
        self.gap = self.column_count / (10 if map_columns == 3 else 14)
        height = map_rows * (self.row_count + 1.7 * self.gap)
        width = max(map_columns * (self.column_count + self.gap), height * _ASPECT_RATIO)
        self.step = (width / map_columns, height / map_rows)
        padding = (width / _ASPECT_RATIO - height) / 2
        self.drawing = Drawing(Axis(0, width), Axis(height + padding, -padding))
        self.marks = list_well_marks(selection.snapshot.wells.columns)
        self.mark_size = min(0.62 * _FIGURE_WIDTH / width, 12)
        self.drawn_labels: set[str] = set()

    def draw_plate(self, plate: Record, row: int, column: int) -> None:
        selection, drawing, snapshot = self.selection, self.drawing, self.selection.snapshot
        left, top = column * self.step[0] + 0.6 * self.gap, row * self.step[1] + 1.5 * self.gap
        self._draw_labels(plate, left, top)
        self._draw_other_assays(plate["plate"], left, top)
        plate_range = np.array([plate["number"], plate["number"] + 1], snapshot.well_plate.dtype)
        start, stop = np.searchsorted(snapshot.well_plate, plate_range).tolist()
        stop = min(stop, start + self.row_count * self.column_count)
        # Most selections show the same plates, and change only which wells are highlighted.
        cache: dict[object, _WellGlyphs] = selection.get_cached("well_glyphs", dict)
        if len(cache) > MAX_CACHED_MAPS:
            cache.clear()
        key = plate["plate"], self.measure
        glyphs = cache.get(key) or self._build_well_glyphs(plate["plate"], start, stop)
        cache[key] = glyphs
        x, y = glyphs.x, glyphs.y
        dims_unselected = (
            selection.state.has_selection and selection.wells_in_scope[start:stop].any()
        )
        alpha = np.where(selection.selected_wells[start:stop] | (not dims_unselected), 1, 0.16)
        drawing.add_boxes(
            *(left + x + 0.04, left + x + 0.96, top + y + 0.96, top + y + 0.04),
            alpha=alpha,
            **glyphs.options,
        )
        marked, offsets, scales, mark_options = glyphs.marks
        # Faded wells have no symbols, which keeps a selection's repaint fast.
        is_drawn = alpha[marked] == 1
        marked, offsets = marked[is_drawn], offsets[is_drawn]
        drawing.add_points(
            *(left + x[marked] + 0.5 + offsets, top + y[marked] + 0.5 - offsets),
            size=(scales[is_drawn] * self.mark_size).round(1),
            **{name: np.array(values)[is_drawn] for name, values in mark_options.items()},
        )
        self.drawn_labels |= glyphs.mark_labels
        for index in np.flatnonzero(np.isin(np.arange(start, stop), selection.opened_wells)):
            corner = (left + x[index], top + y[index])
            bounds = (corner[0] - 0.2, corner[0] + 1.2, corner[1] + 1.2, corner[1] - 0.2)
            drawing.add_border(*bounds, colour=OPENED_COLOUR, width=2)

    def _draw_other_assays(self, plate: str, left: float, top: float) -> None:
        """Draw the wells of the plate's other assays smaller. A click switches to their assay."""
        others = self.selection.snapshot.other_assays
        if not (indexes := others.get_well_indexes(plate)):
            return
        x, y, wells, readouts, assays = (
            others.wells[name][indexes] for name in ("x", "y", "well", "readout", "assay")
        )
        values = others.get_values(self.measure)[indexes]
        self.drawing.add_boxes(
            *(left + x + 0.2, left + x + 0.8, top + y + 0.8, top + y + 0.2),
            fill=self._map_colours(values),
            tooltip=[
                f"{plate} {well}\nassay {assay}\n{LABELS[self.measure]} {format_compact(value)}"
                for well, assay, value in zip(wells, assays, values.tolist(), strict=True)
            ],
            link=[
                encode_link(readout=readout, plate=plate, well=well)
                for readout, well in zip(readouts, wells, strict=True)
            ],
        )

    def _build_well_glyphs(self, plate: str, start: int, stop: int) -> _WellGlyphs:
        conditions = ", ".join(f"({mark.condition}) is true" for mark in self.marks)
        name = (
            "treatment, target"
            if "target" in self.selection.snapshot.wells.columns
            else "treatment"
        )
        wells = self.selection.con.execute(
            f"select well, well_row(well), well_column(well), coalesce({name}, role), dose,"
            f" dose_unit, [{conditions}] from wells where id >= ? and id < ? order by id",
            [start, stop],
        ).fetchall()
        if all(well[1] for well in wells):
            y, x = np.array([well[1:3] for well in wells]).T - 1
        else:  # Named samples have no coordinates, so they fill the grid in order.
            y, x = np.divmod(np.arange(len(wells)), self.column_count)
        values = self.selection.snapshot.wells.values[self.measure][start:stop]
        label, plate_link = LABELS[self.measure], encode_link(plate=plate)
        tooltips = [
            f"{plate} {well}\n"
            f"{treatment} {format_dose_label(dose, unit)}\n"
            f"{label} {format_compact(value)}"
            + "".join(f"\n{mark.label}" for mark in compress(self.marks, has_marks))
            for (well, _, _, treatment, dose, unit, has_marks), value in zip(
                wells, values.tolist(), strict=True
            )
        ]
        links = [f"{plate_link}&well={quote_plus(well[0])}" for well in wells]
        has_mark = np.array([well[-1] for well in wells])
        is_dark = values < np.mean(self.colour_range)
        return _WellGlyphs(
            *(x, y, {"fill": self._map_colours(values), "tooltip": tooltips, "link": links}),
            marks=build_mark_glyphs(self.marks, has_mark, is_dark),
            mark_labels={mark.label for mark in compress(self.marks, has_mark.any(axis=0))},
        )

    def _draw_labels(self, plate: Record, left: float, top: float) -> None:
        drawing, verdict = self.drawing, plate["verdict"]
        is_marked = verdict in ("failed", "accepted", "rejected")
        name = truncate_label(plate["plate"], 20, self.selection.snapshot.plate_names)
        name += f" · {verdict}" * is_marked
        colour = VERDICT_COLOURS[verdict] if is_marked else DARK_GREY
        drawing.add_texts(
            left, top - 0.6 * self.gap, name, colour=colour, style="bold", baseline="bottom"
        )
        bounds = (left, left + self.column_count, top + self.row_count, top)
        drawing.add_border(*bounds, colour=colour if is_marked else LIGHT_GREY)
        if self.row_count <= _PLATE_SHAPES[-1][0]:
            row_labels = ["A", format_well(self.row_count, 1)[:-2]]
            rows = [top + 0.5, top + self.row_count - 0.5]
            style = {"colour": GREY, "align": "center"}
            drawing.add_texts(left - 0.3 * self.gap, rows, row_labels, baseline="middle", **style)
            columns, column_labels = [left + 0.5, bounds[1] - 0.6], ["1", str(self.column_count)]
            drawing.add_texts(columns, top, column_labels, baseline="bottom", **style)

    def _map_colours(self, values: Array) -> Array:
        low, high = self.colour_range
        fractions = np.clip(np.nan_to_num((values - low) / ((high - low) or 1)), 0, 1)
        return np.where(
            np.isnan(values),
            BACKGROUND_COLOUR,
            COLOUR_SCALE[(fractions * (len(COLOUR_SCALE) - 1)).astype(int)],
        )


def _find_plate_shape(selection: Selection) -> tuple[int, int]:
    """Return the rows and columns of the smallest plate format that fits every plate's wells."""
    [(max_row, max_column, named_well_count)] = selection.con.sql(
        "select max(well_row(well)), max(well_column(well)), count(*) - count(well_row(well))"
        " from (select distinct well from wells)"
    ).fetchall()
    others = selection.snapshot.other_assays.wells
    max_row = max(max_row or 0, int(others["y"].max(initial=-1)) + 1)
    max_column = max(max_column or 0, int(others["x"].max(initial=-1)) + 1)
    max_well_count = np.bincount(selection.snapshot.well_plate).max() if named_well_count else 0
    for plate_shape in _PLATE_SHAPES:
        if (
            plate_shape[0] >= max_row
            and plate_shape[1] >= max_column
            and math.prod(plate_shape) >= max_well_count
        ):
            return plate_shape
    return max(max_row, 48), max(max_column, 72)


def _find_page_number(listed_plates: list[Record], plate: str, page_size: int) -> int:
    """Return the 1-based number of the page that shows `plate`; 1 if it is not listed."""
    names = [row["plate"] for row in listed_plates]
    return names.index(plate) // page_size + 1 if plate in names else 1


def _compute_colour_range(selection: Selection, measure: str) -> tuple[float, float]:
    """Return the 1st and 99th percentiles, so that every page of maps has the same scale."""
    values = selection.snapshot.wells.values[measure]
    if not np.isnan(scoped_values := values[selection.wells_in_scope]).all():
        values = scoped_values
    values = np.append(values, selection.snapshot.other_assays.get_values(measure))
    if np.isnan(values).all():
        return math.nan, math.nan
    low, high = np.nanpercentile(values, [1, 99])
    return float(low), float(high)
