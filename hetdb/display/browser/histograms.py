"""The histograms of %Active and the three indices, on which a range can be dragged."""

import numpy as np

from hetdb.display.browser.drawing import (
    DEFAULT_COLOUR,
    HIGHLIGHT_COLOUR,
    MUTED_COLOUR,
    OPENED_COLOUR,
    SELECTED_COLOUR,
    Axis,
    Drawing,
    View,
    compute_step_outline,
)
from hetdb.display.browser.measures import (
    INDEX_DESCRIPTIONS,
    LABELS,
    compute_round_ceiling,
    format_compact,
)
from hetdb.display.browser.selection import Selection
from hetdb.display.browser.snapshot import Array
from hetdb.errors import format_count

BAR_COUNT = 40


def build_histograms_view(selection: Selection) -> View:
    return View({index: _draw_histogram(selection, index) for index in INDEX_DESCRIPTIONS}, {})


def get_index_maximum(selection: Selection, index: str) -> float | None:
    """Return the maximum of `index` over the units in scope; None if it is undefined for all."""

    def compute_maximum() -> float | None:
        values = selection.units.values[index][selection.in_scope]
        return None if np.isnan(values).all() else float(np.nanmax(values))

    return selection.get_cached(("maximum", index), compute_maximum)


def _draw_histogram(selection: Selection, index: str) -> Drawing:
    maximum, noun = get_index_maximum(selection, index), selection.units.noun
    if maximum is None:
        if index == "pct_active" and selection.in_scope.any():
            return Drawing.from_message("%Active needs", "control wells.")
        return Drawing.from_message(f"No {noun}", f"has a {LABELS[index]}.")
    edges = np.linspace(
        0, 100 if index == "pct_active" else compute_round_ceiling(maximum or 0.9), BAR_COUNT + 1
    )
    bar_indices = selection.get_cached(
        ("bars", index), lambda: _assign_bars(selection.units.values[index], edges)
    )
    total_counts, selected_counts = (
        np.bincount(bar_indices[mask], minlength=BAR_COUNT + 1)[:BAR_COUNT]
        for mask in (selection.in_scope, selection.is_selected)
    )
    drawing = Drawing(
        Axis.from_range(0, edges[-1], LABELS[index]),
        _build_sqrt_axis(int(total_counts.max()), noun),
    )
    has_selection, y_max = selection.state.has_selection, drawing.y.end
    tooltips = [
        f"{LABELS[index]} {format_compact(low)} to {format_compact(high)}\n"
        + format_count(total, noun)
        + f", {selected:,} selected" * has_selection
        for low, high, total, selected in zip(
            edges, edges[1:], total_counts, selected_counts, strict=False
        )
    ]
    drawing.add_boxes(edges[:-1], edges[1:], 0, y_max, alpha=0, tooltip=tooltips)
    if index in selection.state.ranges:
        low, high = selection.state.ranges[index]
        bounds = np.clip([low or 0, edges[-1] if high is None else high], 0, edges[-1])
        drawing.add_polygon(bounds.repeat(2), [0, y_max, y_max, 0], fill=HIGHLIGHT_COLOUR)
    drawing.add_polygon(
        *compute_step_outline(edges, np.sqrt(total_counts)),
        fill=MUTED_COLOUR if has_selection else DEFAULT_COLOUR,
    )
    if has_selection and selected_counts.any():
        drawing.add_polygon(
            *compute_step_outline(edges, np.sqrt(selected_counts)), fill=SELECTED_COLOUR
        )
    if selection.highlighted_id is not None:
        value = selection.units.values[index][selection.highlighted_id]
        if np.isfinite(value):
            drawing.add_line([value, value], [0, y_max], colour=OPENED_COLOUR, width=1.5)
    return drawing


def _assign_bars(values: Array, edges: Array) -> Array:
    """Return each value's bar index, or `BAR_COUNT` for NaN."""
    indices = np.searchsorted(edges[1:-1], values, side="right")
    return np.where(np.isnan(values), BAR_COUNT, indices).astype(np.uint8)


def _build_sqrt_axis(max_count: int, noun: str) -> Axis:
    """Return a square-root scale, on which a few wells still show beside thousands."""
    axis_max = 4 * int(compute_round_ceiling(max(max_count, 3) / 4) + 0.99)
    counts = (0, axis_max // 4, axis_max)
    ticks = {count**0.5: f"{count / 1000:g}k" if count >= 1000 else str(count) for count in counts}
    return Axis(0, axis_max**0.5, f"{noun.split()[-1].capitalize()}s (√)", ticks)
