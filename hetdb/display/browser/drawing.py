"""Builds a figure's glyphs and axes, as the data columns of the page's Bokeh figures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from hetdb.display.browser.snapshot import Array, Snapshot
from hetdb.display.browser.state import encode_link
from hetdb.display.colours import BLUE, DARK_GREY, GREY, ORANGE
from hetdb.display.plots.histo_box import compute_bin_edges, interpolate_quantiles

SELECTED_COLOUR, OPENED_COLOUR = BLUE, ORANGE
# For glyphs while nothing is selected, and for glyphs outside the selection.
DEFAULT_COLOUR, MUTED_COLOUR = "#8aa4bd", "#d3d9e0"
BACKGROUND_COLOUR, HIGHLIGHT_COLOUR, TRANSPARENT = "#f6f8fa", "#e3f0f9", "#ffffff00"

# Each layer's columns after its coordinates, with their defaults. Only boxes are interactive.
LAYER_DEFAULTS: dict[str, dict[str, Any]] = {
    "boxes": {"fill": TRANSPARENT, "alpha": 1, "tooltip": "", "link": ""},
    "polygons": {"fill": DEFAULT_COLOUR, "alpha": 1},
    "lines": {"colour": DARK_GREY, "width": 1, "dash": "solid"},
    "points": {"colour": DARK_GREY, "edge": TRANSPARENT, "size": 5, "alpha": 1, "marker": "circle"},
    "texts": {
        "text": "",
        "colour": DARK_GREY,
        "align": "left",
        "baseline": "top",
        "style": "normal",
    },
}
LAYER_COORDINATES = {"boxes": ("left", "right", "bottom", "top")} | dict.fromkeys(
    ("polygons", "lines", "points", "texts"), ("x", "y")
)


@dataclass(frozen=True)
class Axis:
    """An axis from `start`, at the left or bottom, to `end`."""

    start: float = 0
    end: float = 1
    title: str = ""
    ticks: Mapping[float, str] = field(default_factory=dict)

    @classmethod
    def from_range(cls, start: float, end: float, title: str, max_intervals: int = 4) -> Axis:
        """Return an axis with ticks at round numbers."""
        if start == end:
            start, end = start - (abs(start) or 1) / 2, end + (abs(end) or 1) / 2
        tick_values = MaxNLocator(max_intervals, steps=[1, 2, 2.5, 5, 10]).tick_values(start, end)
        return cls(start, end, title, {tick: f"{tick + 0.0:,.9g}" for tick in tick_values})

    @classmethod
    def from_values(cls, values: ArrayLike, title: str, top_margin: float = 0.08) -> Axis:
        """Return an axis that spans the finite `values`, with a margin."""
        finite = np.asarray(values, float)
        finite = finite[np.isfinite(finite)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        return cls.from_range(low - 0.08 * (high - low), high + top_margin * (high - low), title)

    def normalize_values(self, values: ArrayLike) -> Array:
        """Return `values` as fractions of the axis, which keeps the JSON short at any scale."""
        return ((np.asarray(values, float) - self.start) / (self.end - self.start)).round(4)

    def to_json(self) -> dict[str, Any]:
        positions = self.normalize_values(list(self.ticks)).tolist()
        ticks = zip(positions, self.ticks.values(), strict=True)
        visible_ticks = sorted(tick for tick in ticks if 0 <= tick[0] <= 1)
        return {"start": self.start, "end": self.end, "title": self.title, "ticks": visible_ticks}


class Drawing:
    """One figure's content. Each glyph option is a scalar, or a list with one value per glyph."""

    def __init__(self, x: Axis | None = None, y: Axis | None = None) -> None:
        self.x, self.y = x or Axis(), y or Axis()
        self.layers: dict[str, dict[str, list[Any]]] = {
            layer: {column: [] for column in (*LAYER_COORDINATES[layer], *options)}
            for layer, options in LAYER_DEFAULTS.items()
        }

    @classmethod
    def from_message(cls, *lines: str) -> Drawing:
        """Return a drawing that shows only `lines` of centred text."""
        drawing = cls()
        drawing.add_texts(
            0.5, 0.5, "\n".join(lines), colour=GREY, align="center", baseline="middle"
        )
        return drawing

    def add_boxes(
        self, left: ArrayLike, right: ArrayLike, bottom: ArrayLike, top: ArrayLike, **options: Any
    ) -> None:
        coordinates = [
            *map(self.x.normalize_values, (left, right)),
            *map(self.y.normalize_values, (bottom, top)),
        ]
        self._append_to_layer("boxes", _broadcast_columns(coordinates), options)

    def add_points(self, x: ArrayLike, y: ArrayLike, **options: Any) -> None:
        self._append_to_layer("points", self._normalize_points(x, y), options)

    def add_texts(
        self, x: ArrayLike, y: ArrayLike, text: str | Sequence[str], **options: Any
    ) -> None:
        self._append_to_layer("texts", self._normalize_points(x, y), options | {"text": text})

    def add_polygon(self, x: ArrayLike, y: ArrayLike, **options: Any) -> None:
        self._append_to_layer("polygons", self._normalize_path(x, y), options)

    def add_line(self, x: ArrayLike, y: ArrayLike, **options: Any) -> None:
        self._append_to_layer("lines", self._normalize_path(x, y), options)

    def add_border(
        self, left: float, right: float, bottom: float, top: float, **options: Any
    ) -> None:
        self.add_line(
            [left, right, right, left, left], [bottom, bottom, top, top, bottom], **options
        )

    def add_histo_box(
        self,
        counts: Array,
        edges: Array,
        x: float,
        width: float,
        fill: str,
        is_thumbnail: bool = False,
    ) -> None:
        """Draw a histogram mirrored about `x`, with a box from quartile to quartile."""
        if not counts.any():
            return
        y, half_width = (
            compute_thumbnail_outline(edges, counts)
            if is_thumbnail
            else compute_step_outline(edges, counts / counts.max())
        )
        half_width = half_width * width / 2
        self.add_polygon(np.r_[x + half_width, x - half_width[::-1]], np.r_[y, y[::-1]], fill=fill)
        quartiles = interpolate_quantiles(counts[None] * 1.0, edges[None], (0.25, 0.5, 0.75))
        q1, median, q3 = quartiles[0]
        self.add_border(x - width / 9, x + width / 9, q1, q3, width=0.6)
        self.add_line([x - width / 4, x + width / 4], [median, median], width=1.4)

    def to_json(self) -> dict[str, Any]:
        return {"x": self.x.to_json(), "y": self.y.to_json(), "layers": self.layers}

    def _normalize_points(self, x: ArrayLike, y: ArrayLike) -> list[list[Any]]:
        """Return x and y columns with one row for each point."""
        return _broadcast_columns([self.x.normalize_values(x), self.y.normalize_values(y)])

    def _normalize_path(self, x: ArrayLike, y: ArrayLike) -> list[list[Any]]:
        """Return x and y columns with a single row, which lists all vertices."""
        return [[self.x.normalize_values(x).tolist()], [self.y.normalize_values(y).tolist()]]

    def _append_to_layer(
        self, layer: str, coordinates: list[list[Any]], options: dict[str, Any]
    ) -> None:
        columns = self.layers[layer]
        for name, values in zip(LAYER_COORDINATES[layer], coordinates, strict=True):
            columns[name] += values
        for name, value in (LAYER_DEFAULTS[layer] | options).items():
            value = value.tolist() if isinstance(value, np.ndarray) else value
            columns[name] += value if isinstance(value, list) else [value] * len(coordinates[0])


class View(NamedTuple):
    """A view's drawings by figure name, and its template variables."""

    drawings: dict[str, Drawing]
    context: dict[str, Any]


class Page(NamedTuple):
    """One page of a list of `total` items, with links to the adjacent pages."""

    start: int
    stop: int
    total: int
    previous_link: str | None
    next_link: str | None

    @classmethod
    def from_number(cls, total: int, page_size: int, key: str, number: int) -> Page:
        """Return page `number` (1-based, clamped). Its links set the query parameter `key`."""
        page_count = max(1, math.ceil(total / page_size))
        number = min(max(number, 1), page_count)
        previous_link = encode_link(**{key: number - 1}) if number > 1 else None
        next_link = encode_link(**{key: number + 1}) if number < page_count else None
        start = (number - 1) * page_size
        return cls(start, min(total, start + page_size), total, previous_link, next_link)


def compute_step_outline(edges: Array, heights: Array) -> tuple[Array, Array]:
    """Return the vertices of a histogram's outline, from the baseline back to it."""
    levels = np.concatenate([[0], heights, [0]])
    change_indices = np.flatnonzero(np.diff(levels))
    vertex_heights = np.column_stack([levels[change_indices], levels[change_indices + 1]]).ravel()
    return edges[change_indices].repeat(2), vertex_heights


def compute_thumbnail_outline(edges: Array, counts: Array) -> tuple[Array, Array]:
    """Return the outline of a small histogram, at most 1 high.

    Its bins are twice as wide and its heights are square roots, or a narrow peak would flatten a
    broad one that has as many cells.
    """
    merged_counts = counts.reshape(-1, 2).sum(axis=1)
    return compute_step_outline(edges[::2], np.sqrt(merged_counts / merged_counts.max()).round(2))


def compute_value_edges(snapshot: Snapshot) -> Array:
    """Return the edges of the stored histograms' bins, on the readout's normalized scale."""
    low, high = snapshot.constants["histogram_low"], snapshot.constants["histogram_high"]
    has_grid = low is not None and high is not None and low < high
    return compute_bin_edges(snapshot.wells.counts[:1], *((low, high) if has_grid else (0, 1)))[0]


def _broadcast_columns(coordinates: list[Array]) -> list[list[Any]]:
    return [column.tolist() for column in np.broadcast_arrays(*map(np.atleast_1d, coordinates))]
