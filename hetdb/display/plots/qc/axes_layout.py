"""Positions axes and plate labels arithmetically: Matplotlib's layout engine takes seconds."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import offset_copy

from hetdb.display.formatting import format_significant, truncate_label
from hetdb.display.plots.qc.readout_data import PlateRow
from hetdb.display.plots.qc.verdict_styles import get_verdict_style

LABEL_FONT_SIZE = 7.0
# The width of a digit or capital, in inches.
CHARACTER_WIDTH = LABEL_FONT_SIZE * 0.66 / 72
MAX_LABEL_LENGTH = 22

type TextLabel = tuple[float, float, str, str]


class LabelCollection(Artist):
    """Draws many (x, y, text, colour) labels, left-aligned at (x, y), without measuring them."""

    def __init__(self, labels: Iterable[TextLabel], transform: Any, angle: float = 0) -> None:
        super().__init__()
        self.labels = list(labels)
        self._angle = angle
        self.set_transform(transform)

    def draw(self, renderer: Any) -> None:
        if not self.labels:
            return
        font = FontProperties(size=LABEL_FONT_SIZE)
        points = self.get_transform().transform([label[:2] for label in self.labels])
        height = renderer.get_canvas_width_height()[1]
        context = renderer.new_gc()
        for (x, y), (*_, text, colour) in zip(points, self.labels, strict=True):
            context.set_foreground(colour)
            canvas_y = height - y if renderer.flipy() else y
            renderer.draw_text(context, x, canvas_y, text, font, self._angle)
        context.restore()


def add_axes_in_inches(
    figure: Figure, left: float, top: float, width: float, height: float
) -> Axes:
    """Add axes, measured in inches from the figure's top left corner."""
    figure_width, figure_height = figure.get_size_inches()
    axes = figure.add_axes(
        (
            left / figure_width,
            1 - (top + height) / figure_height,
            width / figure_width,
            height / figure_height,
        )
    )
    axes.xaxis.set_label_coords(0.5, -0.3 / height)
    axes.yaxis.set_label_coords(-0.6 / width, 0.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: format_significant(value, 6)))
    return axes


def format_plate_label(plate: PlateRow, max_length: int = MAX_LABEL_LENGTH) -> tuple[str, str]:
    """Return the label of `plate`, after the symbol of a failure or review, and its colour."""
    style, peers = get_verdict_style(plate), plate.get("screen_plates", frozenset())
    name = truncate_label(plate["plate"], max_length - len(style.symbol), peers)
    return style.symbol + name, style.text_colour


def compute_label_height(plates: Sequence[PlateRow], plate_width: float) -> float:
    """Return the height, in inches, that `draw_plate_labels` needs."""
    max_width = _compute_max_label_width(plates)
    return 0.28 if max_width < plate_width else max_width + 0.12


def draw_plate_labels(axes: Axes, plates: Sequence[PlateRow], plate_width: float) -> None:
    """Label `plates` at x = 0, 1, 2... Where labels would overlap, marked plates have priority."""
    labels = list(map(format_plate_label, plates))
    axes.set_xticks([])
    axis_transform = axes.get_xaxis_transform()
    if _compute_max_label_width(plates) < plate_width:
        offset_transform = offset_copy(axis_transform, axes.get_figure(root=True), y=-0.17)
        centred = (
            (x - len(text) * CHARACTER_WIDTH / plate_width / 2, 0, text, colour)
            for x, (text, colour) in enumerate(labels)
        )
        axes.add_artist(LabelCollection(centred, offset_transform))
        return
    min_spacing = math.ceil(LABEL_FONT_SIZE * 1.15 / 72 / plate_width)
    visible: list[TextLabel] = []
    occupied: set[int] = set()
    for x in sorted(range(len(plates)), key=lambda x: not get_verdict_style(plates[x]).symbol):
        if x not in occupied:
            visible.append((x, 0, *labels[x]))
            occupied.update(range(x - min_spacing + 1, x + min_spacing))
    offset_transform = offset_copy(axis_transform, axes.get_figure(root=True), x=-0.035, y=-0.06)
    axes.add_artist(LabelCollection(visible, offset_transform, angle=-90))


def _compute_max_label_width(plates: Sequence[PlateRow]) -> float:
    return max(len(format_plate_label(plate)[0]) for plate in plates) * CHARACTER_WIDTH
