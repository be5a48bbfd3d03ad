"""Plots of dose-response curves, and of distributions along the doses."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hetdb.display.colours import BLUE, DARK_GREY, GREY, PALETTE, ROLE_COLOURS
from hetdb.display.formatting import truncate_label
from hetdb.display.plots.histo_box import draw_histo_boxes
from hetdb.display.plots.queries import (
    fetch_histogram_range,
    fetch_plot_columns,
    fetch_pooled_counts,
)
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError, format_suggestions
from hetdb.store.statements import Connection, fetch_column, fetch_records

DOSE_POSITIONS = ["<<", "<", "~", ">", ">>"]
# The statuses whose doses have a position relative to the IC50.
POSITIONED_STATUSES = ("fitted", "uncertain", "above_range", "below_range")

_FITS_SQL = f"""
    select *, concat_ws(
        if(second_agent is null, ', ', ' '), coalesce(treatment, 'unnamed'), nullif(context, '')
    ) as name
    from dose_response
    where readout = $1 and measure = $2 and rss is not null and ($3::text is null or treatment = $3)
    order by status != 'fitted', status != 'uncertain', status not in {POSITIONED_STATUSES},
        status = 'flat', ec50, treatment, context
    limit $4
"""
_POINTS_SQL = """
    select treatment, context, dose, if($2 = 'mean', mean, pct_active) as response
    from dose_response_points
    where readout = $1 and response is not null and dose is not null
        and (treatment is null or list_contains($3::text[], treatment))
"""
_ALIGNED_WELLS_SQL = """
    with plotted_curves as (
        select unnest($2::text[]) as treatment, unnest($3::text[]) as context,
            unnest(range(len($2))) as curve_index
    )
    select plate, well, wells.readout,
        6 * curve_index + list_position($4, dose_position) as position
    from analysis_wells as wells
    inner join dose_positions as doses
        on wells.readout = doses.readout and wells.dose = doses.dose
        and wells.treatment is not distinct from doses.treatment
        and replicate_context(wells.treatment, replicate_group) = doses.context
    inner join plotted_curves
        on doses.treatment is not distinct from plotted_curves.treatment
        and doses.context = plotted_curves.context
    where wells.readout = $1 and is_usable and dose_position is not null
"""


def draw_dose_response(
    con: Connection,
    readout: str,
    treatment: str | None = None,
    measure: str = "mean",
    most: int = 6,
) -> Figure:
    """The wells and fitted curve of one compound, or of the most potent."""
    fits = _fetch_fits(con, readout, measure, treatment, most)
    names = [fit["treatment"] for fit in fits]
    points = fetch_plot_columns(con, "dose-response", _POINTS_SQL, readout, measure, names)
    column_count = min(3, len(fits))
    row_count = -(-len(fits) // column_count)
    figure = create_figure(2.5 * row_count + 0.3, width=max(5, 10 * column_count / 3))
    for index, fit in enumerate(fits):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        in_curve = (points["treatment"] == fit["treatment"]) & (points["context"] == fit["context"])
        _draw_curve(con, axes, fit, points["dose"][in_curve], points["response"][in_curve])
        if index % column_count == 0:
            axes.set_ylabel(f"mean {truncate_label(readout)}" if measure == "mean" else "%Active")
    return figure


def draw_dose_distributions(
    con: Connection, readout: str, treatment: str | None = None, most: int = 4
) -> Figure:
    """The pooled cells at doses below, near and above each compound's IC50."""
    fits = _fetch_fits(con, readout, "mean", treatment, most)
    fits = [fit for fit in fits if fit["status"] in POSITIONED_STATUSES]
    treatments, contexts = [fit["treatment"] for fit in fits], [fit["context"] for fit in fits]
    parameters = (readout, treatments, contexts, DOSE_POSITIONS)
    query = f"select distinct position from ({_ALIGNED_WELLS_SQL}) order by position"
    positions = fetch_plot_columns(con, "dose-response", query, *parameters)["position"]
    figure = create_figure(3.0, width=max(5, min(10, 2.5 * len(fits))))
    axes = figure.add_subplot(
        ylabel=truncate_label(readout, 40), xlabel="dose, relative to the IC50"
    )
    colours = [PALETTE[position // 6 % len(PALETTE)] for position in positions]
    counts = fetch_pooled_counts(con, _ALIGNED_WELLS_SQL, *parameters)
    draw_histo_boxes(axes, counts, *fetch_histogram_range(con, readout), positions, colours)
    axes.set_xticks(positions, [DOSE_POSITIONS[position % 6 - 1] for position in positions])
    for index, fit in enumerate(fits):
        title_style: dict[str, Any] = {
            "transform": axes.get_xaxis_transform(),
            "ha": "center",
            "weight": "bold",
        }
        axes.text(6 * index + 3, 1.02, truncate_label(fit["name"]), **title_style)
    return figure


def _fetch_fits(
    con: Connection, readout: str, measure: str, treatment: str | None, max_count: int
) -> list[dict[str, Any]]:
    if measure not in ("mean", "pct_active"):
        raise InputError(f'there is no measure "{measure}". Choose mean or pct_active.')
    if fits := fetch_records(con, _FITS_SQL, readout, measure, treatment, max(1, int(max_count))):
        return fits
    fitted_treatments = fetch_column(
        con, "select distinct treatment from dose_response where rss is not null"
    )
    if treatment and any(fitted_treatments):
        suggestions = format_suggestions(treatment, filter(None, fitted_treatments))
        raise InputError(f'"{treatment}" has no curve. {suggestions}')
    raise InputError("there is no curve to draw. Run `hetdb dose-response`, and see what it says.")


def _draw_curve(
    con: Connection, axes: Axes, fit: dict[str, Any], doses: np.ndarray, responses: np.ndarray
) -> None:
    """Draw `responses` and `fit` against log10 dose, with dose zero separately on the left."""
    low, high = np.log10([fit["lowest_dose"], fit["highest_dose"]])
    zero_dose_x, is_dosed = low - 0.18 * (high - low), doses > 0
    marker_style: dict[str, Any] = {"markersize": 3, "markeredgewidth": 0, "alpha": 0.7}
    axes.plot(np.log10(doses[is_dosed]), responses[is_dosed], "o", color=DARK_GREY, **marker_style)
    zero_dose_xs = np.full((~is_dosed).sum(), zero_dose_x)
    axes.plot(
        zero_dose_xs, responses[~is_dosed], "o", color=ROLE_COLOURS["negative"], **marker_style
    )
    exponents = np.arange(np.ceil(low), np.floor(high) + 1)
    ticks = exponents[:: -(-len(exponents) // 5)] if len(exponents) > 1 else [low, high]
    labels = {tick: f"{10.0**tick:.4g}" for tick in ticks}
    if len(zero_dose_xs):
        labels[zero_dose_x] = "0"
    axes.set_xticks(list(labels), list(labels.values()))
    axes.set_xlabel(f"dose ({fit['dose_unit']})" if fit["dose_unit"] else "dose")
    subtitle = fit["reason"]
    if fit["ec50"] is not None:
        log_doses = np.linspace(low, high, 80)
        coefficients = [fit[name] for name in ("bottom", "top", "ec50", "hill", "direction")]
        query = "select fitted_response(unnest(?), ?, ?, ?, ?, ?)"
        fitted_responses = fetch_column(con, query, (10**log_doses).tolist(), *coefficients)
        axes.plot(log_doses, fitted_responses, color=BLUE)
        start = np.log10(fit["ec50_low"]) if fit["ec50_low"] else low
        end = np.log10(fit["ec50_high"]) if fit["ec50_high"] else high
        axes.axvspan(max(start, low), min(end, high), color=BLUE, alpha=0.15, linewidth=0)
        bounds = (f"{fit[end]:.3g}" if fit[end] else "open" for end in ("ec50_low", "ec50_high"))
        subtitle = f"EC50 {fit['ec50']:.3g} ({' to '.join(bounds)}), Hill {fit['hill']:.2g}"
        subtitle += ", uncertain" if fit["status"] == "uncertain" else ""
    axes.set_title(truncate_label(fit["name"], 34), pad=15)
    axes.text(0, 1.02, subtitle, transform=axes.transAxes, color=GREY, fontsize=8)
