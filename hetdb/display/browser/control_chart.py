"""The QC control chart: one measure of every plate, with its verdict."""

import math
from typing import Any

import numpy as np

from hetdb.display.browser.drawing import SELECTED_COLOUR, Axis, Drawing, compute_step_outline
from hetdb.display.browser.measures import LABELS, format_compact
from hetdb.display.browser.selection import Selection
from hetdb.display.browser.snapshot import Array, Record, Snapshot
from hetdb.display.browser.state import encode_link
from hetdb.display.colours import DARK_GREY, GREEN, STATUS_COLOURS, VERMILION
from hetdb.display.formatting import truncate_label
from hetdb.errors import format_count

VERDICT_COLOURS = STATUS_COLOURS | {"accepted": GREEN, "rejected": DARK_GREY}
_VERDICT_MARKERS = {
    "failed": ("triangle", 9),
    "accepted": ("diamond", 12),
    "rejected": ("square", 7),
}
_LIMIT_COLUMNS = {
    "qc_ks": "max_qc_ks",
    "z_prime": "min_z_prime",
    "signal_to_background": "min_signal_to_background",
}


def draw_control_chart(selection: Selection, selected_counts: Array) -> Drawing:
    """Draw the chart. `selected_counts` has the number of selected wells by plate number."""
    snapshot, state = selection.snapshot, selection.state
    measure, rows = state.chart_measure, snapshot.plates
    values = np.array([plate[measure] for plate in rows], float)
    limits: set[Any] = {plate.get(_LIMIT_COLUMNS.get(measure, "")) for plate in rows} - {None}
    if np.isnan(values).all():
        return Drawing.from_message(f"No plate has a {LABELS[measure]}:", "it needs control wells.")
    x = np.arange(len(rows))
    y = Axis.from_values([*values, *limits, *[0] * (measure == "qc_ks")], LABELS[measure], 0.15)
    drawing = Drawing(_build_plate_axis(snapshot), y)
    bar_counts = selected_counts[[plate["number"] for plate in rows]] * state.has_selection
    is_selected = np.array([plate["plate"] in state.plates for plate in rows])
    drawing.add_boxes(
        *(x - 0.5, x + 0.5, y.start, y.end),
        fill=SELECTED_COLOUR,
        alpha=np.where(is_selected, 0.15, 0),
        tooltip=[
            _format_plate_tooltip(plate, measure, count)
            for plate, count in zip(rows, bar_counts.tolist(), strict=True)
        ],
        link=[encode_link(toggle_on_plate=plate["plate"]) for plate in rows],
    )
    if bar_counts.any():
        edges, heights = compute_step_outline(
            np.arange(len(rows) + 1) - 0.5, bar_counts / bar_counts.max()
        )
        drawing.add_polygon(
            edges, y.start + heights * 0.12 * (y.end - y.start), fill=SELECTED_COLOUR, alpha=0.4
        )
    for limit in limits:
        drawing.add_line([-0.5, len(rows) - 0.5], [limit] * 2, colour=VERMILION, dash="dashed")
        style = {"colour": VERMILION, "baseline": "bottom"}
        drawing.add_texts(-0.5, limit, f" limit {format_compact(limit)}", **style)
    for verdict, colour in VERDICT_COLOURS.items():
        is_drawn = np.array([plate["verdict"] == verdict for plate in rows]) & np.isfinite(values)
        marker, size = _VERDICT_MARKERS.get(verdict, ("circle", 6))
        size = size if len(rows) <= 150 else size // 2
        drawing.add_points(x[is_drawn], values[is_drawn], colour=colour, marker=marker, size=size)
    return drawing


def _build_plate_axis(snapshot: Snapshot) -> Axis:
    rows = snapshot.plates
    stride = math.ceil(len(rows) / 4)
    tick_indices = range(stride // 2, len(rows), stride)
    ticks = {
        float(index): truncate_label(rows[index]["plate"], 11, snapshot.plate_names)
        for index in tick_indices
    }
    return Axis(-0.5, len(rows) - 0.5, "Plates, by date and name", ticks)


def _format_plate_tooltip(plate: Record, measure: str, selected_count: int) -> str:
    lines = [
        f"{plate['plate']}: {plate['verdict']}" + " (reference plate)" * plate["is_reference"],
        f"{LABELS[measure]} {format_compact(plate[measure])}",
        plate["reasons"],
        plate["review"] and f"{plate['review']} by {plate['reviewer']}: {plate['review_reason']}",
        f"{format_count(selected_count, 'well')} selected" if selected_count else None,
    ]
    return "\n".join(filter(None, lines))
