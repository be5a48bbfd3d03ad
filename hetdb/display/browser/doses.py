"""A few compounds' distributions along their doses, aligned on the IC50, and their curves."""

import math
from dataclasses import dataclass

import numpy as np

from hetdb.display.browser.compounds import format_potency, sort_names
from hetdb.display.browser.drawing import (
    BACKGROUND_COLOUR,
    DEFAULT_COLOUR,
    MUTED_COLOUR,
    OPENED_COLOUR,
    SELECTED_COLOUR,
    Axis,
    Drawing,
    Page,
    View,
    compute_value_edges,
)
from hetdb.display.browser.measures import format_compact, format_dose_label
from hetdb.display.browser.selection import Selection
from hetdb.display.browser.snapshot import Array, Record, Snapshot
from hetdb.display.browser.state import encode_link
from hetdb.display.colours import DARK_GREY, GREEN, GREY, PURPLE
from hetdb.display.formatting import truncate_label
from hetdb.errors import format_count
from hetdb.store.statements import fetch_column

# One for each compound on a page; blue and orange mean selected and opened.
SERIES_COLOURS = (DARK_GREY, GREEN, PURPLE)
MAX_COLUMNS = 24
MAX_REPLICATES = 12
MAX_POINTS = 400
# The vertical extent of the distributions in a compound's row, between its dose labels and name.
_BOTTOM, _TOP = 0.17, 0.81


@dataclass(frozen=True)
class DoseSeries:
    """A compound's well ids in columns: one for each dose, or for each well if it has no doses."""

    title: str
    fit: Record
    columns: list[Array]
    doses: Array
    unit: str | None
    # The index of the column that is drawn at x = 0: that nearest the IC50, if there is one.
    centre_column: int

    @property
    def is_aligned(self) -> bool:
        return len(self.doses) > 0 and self.fit.get("anchor") is not None

    def list_column_offsets(self) -> list[tuple[int, int]]:
        """Return (column index, offset) for the `MAX_COLUMNS` columns nearest the centre."""
        offsets = [(column, column - self.centre_column) for column in range(len(self.columns))]
        return sorted(sorted(offsets, key=lambda pair: abs(pair[1]))[:MAX_COLUMNS])


def build_doses_view(selection: Selection) -> View:
    snapshot = selection.snapshot
    has_doses = bool((snapshot.wells.values["dose"] > 0).any())
    curve_ids = _compute_curve_ids(snapshot)
    order = _order_curves(selection, curve_ids, has_doses)
    page_number = selection.state.pages["doses_page"] or _find_page_number(
        selection, curve_ids, order
    )
    page = Page.from_number(len(order), len(SERIES_COLOURS), "doses_page", page_number)
    page_series = [
        _build_series(selection, curve_ids, curve_id)
        for curve_id in order[page.start : page.stop].tolist()
    ]
    page_series = [series for series in page_series if series.columns]
    context = {"page": page, "has_doses": has_doses}
    if not page_series:
        return View(
            {"doses": Drawing.from_message("No compound to show."), "curves": Drawing()}, context
        )
    return View(
        {
            "doses": _draw_series_rows(
                selection, page_series, page.start // len(SERIES_COLOURS) + 1
            ),
            "curves": _draw_response_curves(selection, page_series),
        },
        context,
    )


def _compute_curve_ids(snapshot: Snapshot) -> Array:
    """Return each well's curve id, ordered by compound (unnamed first) and then by context."""
    return (snapshot.wells.compound + 1) * len(snapshot.contexts) + snapshot.well_context


def _look_up_curve(snapshot: Snapshot, curve_id: int) -> tuple[str | None, str, Record]:
    """Return a curve's compound, its context and its fit, which may be empty."""
    compound, context_index = divmod(curve_id, len(snapshot.contexts))
    name = snapshot.compounds[compound - 1] if compound else None
    context = snapshot.contexts[context_index]
    return name, context, snapshot.fits.get(name, {}).get(context, {})


def _order_curves(selection: Selection, curve_ids: Array, has_doses: bool) -> Array:
    """Return the selected curve ids, and that of the opened well if it is not among them.

    Picked compounds are in the order of picking. Otherwise they are in that of the list of
    compounds, except that those with an IC50 come first if it is sorted by name.
    """
    snapshot, sort = selection.snapshot, selection.state.sort

    def rank_curves() -> Array:
        existing_ids = np.flatnonzero(np.bincount(curve_ids))
        # Where no treatment has a name, the doses are those of one compound.
        if snapshot.compounds or not has_doses:
            existing_ids = existing_ids[existing_ids >= len(snapshot.contexts)]
        if sort != "name":
            return _sort_by_compounds(snapshot, existing_ids, sort_names(selection, "compound"))
        lacks_ec50 = [
            not _look_up_curve(snapshot, curve_id)[2].get("ec50")
            for curve_id in existing_ids.tolist()
        ]
        return existing_ids[np.argsort(lacks_ec50, kind="stable")]

    ranked = selection.get_cached(("ranked_curves", sort), rank_curves)
    selected_counts = np.bincount(
        curve_ids[selection.selected_wells], minlength=curve_ids.max() + 1
    )
    order = ranked[selected_counts[ranked] > 0]
    if picked := selection.state.compounds:
        indices = [snapshot.compounds.index(name) for name in picked if name in snapshot.compounds]
        order = _sort_by_compounds(snapshot, order, np.array(indices, int))
    opened = curve_ids[selection.opened_wells[:1]]
    return np.r_[order, opened[np.isin(opened, ranked) & ~np.isin(opened, order)]]


def _sort_by_compounds(snapshot: Snapshot, curve_ids: Array, compound_order: Array) -> Array:
    """Return `curve_ids` in the order of their compounds' indices in `compound_order`."""
    ranks = np.zeros(len(snapshot.compounds) + 1, int)
    ranks[compound_order + 1] = np.arange(len(compound_order))
    return curve_ids[np.argsort(ranks[curve_ids // len(snapshot.contexts)], kind="stable")]


def _find_page_number(selection: Selection, curve_ids: Array, order: Array) -> int:
    """Return the 1-based page of the opened well's curve, or else of the last picked compound."""
    positions = np.flatnonzero(np.isin(order, curve_ids[selection.opened_wells[:1]]))
    if not len(positions) and selection.state.compounds:
        compounds = order // len(selection.snapshot.contexts)
        positions = np.flatnonzero(compounds == compounds[-1:])
    return int(positions[0]) // len(SERIES_COLOURS) + 1 if len(positions) else 1


def _build_series(selection: Selection, curve_ids: Array, curve_id: int) -> DoseSeries:
    snapshot = selection.snapshot
    name, context, fit = _look_up_curve(snapshot, curve_id)
    separator = " " if context.startswith("+ ") else ", "  # As in "drugA + drugB at 2 µM".
    title = separator.join(filter(None, [name or "Unnamed compound", context]))
    ids = np.flatnonzero((curve_ids == curve_id) & selection.wells_in_scope)
    well_doses = snapshot.wells.values["dose"][ids]
    is_dosed = (well_doses > 0) & ~snapshot.is_untreated[ids]
    levels, unit = np.unique(well_doses[is_dosed]), snapshot.dose_units[name]
    if len(levels) < 2:
        ids = ids[np.argsort(~selection.selected_wells[ids], kind="stable")[:MAX_REPLICATES]]
        return DoseSeries(title, fit, list(np.sort(ids)[:, None]), levels[:0], unit, len(ids) // 2)
    columns = [ids[is_dosed & (well_doses == level)] for level in levels]
    centre_column = len(levels) // 2
    if fit.get("anchor") is not None:
        centre_column = int(np.searchsorted(levels, fit["anchor"]))
    return DoseSeries(title, fit, columns, levels, unit, centre_column)


def _draw_series_rows(
    selection: Selection, page_series: list[DoseSeries], page_number: int
) -> Drawing:
    offsets = [offset for series in page_series for _, offset in series.list_column_offsets()]
    left, right = min(*offsets, -3) - 0.5, max(*offsets, 3) + 0.5
    # The rows share the axis, so it refers to the IC50 only if every row has one.
    if all(series.is_aligned for series in page_series):
        ticks = {float(step): f"{step:+}" for step in range(math.ceil(left), math.ceil(right))}
        x = Axis(left, right, "Doses below and above the IC50", ticks | {0: "≈IC50"})
    else:
        has_doses = any(len(series.doses) for series in page_series)
        x = Axis(left, right, "Doses, low to high" if has_doses else "Replicate wells")
    drawing = Drawing(x, Axis(-len(page_series) + 1, 1))
    titles = frozenset(series.title for series in page_series)
    for row, (series, colour) in enumerate(zip(page_series, SERIES_COLOURS, strict=False)):
        title = f"● {truncate_label(series.title, 40, titles)}"
        drawing.add_texts(left, 0.99 - row, title, colour=colour, style="bold")
        drawing.add_texts(right, 0.99 - row, format_potency(series.fit), align="right")
        if series.is_aligned:
            if not x.ticks:
                drawing.add_texts(0, 0.84 - row, "≈IC50", align="center", baseline="bottom")
            band_x = np.repeat([-0.5, 0.5], 2)
            drawing.add_polygon(
                band_x, np.array([0.02, 0.84, 0.84, 0.02]) - row, fill=BACKGROUND_COLOUR
            )
        _draw_columns(drawing, selection, series, -row, page_number)
    return drawing


def _draw_columns(
    drawing: Drawing, selection: Selection, series: DoseSeries, base: int, page_number: int
) -> None:
    wells, has_selection = selection.snapshot.wells, selection.state.has_selection
    edges = np.linspace(base + _BOTTOM, base + _TOP, len(compute_value_edges(selection.snapshot)))
    # A click opens a selected well of the column, if it has one.
    target_ids = [int(ids[selection.selected_wells[ids].argmax()]) for ids in series.columns]
    rows = selection.fetch_unit_records(
        wells, [target_ids[column] for column, _ in series.list_column_offsets()]
    )
    for column, x in series.list_column_offsets():
        ids, row = series.columns[column], rows[target_ids[column]]
        selected_count = int(selection.selected_wells[ids].sum())
        fill = DEFAULT_COLOUR
        if has_selection:
            fill = SELECTED_COLOUR if selected_count else MUTED_COLOUR
        drawing.add_histo_box(wells.counts[ids].sum(axis=0), edges, x, 0.9, fill, is_thumbnail=True)
        dose = format_dose_label(row["dose"], row["dose_unit"])
        label = f"{row['dose']:.2g}" if len(series.doses) else truncate_label(row["well"], 6)
        label = format_compact(row["dose"]) if "e+" in label and len(series.doses) else label
        drawing.add_texts(x, base + _BOTTOM - 0.02, label, align="center", colour=GREY)
        count_text = (
            format_count(len(ids), "well") + f", {selected_count:,} selected" * has_selection
        )
        tooltip = f"{series.title} {dose}\n{count_text}\nClick to open {row['name']}"
        link = f"{row['link']}&{encode_link(doses_page=page_number)}"
        drawing.add_boxes(x - 0.5, x + 0.5, base, base + _TOP, alpha=0, tooltip=tooltip, link=link)
        if len(selection.opened_wells) and np.isin(selection.opened_wells, ids).any():
            drawing.add_border(
                x - 0.5, x + 0.5, base + 0.02, base + 0.84, colour=OPENED_COLOUR, width=1.5
            )


def _draw_response_curves(selection: Selection, page_series: list[DoseSeries]) -> Drawing:
    """Draw the well means against dose, or against compound if there are no doses."""
    snapshot = selection.snapshot
    dosed_series = [series for series in page_series if len(series.doses)]
    well_ids = [np.concatenate(series.columns) for series in page_series]
    means = snapshot.wells.values["mean"]
    y = Axis.from_values(means[np.concatenate(well_ids)], "Well mean")
    # If every point is selected, highlighting would only hide the compounds' colours.
    is_partial_selection = not selection.selected_wells[np.concatenate(well_ids)].all()
    if dosed_series:
        units = {series.unit for series in dosed_series}
        tested_doses = np.concatenate([series.doses for series in dosed_series])
        drawing = Drawing(_build_dose_axis(tested_doses, units), y)
    else:
        titles = frozenset(series.title for series in page_series)
        ticks = {
            float(index): truncate_label(series.title, 11, titles)
            for index, series in enumerate(page_series)
        }
        drawing = Drawing(Axis(-0.5, len(page_series) - 0.5, "Treatment", ticks), y)
    for index, (series, ids, colour) in enumerate(
        zip(page_series, well_ids, SERIES_COLOURS, strict=False)
    ):
        if dosed_series and not len(series.doses):
            continue
        ids = ids[np.isfinite(means[ids])][:: math.ceil(len(ids) / MAX_POINTS)]
        jittered_x = index + (np.arange(len(ids)) - (len(ids) - 1) / 2) * 0.04
        x = np.log10(snapshot.wells.values["dose"][ids]) if dosed_series else jittered_x
        drawing.add_points(x, means[ids], colour=colour, size=4 if dosed_series else 6, alpha=0.45)
        if is_partial_selection:
            is_selected = selection.selected_wells[ids]
            drawing.add_points(
                x[is_selected], means[ids][is_selected], colour=SELECTED_COLOUR, size=6
            )
        if dosed_series and series.fit.get("ec50") is not None:
            _draw_fit(drawing, selection, series.fit, colour)
    return drawing


def _build_dose_axis(tested_doses: Array, units: set[str | None]) -> Axis:
    low, high = np.log10([tested_doses.min(), tested_doses.max()])
    exponents = range(math.floor(low) - 1, math.ceil(high) + 1)
    multiples = (1,) if high - low > 2 else (1, 2, 5)
    ticks = {p + math.log10(m): f"{m * 10.0**p:g}" for p in exponents for m in multiples}
    unit = next(iter(units)) if len(units) == 1 else None
    return Axis(low - 0.2, high + 0.2, f"Dose ({unit})" if unit else "Dose", ticks)


def _draw_fit(drawing: Drawing, selection: Selection, fit: Record, colour: str) -> None:
    x = np.linspace(math.log10(fit["lowest_dose"]), math.log10(fit["highest_dose"]), 50)
    curve = fetch_column(
        selection.con,
        "select fitted_response(pow(10, $1 + step * $2), $3, $4, $5, $6, $7)"
        " from range(50) as steps (step) order by step",
        *(float(x[0]), float(x[1] - x[0])),
        *(fit[name] for name in ("bottom", "top", "ec50", "hill", "direction")),
    )
    drawing.add_line(x, curve, colour=colour, width=1.5)
    y_range = [drawing.y.start, (fit["bottom"] + fit["top"]) / 2]
    drawing.add_line([math.log10(fit["ec50"])] * 2, y_range, colour=colour, dash="dotted")
