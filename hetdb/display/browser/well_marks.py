"""The symbols on a plate map's wells: controls, hits, flags and exclusions."""

from typing import Any, NamedTuple

import numpy as np

from hetdb.display.browser.drawing import TRANSPARENT
from hetdb.display.browser.snapshot import Array
from hetdb.display.colours import DARK_GREY, VERMILION


class WellMark(NamedTuple):
    """A Bokeh `marker` for the wells that meet the SQL `condition`; `symbol` is its legend."""

    label: str
    symbol: str
    condition: str
    marker: str
    # None is white or dark grey, whichever contrasts with the well.
    fill: str | None = TRANSPARENT
    edge: str | None = None
    # From the well's centre towards its top right corner, in wells.
    offset: float = 0


_WELL_MARKS = (
    WellMark("negative control", "−", "role = 'negative' and not is_excluded", "dash"),
    WellMark("positive control", "+", "role = 'positive' and not is_excluded", "cross"),
    WellMark("other control", "□", "role = 'control' and not is_excluded", "square"),
    WellMark("excluded", "×", "is_excluded", "x"),
    WellMark("flagged", "▲", "flags is not null", "triangle", VERMILION, "white", 0.22),
)
_MARKS_BY_COLUMN = {
    "hit": WellMark("hit", "●", "hit is not null", "circle", None, TRANSPARENT),
    "is_target_hit": WellMark("hit target", "◇", "is_target_hit", "diamond"),
}
_MARKER_SCALES = {"circle": 0.7, "diamond": 1.4, "square": 0.8, "triangle": 1.1}


def list_well_marks(columns: list[str]) -> list[WellMark]:
    """Return the marks that apply to a relation of wells with `columns`, in drawing order."""
    return [*(mark for name, mark in _MARKS_BY_COLUMN.items() if name in columns), *_WELL_MARKS]


def build_mark_glyphs(
    marks: list[WellMark], has_mark: Array, is_dark: Array
) -> tuple[Array, Array, Array, dict[str, Any]]:
    """Return the well index, offset, relative size and glyph options of each symbol.

    `has_mark` has a row for each well and a column for each of `marks`.
    """
    mark_indices, well_indices = np.nonzero(has_mark.T)
    drawn = [marks[index] for index in mark_indices]
    contrasts = np.where(is_dark[well_indices], "white", DARK_GREY).tolist()
    options = {
        "marker": [mark.marker for mark in drawn],
        "colour": [mark.fill or colour for mark, colour in zip(drawn, contrasts, strict=True)],
        "edge": [mark.edge or colour for mark, colour in zip(drawn, contrasts, strict=True)],
    }
    offsets = np.array([mark.offset for mark in drawn])
    scales = np.array([_MARKER_SCALES.get(mark.marker, 1) for mark in drawn])
    return well_indices, offsets, scales, options
