"""Compares compounds across assays: their EC50s, or their effects along time."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from hetdb.display.colours import BLUE, DARK_GREY, GREY, HEAT_COLORMAP, PALETTE
from hetdb.display.formatting import format_significant, truncate_label
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError, format_suggestions
from hetdb.store.statements import Connection, fetch_records

type Row = dict[str, Any]

MAX_PANELS = 6
MAX_ASSAYS = 24
_PANELS_PER_ROW = 2
_CONTROL_LABEL = "% of negative control"
# The compounds that differ most between the assays come first.
_COMPOUNDS_SQL = """
    select treatment, context from assay_comparison where measurement = ?
    group by treatment, context
    order by
        count(ec50) > 1 desc, max(ec50_ratio) / min(ec50_ratio) desc,
        max(pct_of_control) - min(pct_of_control) desc, treatment, context
"""
_ROWS_SQL = """
    from {view} where measurement = ? and list_contains(?::varchar[], treatment)
    order by assay_order
"""


def draw_assay_comparison(
    con: Connection,
    measurement: str,
    treatment: Sequence[str] | str | None = None,
    show: str | None = None,
) -> Figure:
    """Compounds across the assays; `show` is ec50 (with ratios), time or effect."""
    if show not in (None, "ec50", "time", "effect"):
        raise InputError(f'show = "{show}": it must be ec50, time or effect.')
    compounds = _select_compounds(con, measurement, treatment)
    names = [name for name, _ in compounds]
    rows = fetch_records(con, _ROWS_SQL.format(view="assay_comparison"), measurement, names)
    has_times = any(row["assay_time"] is not None for row in rows)
    show = show or ("time" if has_times else "ec50" if any(r["ec50"] for r in rows) else "effect")
    if show == "time":
        if not has_times:
            raise InputError("the assays are not timepoints. Use show=ec50 or show=effect.")
        rows = fetch_records(con, _ROWS_SQL.format(view="assay_effects"), measurement, names)
    elif show == "ec50" and not any(row["status"] for row in rows):
        raise InputError("there are no curves to compare. Run `hetdb dose-response`.")
    elif show == "ec50" and treatment is None:
        fitted = {(row["treatment"], row["context"]) for row in rows if row["status"]}
        compounds = [compound for compound in compounds if compound in fitted]
    assay_count = min(MAX_ASSAYS, len({row["assay"] for row in rows}))
    panel_height = 2.7 if show == "time" else 0.9 + 0.27 * assay_count
    column_count = min(len(compounds), _PANELS_PER_ROW)
    row_count = math.ceil(len(compounds) / column_count)
    figure = create_figure(row_count * panel_height, 10 if column_count > 1 else 6.5)
    draw_panel = {"ec50": _draw_ec50s, "time": _draw_time_course, "effect": _draw_effects}[show]
    for number, compound in enumerate(compounds, 1):
        first = next(iter(figure.axes), None)
        shared = {"time": {"sharey": first}, "effect": {"sharex": first}}.get(show, {})
        axes = figure.add_subplot(row_count, column_count, number, **shared)
        draw_panel(axes, [row for row in rows if (row["treatment"], row["context"]) == compound])
        axes.set_title(truncate_label(", ".join(filter(None, compound)), 50))
    return figure


def _select_compounds(
    con: Connection, measurement: str, treatments: Sequence[str] | str | None
) -> list[tuple[str, str]]:
    """Return the (treatment, context) of each panel."""
    compounds = con.execute(_COMPOUNDS_SQL, [measurement]).fetchall()
    if not compounds:
        raise InputError("there is nothing to compare: no assay has usable wells of a treatment.")
    if treatments is None:
        return compounds[:MAX_PANELS]
    known = {name for name, _ in compounds}
    requested = [
        str(name) for name in (treatments if isinstance(treatments, list | tuple) else [treatments])
    ]
    for name in requested or [""]:
        if name not in known:
            raise InputError(f'there is no treatment "{name}". {format_suggestions(name, known)}')
    return [compound for name in requested for compound in sorted(compounds) if compound[0] == name]


def _label_assays(axes: Axes, rows: list[Row]) -> list[Row]:
    """Put the first `MAX_ASSAYS` of `rows` on the y axis, and return them."""
    shown = rows[:MAX_ASSAYS]
    axes.set_yticks(range(len(shown)), [truncate_label(row["assay"], 24) for row in shown])
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.grid(axis="y")
    if len(rows) > len(shown):
        axes.set_ylabel(f"the first {len(shown)} of {len(rows):,} assays")
    return shown


def _draw_ec50s(axes: Axes, rows: list[Row]) -> None:
    shown = _label_assays(axes, rows)
    bounds = [row[key] for row in shown for key in ("ec50", "ec50_low", "ec50_high") if row[key]]
    low, high = (min(bounds) / 2, max(bounds) * 2) if bounds else (0.1, 10)
    unit = next((f" ({row['dose_unit']})" for row in shown if row["dose_unit"]), "")
    axes.set(xscale="log", xlim=(low, high), xlabel=f"EC50{unit}, with its 95% interval")
    if high / low < 300:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    if not bounds:
        axes.set(xscale="linear", xticks=[], xlabel="no EC50")
    for y, row in enumerate(shown):
        if row["ec50"]:
            interval = (row["ec50_low"] or low, row["ec50_high"] or high)
            is_closed = row["ec50_low"] and row["ec50_high"]
            axes.plot(interval, (y, y), "-" if is_closed else ":", color=BLUE)
            axes.plot(row["ec50"], y, "o", color=BLUE)
        if row["ec50"] and row["assay"] == row["ratio_to"]:
            axes.axvline(row["ec50"], color=GREY, lw=0.8, ls="--", zorder=0)
        axes.text(1.02, y, _describe_ec50(row), transform=axes.get_yaxis_transform(), va="center")


def _describe_ec50(row: Row) -> str:
    if not row["ec50"]:
        return (row["status"] or "no curve").replace("_", " ")
    text = format_significant(row["ec50"])
    if row["assay"] == row["ratio_to"]:
        return text
    low, high = (
        format_significant(row[key], 2) if row[key] else open_end
        for key, open_end in (("ec50_ratio_low", "0"), ("ec50_ratio_high", "∞"))
    )
    return f"{text}: ×{format_significant(row['ec50_ratio'], 2)} ({low} to {high})"


def _draw_effects(axes: Axes, rows: list[Row]) -> None:
    shown = _label_assays(axes, rows)
    means, errors = _extract_effects(shown)
    axes.errorbar(means, range(len(shown)), xerr=errors, fmt="o", color=BLUE)
    axes.axvline(100, color=GREY, lw=0.8, ls="--", zorder=0)
    has_doses = any(row["dose"] for row in shown)
    axes.set_xlabel(f"{_CONTROL_LABEL}{' at the highest dose' * has_doses}, ± standard error")


def _draw_time_course(axes: Axes, rows: list[Row]) -> None:
    """Draw a line for each dose or, with several time series, for each one's highest dose."""
    rows = [row for row in rows if row["assay_time"] is not None]

    def get_line_key(row: Row) -> tuple[str, float]:
        return row["time_series"], row["dose"] or 0

    lines = {key: list(run) for key, run in groupby(sorted(rows, key=get_line_key), get_line_key)}
    highest_doses = dict(lines.keys())
    colours: Sequence[Any] = mpl.colormaps[HEAT_COLORMAP](np.linspace(0.85, 0, len(lines))).tolist()
    if len(highest_doses) > 1:
        lines, colours = {key: lines[key] for key in highest_doses.items()}, PALETTE
    for index, ((series, dose), points) in enumerate(lines.items()):
        dose_text = dose and f"{format_significant(dose)} {points[0]['dose_unit'] or ''}".strip()
        means, errors = _extract_effects(points)
        axes.errorbar(
            [row["assay_time"] for row in points],
            means,
            errors,
            marker="o",
            color=colours[index % len(colours)],
            label=truncate_label(", ".join(filter(None, (series, dose_text or ""))), 28),
        )
    axes.axhline(100, color=DARK_GREY, lw=0.8, ls="--", zorder=0)
    axes.set(xlabel="timepoint", ylabel=_CONTROL_LABEL)
    if len(times := sorted({row["assay_time"] for row in rows})) <= 10:
        axes.set_xticks(times, [f"{time:g}" for time in times])
    if any(map(any, lines)) and len(lines) <= 12:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _extract_effects(rows: list[Row]) -> tuple[np.ndarray, np.ndarray]:
    means = np.array([row["pct_of_control"] for row in rows], float)
    return means, np.array([row["pct_of_control_se"] or 0 for row in rows], float)
