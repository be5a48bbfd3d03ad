"""Passed against failed plates, as in figure 4 of the paper on QC-KS."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hetdb.display.colours import FAILED_TEXT_COLOUR, GREY, STATUS_COLOURS
from hetdb.display.plots.qc.axes_layout import LabelCollection, add_axes_in_inches
from hetdb.display.plots.qc.heat_maps import MEASURE_LABELS
from hetdb.display.plots.qc.readout_data import SELECTED_PLATES_SQL, ReadoutData, get_plate_names
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError

_COMPARED_MEASURES = ["qc_ks", "n_cells", "pct_active", "qe", "nnrm", "pct_outliers"]
_PLATE_MEANS_SQL = f"""
    select position, avg(columns({_COMPARED_MEASURES})) as '\\0'
    from well_metrics inner join {SELECTED_PLATES_SQL} using (plate)
    where readout = $2 and role = $3 and is_usable
    group by position
"""
_BIN_COUNT = 36


def has_passed_and_failed_plates(readout: ReadoutData) -> bool:
    """Return whether there are passed and failed plates whose controls can be compared."""
    measured = (plate for plate in readout.plates if plate["qc_ks"] is not None)
    return {"passed", "failed"} <= {plate["status"] for plate in measured}


def draw_passed_failed(readout: ReadoutData) -> Figure:
    """Passed against failed plates: their controls' QC-KS, cell count and indices."""
    if not has_passed_and_failed_plates(readout):
        raise InputError(f"{readout.name} needs both passed and failed plates for a comparison.")
    parameters = [get_plate_names(readout.plates), readout.name, readout.constants["signal_role"]]
    means = readout.con.execute(_PLATE_MEANS_SQL, parameters).fetchnumpy()
    statuses = np.array([plate["status"] for plate in readout.plates])[means["position"]]
    figure = create_figure(3.9, auto_layout=False)
    for index, measure in enumerate(_COMPARED_MEASURES):
        axes = add_axes_in_inches(figure, 0.2 + index % 3 * 3.3, 0.3 + index // 3 * 1.95, 2.9, 1.3)
        axes.set(title=MEASURE_LABELS[measure], yticks=[], ylim=(-1.4, 1.4))
        axes.spines["left"].set_visible(False)
        _draw_panel(axes, np.ma.filled(means[measure], np.nan), statuses)
    return figure


def _draw_panel(axes: Axes, values: np.ndarray, statuses: np.ndarray) -> None:
    """Draw histograms of passed plates above the axis and failed ones below, each of height 1."""
    is_finite = np.isfinite(values)
    # The bins start at zero, or a negligible difference would span the whole panel.
    edges = np.linspace(0, values[is_finite].max(initial=0) or 1, _BIN_COUNT + 1)
    axes.axhline(0, color=GREY, linewidth=0.6)
    labels = []
    for status, sign, text_colour in (
        ("passed", 1, STATUS_COLOURS["passed"]),
        ("failed", -1, FAILED_TEXT_COLOUR),
    ):
        counts, _ = np.histogram(values[is_finite & (statuses == status)], edges)
        heights = sign * counts / counts.max(initial=1)
        axes.stairs(heights, edges, fill=True, color=STATUS_COLOURS[status], linewidth=0)
        labels.append((0, 0.47 + sign * 0.45, f"{counts.sum():,} {status}", text_colour))
    axes.add_artist(LabelCollection(labels, axes.transAxes))
