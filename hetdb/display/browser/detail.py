"""The detail panel of a well or replicate set: its distribution and its stored results."""

from typing import Any

import numpy as np

from hetdb.display.browser.drawing import Axis, Drawing, View, compute_value_edges
from hetdb.display.browser.selection import Selection
from hetdb.display.browser.snapshot import Array, Record, Units
from hetdb.display.colours import DARK_GREY, GREY, ORANGE, PURPLE, SKY_BLUE
from hetdb.display.formatting import truncate_label
from hetdb.store.statements import fetch_records

MAX_MEMBERS = 12
_UNIT_COLOUR = ORANGE
_REFERENCE_COLOURS = {"negative": SKY_BLUE, "positive": PURPLE}
_HISTO_BOX_WIDTH = 0.84


def build_detail_view(selection: Selection) -> View:
    """Return the view of the opened unit, or of the first selected unit if none is open."""
    if selection.opened_unit is None and not len(selection.ids):
        return View({"histo_box": Drawing(), "cumulative": Drawing()}, {"row": None})
    units, unit_id = selection.opened_unit or (selection.units, int(selection.ids[0]))
    context = _fetch_unit_details(selection, units, unit_id)
    context |= _build_navigation_links(selection, units, unit_id)
    exclusion = context["exclusion"] or {}
    counts = exclusion.get("counts", units.counts[unit_id])
    if not counts.any():
        is_unpublished = exclusion and selection.snapshot.is_published
        empty = Drawing.from_message(
            "This published copy lacks its cells."
            if is_unpublished
            else "It has no normalized cells to draw."
        )
        return View({"histo_box": empty, "cumulative": Drawing()}, context)
    name = "This well" if units is selection.snapshot.wells else "Pooled"
    curves = [(name, counts, _UNIT_COLOUR), *_list_reference_curves(selection)]
    histo_box = _draw_histo_boxes(selection, curves)
    _draw_mixture(histo_box, selection, counts, context["components"])
    cumulative = _draw_cumulative_curves(selection, curves)
    return View({"histo_box": histo_box, "cumulative": cumulative}, context)


def _fetch_unit_details(selection: Selection, units: Units, unit_id: int) -> dict[str, Any]:
    snapshot = selection.snapshot
    row = selection.fetch_unit_records(units, [unit_id], all_columns=True)[unit_id]
    is_well = units is snapshot.wells
    if exclusion := snapshot.exclusions.get((row["plate"], row["well"])) if is_well else None:
        row |= exclusion.get("measures", {}) | {"reason": None}
    level = "well" if is_well else "treatment"
    key_columns = ["plate", "well"] if is_well else ["replicate_group"]

    def fetch_unit_rows(table: str, order: str = "all") -> list[Record]:
        if table not in snapshot.non_empty_tables:
            return []
        where = " and ".join(f"{key} = ?" for key in key_columns)
        query = f"from {table} where {where} order by {order}"
        return fetch_records(selection.con, query, *(row[key] for key in key_columns))

    set_id = snapshot.well_set[unit_id] if is_well else unit_id
    members = np.flatnonzero((snapshot.well_set == set_id) & (set_id >= 0))
    strata: dict[str, dict[int, Record]] = {}
    for stratum in fetch_unit_rows("well_strata") if is_well else []:
        strata.setdefault(stratum["metric"], {})[stratum["stratum"]] = stratum
    return {
        "row": row,
        "exclusion": exclusion,
        "other_failures": [
            failure for failure in snapshot.other_failures if failure["plate"] == row.get("plate")
        ],
        "plate": next(
            (plate for plate in snapshot.plates if plate["plate"] == row.get("plate")), None
        ),
        "flags": fetch_unit_rows("well_flags") if is_well else [],
        "mixture": next(iter(fetch_unit_rows(f"{level}_subpopulations")), None),
        "components": fetch_unit_rows(f"{level}_components", "component"),
        "strata": strata,
        "stratum_count": max(map(max, strata.values()), default=0),
        "members": list(
            selection.fetch_unit_records(snapshot.wells, members[:MAX_MEMBERS]).values()
        ),
        "omitted_member_count": len(members[MAX_MEMBERS:]),
    }


def _build_navigation_links(selection: Selection, units: Units, unit_id: int) -> dict[str, Any]:
    """Return the unit's 1-based position in the selection, and the links to its neighbours."""
    if units is not selection.units or not selection.is_selected[unit_id]:
        return {"position": None}
    index = int(np.searchsorted(selection.ids, unit_id))
    previous_ids = selection.ids[max(index - 1, 0) : index]
    next_ids = selection.ids[index + 1 : index + 2]
    rows = selection.fetch_unit_records(units, [*previous_ids, *next_ids])
    return {
        "position": index + 1,
        "previous_link": rows[previous_ids[0]]["link"] if len(previous_ids) else None,
        "next_link": rows[next_ids[0]]["link"] if len(next_ids) else None,
    }


def _list_reference_curves(selection: Selection) -> list[tuple[str, Array, str]]:
    """Return the reference distributions or, in a screen without controls, all its cells."""
    snapshot = selection.snapshot
    if not snapshot.references:
        total_counts = selection.get_cached(
            "total_counts", lambda: snapshot.wells.counts.sum(axis=0)
        )
        return [("All wells", total_counts, GREY)]
    return [
        (f"{role.capitalize()} ref.", counts, _REFERENCE_COLOURS.get(role, GREY))
        for role, counts in snapshot.references.items()
        if counts.any()
    ]


def _build_value_axis(selection: Selection) -> Axis:
    snapshot = selection.snapshot
    edges = compute_value_edges(snapshot)
    is_normalized = snapshot.constants["normalization"] != "none"
    title = truncate_label(snapshot.readout, 16) + ", normalized" * is_normalized
    return Axis.from_range(edges[0], edges[-1], title)


def _draw_histo_boxes(selection: Selection, curves: list[tuple[str, Array, str]]) -> Drawing:
    ticks = {float(index): name for index, (name, _, _) in enumerate(curves)}
    drawing = Drawing(Axis(-0.5, len(curves) - 0.5, "", ticks), _build_value_axis(selection))
    for index, (_, counts, colour) in enumerate(curves):
        drawing.add_histo_box(
            counts, compute_value_edges(selection.snapshot), index, _HISTO_BOX_WIDTH, colour
        )
    return drawing


def _draw_mixture(
    drawing: Drawing, selection: Selection, counts: Array, components: list[Record]
) -> None:
    """Draw each component's density along the right side of the histogram, and the cut-offs."""
    edges = compute_value_edges(selection.snapshot)
    step, points = (edges[-1] - edges[0]) / 200, np.arange(201)
    density_scale = _HISTO_BOX_WIDTH / 2 * counts.sum() * (edges[1] - edges[0]) / counts.max()
    for component in components if len(components) > 1 else []:
        density = selection.con.execute(
            "select coalesce(component_density($1 + point * $2, $3, $4, $5, $6), 0) as density"
            " from range(201) as points (point) order by point",
            [
                edges[0],
                step,
                *(component[key] for key in ("family", "weight", "location", "scale")),
            ],
        ).fetchnumpy()["density"]
        widths = np.minimum(density * density_scale, 0.5)
        is_visible = widths > 0.002
        drawing.add_line(widths[is_visible], (edges[0] + step * points)[is_visible], width=1.1)
        if component["cutoff"] is not None:
            drawing.add_line(
                [-0.45, 0.45], [component["cutoff"]] * 2, colour=DARK_GREY, dash="dashed"
            )


def _draw_cumulative_curves(selection: Selection, curves: list[tuple[str, Array, str]]) -> Drawing:
    edges = compute_value_edges(selection.snapshot)
    ticks = {0.0: "0", 0.5: "50", 1.0: "100"}
    drawing = Drawing(_build_value_axis(selection), Axis(-0.02, 1.02, "% of cells below", ticks))
    for index, (name, counts, colour) in reversed(list(enumerate(curves))):
        fractions = np.r_[0, counts.cumsum() / counts.sum()]
        drawing.add_line(edges, fractions, colour=colour, width=2.2 if index == 0 else 1.4)
        drawing.add_texts(edges[-1], 0.5 - 0.15 * index, name, colour=colour, align="right")
    return drawing
