"""The histo-box plot: a histogram, mirrored about a vertical axis, with a box plot over it.

From "A metric and workflow for quality control in the analysis of heterogeneity in phenotypic
profiles and screens".
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.collections import PolyCollection
from numpy.typing import ArrayLike

from hetdb.display.colours import BLUE, DARK_GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TAPER_BINS = 8


def draw_histo_boxes(
    axes: Axes,
    counts: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    positions: ArrayLike | None = None,
    colour: str | Sequence[str] = BLUE,
    width: float = 0.86,
) -> None:
    """Draw each row of `counts` as a vertical histo-box, at x = 0, 1, 2... or at `positions`.

    A row counts the cells below `low`, in equal bins up to `high`, and above it, as stored
    histograms do; `low` and `high` may differ by row. The cells outside are drawn as a taper at
    that end, because a flat end means clipping. The box spans the quartiles, which are
    interpolated within their bins.
    """
    rows = np.atleast_2d(np.asarray(counts, dtype=float))
    x = np.arange(len(rows)) if positions is None else np.asarray(positions, dtype=float)
    edges = compute_bin_edges(rows, low, high)
    colours = np.broadcast_to(np.asarray(colour), len(rows))
    is_drawable = (rows.sum(axis=1) > 0) & np.isfinite(edges).all(axis=1)
    if not is_drawable.any():
        return
    rows, x, edges = rows[is_drawable], x[is_drawable], edges[is_drawable]
    taper_bases = 2 * rows[:, [0, -1]] / MAX_TAPER_BINS
    max_counts = np.hstack([rows[:, 1:-1], taper_bases]).max(axis=1, keepdims=True)
    half_widths = rows / max_counts * width / 2
    outlines = list(map(_compute_outline, x, half_widths, edges, strict=True))
    axes.add_collection(
        PolyCollection(outlines, facecolors=colours[is_drawable].tolist(), linewidths=0)
    )
    q1, median, q3 = interpolate_quantiles(rows, edges, (0.25, 0.5, 0.75)).T
    left, right, separator = x - width / 5, x + width / 5, np.full(len(x), np.nan)
    box_x = np.column_stack([left, right, right, left, left, separator])
    box_y = np.column_stack([q1, q1, q3, q3, q1, separator])
    axes.plot(box_x.ravel(), box_y.ravel(), color=DARK_GREY, linewidth=0.5)
    median_x = np.column_stack([x - width / 3, x + width / 3, separator])
    axes.plot(
        median_x.ravel(), median.repeat(3), color=DARK_GREY, linewidth=1.2, solid_capstyle="butt"
    )


def compute_bin_edges(counts: np.ndarray, low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """Return each row's bin edges, giving the two outer bins the width of the others."""
    row_count, bin_count = counts.shape
    start, end = (
        np.broadcast_to(np.asarray(v, dtype=float), row_count)[:, None] for v in (low, high)
    )
    return start + (end - start) * np.arange(-1, bin_count) / (bin_count - 2)


def interpolate_quantiles(
    counts: np.ndarray, edges: np.ndarray, probabilities: Sequence[float]
) -> np.ndarray:
    """Return each row's quantiles at `probabilities`, interpolated linearly within a bin."""
    cumulative = counts.cumsum(axis=1)
    target_counts = cumulative[:, -1:] * np.asarray(probabilities)
    bins = (cumulative[:, None, :] < target_counts[:, :, None]).sum(axis=2)
    row = np.arange(len(counts))[:, None]
    excess_counts = cumulative[row, bins] - target_counts
    excess_fraction = excess_counts / np.maximum(counts[row, bins], 1e-300)
    return edges[row, bins + 1] - excess_fraction * (edges[row, bins + 1] - edges[row, bins])


def _compute_outline(x: float, half_widths: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return a mirrored histogram's vertices, with widths rounded to 60 levels to merge steps."""
    unit = max(half_widths[1:-1].max(), half_widths.max() / MAX_TAPER_BINS) / 60
    steps = np.round(half_widths / unit) * unit
    bottom, top = _compute_taper(steps[0], steps[1]), _compute_taper(steps[-1], steps[-2])
    steps[0], steps[-1] = bottom[0], top[0]
    change_indices = np.flatnonzero(np.diff(steps))
    offsets = np.column_stack([steps[change_indices], steps[change_indices + 1]]).ravel()
    y = edges[change_indices + 1].repeat(2)
    bin_width = edges[1] - edges[0]
    if bottom[0]:
        offsets = np.concatenate([[0, bottom[0]], offsets])
        y = np.concatenate([[edges[1] - bottom[1] * bin_width, edges[1]], y])
    if top[0]:
        offsets = np.concatenate([offsets, [top[0], 0]])
        y = np.concatenate([y, [edges[-2], edges[-2] + top[1] * bin_width]])
    return np.column_stack(
        [np.concatenate([x + offsets, x - offsets[::-1]]), np.concatenate([y, y[::-1]])]
    )


def _compute_taper(outer_half_width: float, inner_half_width: float) -> tuple[float, float]:
    """Return the half-width and the length, in bins, of a triangle with an outer bin's area.

    Its base continues the adjacent bin, unless it would then be longer than `MAX_TAPER_BINS`.
    """
    if not outer_half_width:
        return 0, 0
    base = max(inner_half_width, 2 * outer_half_width / MAX_TAPER_BINS)
    return base, 2 * outer_half_width / base
