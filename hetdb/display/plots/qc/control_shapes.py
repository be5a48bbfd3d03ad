"""Histo-box plots of each plate's pooled controls, before and after normalization."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hetdb.display.colours import GREY, LIGHT_GREY
from hetdb.display.plots.histo_box import (
    MAX_TAPER_BINS,
    compute_bin_edges,
    draw_histo_boxes,
    interpolate_quantiles,
)
from hetdb.display.plots.qc.axes_layout import (
    add_axes_in_inches,
    compute_label_height,
    draw_plate_labels,
)
from hetdb.display.plots.qc.readout_data import (
    SELECTED_PLATES_SQL,
    PlateNames,
    PlateRow,
    ReadoutData,
    get_plate_names,
)
from hetdb.display.plots.qc.verdict_styles import get_verdict_style
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError

MAX_HISTO_BOX_PLATES = 120

_PLATES_PER_ROW = 40
_LEFT, _WIDTH, _TITLE_HEIGHT, _HEIGHT = 0.6, 9.35, 0.36, 1.25
_POOLED_COUNTS_SQL = f"""
    select position, bin, sum(cell_count)::double as cell_count
    from (
        select position, unnest(range(62)) as bin, unnest(counts) as cell_count
        from packed.histograms
        inner join well_metrics using (plate, well, readout)
        inner join {SELECTED_PLATES_SQL} using (plate)
        where readout = $2 and role = coalesce($3, role) and is_usable
    )
    group by all
"""
_REFERENCE_COUNTS_SQL = """
    select n_cells from reference_histograms where readout = ? and role = ?
    qualify rank() over (order by batch_order) = 1 order by bin
"""


def list_control_roles(readout: ReadoutData) -> list[str]:
    """Return the control roles that `readout` has, the signal role first."""
    roles = (readout.constants["signal_role"], readout.constants["background_role"])
    return [role for role in roles if role]


def draw_control_histo_boxes(
    readout: ReadoutData, role: str | None = None, plates: PlateNames = None
) -> Figure:
    """Each plate's controls of one `role`, before and after normalization, by the reference."""
    roles = list_control_roles(readout)
    if role is not None and role not in roles:
        raise InputError(f'{readout.name} has no "{role}" controls.')
    role = role or next(iter(roles), None)
    low, high = readout.constants["histogram_low"], readout.constants["histogram_high"]
    if low is None:
        raise InputError(f"{readout.name} has no values to draw.")
    selected = readout.select_plates(plates, MAX_HISTO_BOX_PLATES)
    parameters = [get_plate_names(selected), readout.name, role]
    pooled = readout.con.execute(_POOLED_COUNTS_SQL, parameters).fetchnumpy()
    counts = np.zeros((len(selected), 62))
    counts[pooled["position"], pooled["bin"]] = pooled["cell_count"]
    reference_rows = readout.con.execute(_REFERENCE_COUNTS_SQL, [readout.name, role]).fetchnumpy()
    reference = _ReferenceHistogram(reference_rows["n_cells"], low, high)

    bounds = np.tile([[low], [high]], len(selected))
    scale, shift = np.array([(p["scale"], p["shift"]) for p in selected], dtype=float).T
    title = f"{role.capitalize()} controls" if role else "All wells"
    if readout.constants["normalization"] == "none":
        bounds_by_title = {f"{title}, not normalized": bounds}
    else:
        bounds_by_title = {
            f"{title}, as measured": (bounds - shift) / scale,
            f"{title}, normalized": bounds,
        }
    return _draw_plate_rows(selected, counts, bounds_by_title, reference)


class _ReferenceHistogram:
    """The reference distribution, which is drawn at the start of each row."""

    def __init__(self, counts: np.ndarray, low: float, high: float) -> None:
        self.counts = counts.reshape(-1, 62).astype(float)
        self.low, self.high = low, high

    def draw_distribution(self, axes: Axes) -> None:
        if len(self.counts):
            edges = compute_bin_edges(self.counts, self.low, self.high)
            q1, median, q3 = interpolate_quantiles(self.counts, edges, (0.25, 0.5, 0.75))[0]
            axes.axhspan(q1, q3, color=LIGHT_GREY, alpha=0.7, linewidth=0, zorder=0)
            axes.axhline(median, color=GREY, linewidth=0.6, zorder=0.5)
            draw_histo_boxes(axes, self.counts, self.low, self.high, [0], GREY)


def _draw_plate_rows(
    plates: Sequence[PlateRow],
    counts: np.ndarray,
    bounds_by_title: dict[str, np.ndarray],
    reference: _ReferenceHistogram,
) -> Figure:
    reference_slots = [{"plate": "ref.", "status": ""}] * len(reference.counts)
    row_count = math.ceil(len(plates) / _PLATES_PER_ROW)
    plates_per_row = math.ceil(len(plates) / row_count)
    slot_count = plates_per_row + len(reference_slots)
    slot_width = min(_WIDTH / slot_count, 1.8)
    height = _HEIGHT * (1.3 if row_count == 1 else 1)
    row_height = (
        len(bounds_by_title) * (_TITLE_HEIGHT + height)
        + compute_label_height([*reference_slots, *plates], slot_width)
        + 0.08
    )
    figure = create_figure(row_count * row_height, auto_layout=False)
    fills = [get_verdict_style(plate).fill_colour for plate in plates]
    limits = {
        title: _compute_y_limits(counts, bounds, reference)
        for title, bounds in bounds_by_title.items()
    }
    for row in range(row_count):
        span = slice(row * plates_per_row, (row + 1) * plates_per_row)
        x = np.arange(len(plates[span])) + len(reference_slots)
        for panel_index, (title, bounds) in enumerate(bounds_by_title.items()):
            top = row * row_height + panel_index * (_TITLE_HEIGHT + height) + _TITLE_HEIGHT
            axes = add_axes_in_inches(figure, _LEFT, top, slot_width * slot_count, height)
            axes.set(xlim=(-0.6, slot_count - 0.4), ylim=limits[title], xticks=[], title=title)
            reference.draw_distribution(axes)
            draw_histo_boxes(axes, counts[span], bounds[0, span], bounds[1, span], x, fills[span])
        draw_plate_labels(axes, [*reference_slots, *plates[span]], slot_width)
    return figure


def _compute_y_limits(
    counts: np.ndarray, bounds: np.ndarray, reference: _ReferenceHistogram
) -> tuple[float, float]:
    """Return y limits that cover nearly all cells, except those of a far outlying plate."""
    rows = np.vstack([counts, reference.counts])
    lows = np.append(bounds[0], [reference.low] * len(reference.counts))
    highs = np.append(bounds[1], [reference.high] * len(reference.counts))
    edges = compute_bin_edges(rows, lows, highs)
    is_drawable = (rows.sum(axis=1) > 0) & np.isfinite(edges).all(axis=1)
    if not is_drawable.any():
        return reference.low, reference.high
    rows, edges = rows[is_drawable], edges[is_drawable]
    tails = interpolate_quantiles(rows, edges, (0.002, 0.998))
    # A quantile in an outer bin stands for a taper, which would look clipped if the axis cut it.
    taper_lengths = MAX_TAPER_BINS * (edges[:, 1] - edges[:, 0])
    tails[:, 0] -= taper_lengths * (tails[:, 0] < edges[:, 1])
    tails[:, 1] += taper_lengths * (tails[:, 1] > edges[:, -2])
    span = reference.high - reference.low
    low = max(tails.min(), np.median(tails[:, 0]) - 3 * span)
    high = min(tails.max(), np.median(tails[:, 1]) + 3 * span)
    if 0 < low < (high - low) / 4:
        return 0, high + span / 60
    return low - span / 60, high + span / 60
