"""The control chart: QC-KS, Z′ and S/B by plate, against their limits."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hetdb.display.colours import DARK_GREY, GREY, LIGHT_GREY, VERMILION
from hetdb.display.formatting import format_significant, truncate_label
from hetdb.display.plots.qc.axes_layout import (
    LabelCollection,
    add_axes_in_inches,
    compute_label_height,
    draw_plate_labels,
)
from hetdb.display.plots.qc.readout_data import ReadoutData, get_plate_names, get_reviewed_status
from hetdb.display.plots.qc.verdict_styles import VERDICT_STYLES
from hetdb.display.plots.style import attach_hover_data, create_figure
from hetdb.errors import InputError, format_suggestions

_LEFT, _WIDTH, _TOP, _GAP = 0.6, 8.45, 0.5, 0.42
_MAX_MARKERS = 150
_MAX_BATCH_LABELS = 12


class _Line(NamedTuple):
    label: str
    heights: np.ndarray  # One for each plate, since each batch has its own limits.
    colour: str
    style: str


class _Panel(NamedTuple):
    title: str
    height: float
    limit_column: str
    # Lower values are clipped to this, so that one outlier does not compress the axis.
    min_value: float


_PANELS = {
    "qc_ks": _Panel("QC-KS: lower is better", 1.9, "max_qc_ks", 0),
    "z_prime": _Panel("Z′: higher is better", 1.1, "min_z_prime", -2),
    "signal_to_background": _Panel("S/B: higher is better", 1.1, "min_signal_to_background", 0),
}


def list_chart_measures(readout: ReadoutData) -> list[str]:
    """Return the chart's measures that are defined for at least one plate."""
    return [name for name in _PANELS if np.isfinite(readout.get_plate_values(name)).any()]


def draw_control_chart(readout: ReadoutData, measure: str | None = None) -> Figure:
    """QC-KS, Z′ and S/B by plate, with their limits; or one `measure` of them."""
    if measure not in (None, *_PANELS):
        raise InputError(
            f'there is no measure "{measure}". {format_suggestions(str(measure), _PANELS)}'
        )
    measures = [name for name in list_chart_measures(readout) if measure in (None, name)]
    if not measures:
        raise InputError(f"{readout.name} has no {measure or 'QC-KS'}: it needs control wells.")
    plates = readout.plates
    plate_width = _WIDTH / len(plates)
    bottom = _TOP + sum(_PANELS[name].height + _GAP for name in measures) - _GAP
    figure = create_figure(bottom + compute_label_height(plates, plate_width), auto_layout=False)
    top = _TOP
    for name in measures:
        axes = add_axes_in_inches(figure, _LEFT, top, _WIDTH, _PANELS[name].height)
        _draw_panel(axes, readout, name)
        top += _PANELS[name].height + _GAP
    draw_plate_labels(axes, plates, plate_width)
    _draw_legend(figure, set(map(get_reviewed_status, plates)))
    attach_hover_data(
        figure, (_LEFT, _TOP, _WIDTH, bottom - _TOP), get_plate_names(plates), len(plates)
    )
    return figure


def _draw_panel(axes: Axes, readout: ReadoutData, name: str) -> None:
    panel, values = _PANELS[name], readout.get_plate_values(name)
    statuses = np.array(list(map(get_reviewed_status, readout.plates)))
    x, y = np.arange(len(values)), np.maximum(values, panel.min_value)
    lines = [_build_line(readout, "limit", panel.limit_column, VERMILION, "--")]
    if name == "qc_ks":
        lines.append(_build_line(readout, "median", "median_qc_ks", GREY, "-"))
    lines = [line for line in lines if np.isfinite(line.heights).any()]

    all_heights = np.concatenate([y, *(line.heights for line in lines), [0]])
    heights = all_heights[np.isfinite(all_heights)].tolist()
    low, high = min(heights), max(*heights, 1 if name == "z_prime" else 1e-3)
    margin = (high - low) * 0.07
    axes.set(xlim=(-0.5, len(x) - 0.5), ylim=(low - margin * (low < 0), high + margin), xticks=[])
    title_suffix = (
        f" (drawn at {format_significant(panel.min_value)} if lower)"
        if (values < panel.min_value).any()
        else ""
    )
    axes.set_title(panel.title + title_suffix)
    for start, end in _find_true_runs(readout.get_plate_values("is_reference") == 1):
        axes.axvspan(start - 0.5, end - 0.5, color=LIGHT_GREY, alpha=0.6, linewidth=0)
    starts = _find_batch_starts(readout)
    edges = np.column_stack([starts, [*starts[1:], len(x)]]).ravel() - 0.5
    for line in lines:
        line_heights = line.heights[starts].repeat(2)
        axes.plot(edges, line_heights, color=line.colour, linestyle=line.style, linewidth=0.9)
    for start in starts if 1 < len(starts) <= _MAX_BATCH_LABELS else ():
        axes.axvline(start - 0.5, color=GREY, linewidth=0.6)
        batch = f" {truncate_label(readout.plates[start]['batch'] or '', 16)}"
        axes.text(start - 0.5, 1, batch, va="top", color=GREY, transform=axes.get_xaxis_transform())
    labels, min_baseline = [], -np.inf
    for height, text in sorted(
        (line.heights[-1], line.label) for line in lines if np.isfinite(line.heights[-1])
    ):
        baseline = max(height - margin / 3, min_baseline)
        labels.append((1.008, baseline, f"{text} {format_significant(height)}", DARK_GREY))
        min_baseline = baseline + margin * 1.1
    axes.add_artist(LabelCollection(labels, axes.get_yaxis_transform()))
    for status in VERDICT_STYLES:
        if (mask := (statuses == status) & np.isfinite(y)).any():
            _draw_points(axes, x[mask], y[mask], status)


def _build_line(readout: ReadoutData, label: str, column: str, colour: str, style: str) -> _Line:
    heights = [(readout.constants | plate)[column] for plate in readout.plates]
    return _Line(label, np.array(heights, float), colour, style)


def _find_batch_starts(readout: ReadoutData) -> list[int]:
    """Return the index at which each run of plates of one batch starts."""
    batches = [plate["batch"] for plate in readout.plates]
    return [index for index, name in enumerate(batches) if not index or name != batches[index - 1]]


def _draw_points(axes: Axes, x: np.ndarray, y: np.ndarray, status: str) -> None:
    if len(x) <= _MAX_MARKERS:
        axes.plot(x, y, clip_on=False, **_get_marker_style(status))
        return
    # In SVG, one path of short round strokes is a fifth of the size of as many markers.
    segment_x = np.column_stack([x - 0.3, x + 0.3, np.full(len(x), np.nan)]).ravel()
    colour = VERDICT_STYLES[status].marker_colour
    axes.plot(segment_x, y.repeat(3), color=colour, linewidth=2, solid_capstyle="round", snap=False)


def _get_marker_style(status: str) -> dict:
    style = VERDICT_STYLES[status]
    return {
        "marker": style.marker,
        "markersize": style.marker_size,
        "markeredgewidth": 0,
        "linestyle": "none",
        "color": style.marker_colour,
    }


def _find_true_runs(flags: np.ndarray) -> np.ndarray:
    """Return the start index and exclusive end index of each run of true values in `flags`."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _draw_legend(figure: Figure, statuses: set[str]) -> None:
    handles = [
        Line2D([], [], label=VERDICT_STYLES[status].legend, **_get_marker_style(status))
        for status in VERDICT_STYLES
        if status in statuses
    ]
    handles.append(Line2D([], [], label="reference plates", color=LIGHT_GREY, linewidth=8))
    anchor = ((_LEFT + _WIDTH) / figure.get_figwidth(), 1)
    figure.legend(
        handles=handles, loc="upper right", bbox_to_anchor=anchor, ncols=6, handlelength=1
    )
