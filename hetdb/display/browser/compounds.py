"""The searchable list of compounds or targets, with those that have selected wells first."""

import zlib

import numpy as np

from hetdb.display.browser.drawing import Page, View
from hetdb.display.browser.findings import compute_potency_key
from hetdb.display.browser.measures import format_compact, format_dose_label
from hetdb.display.browser.selection import Selection
from hetdb.display.browser.snapshot import Array, Record, Snapshot
from hetdb.display.browser.state import encode_link

ROWS_PER_PAGE = 100


def build_compounds_view(selection: Selection) -> View:
    snapshot, state = selection.snapshot, selection.state
    key = _choose_list(selection)
    names, search_text = snapshot.names[key], state.search.strip().casefold()
    totals = selection.get_cached(
        ("totals", key), lambda: _count_units_per_name(selection, key, selection.in_scope)
    )
    selected_counts = {
        other: _count_units_per_name(selection, other, selection.is_selected)
        for other in snapshot.names
        if other == key or snapshot.names[other]
    }
    counts, indices = selected_counts[key], sort_names(selection, key)
    indices = indices[totals[indices] > 0]
    omitted_names, has_match = [], True
    if search_text:
        is_match = np.array([search_text in name.casefold() for name in names], bool)
        indices, has_match = indices[is_match[indices]], bool(is_match.any())
        omitted_names = [
            name for name in selection.find_omitted_names(key) if search_text in name.casefold()
        ]
    # The order ignores the picked names, so that a click does not move the rows.
    mask = selection.compute_mask_without_names()
    is_unmatched = _count_units_per_name(selection, key, mask)[indices] == 0
    indices = indices[np.argsort(is_unmatched, kind="stable")]
    page = Page.from_number(len(indices), ROWS_PER_PAGE, "list_page", state.pages["list_page"])
    indices = indices[page.start : page.stop]
    context = {
        "key": key,
        "rows": _build_rows(selection, key, indices.tolist(), counts, totals),
        "page": page,
        # The page scrolls the list to its top when this changes.
        "order_hash": zlib.crc32(indices.tobytes()),
        "selected_counts": {
            other: int(np.count_nonzero(values)) for other, values in selected_counts.items()
        },
        "omitted_names": omitted_names,
        "has_match": has_match,
        "sorts": _list_sorts(snapshot, key),
    }
    return View({}, context)


def sort_names(selection: Selection, key: str) -> Array:
    """Return the indices of all compounds or targets (`key`), in the order that the URL names."""
    snapshot, names = selection.snapshot, selection.snapshot.names[key]
    sort = selection.state.sort if selection.state.sort in _list_sorts(snapshot, key) else "name"

    def get_sort_key(index: int) -> tuple[object, ...]:
        name = names[index]
        if sort == "potency":
            keys = [compute_potency_key(fit) for fit in snapshot.fits.get(name, {}).values()]
            return (not keys, min(keys, default=()))
        findings = snapshot.findings
        effect = findings.targets[name]["score"] if key == "target" else findings.effects.get(name)
        return (effect is None, -abs(effect or 0))

    if sort == "name":
        return np.arange(len(names))
    return selection.get_cached(
        ("order", key, sort), lambda: np.array(sorted(range(len(names)), key=get_sort_key), int)
    )


def _choose_list(selection: Selection) -> str:
    """Return "compound" or "target". A screen whose wells mostly have only targets lists those."""
    snapshot = selection.snapshot
    default = "target" if 2 * snapshot.unnamed_sample_count > len(snapshot.wells) else "compound"
    return (selection.state.list_key or default) if snapshot.names["target"] else "compound"


def _list_sorts(snapshot: Snapshot, key: str) -> list[str]:
    has_effects = key == "target" or bool(snapshot.findings.effects)
    has_fits = key == "compound" and snapshot.has_potencies
    return ["name", *["effect"] * has_effects, *["potency"] * has_fits]


def _build_rows(
    selection: Selection, key: str, indices: list[int], selected_counts: Array, totals: Array
) -> list[Record]:
    snapshot, state, findings = selection.snapshot, selection.state, selection.snapshot.findings
    min_dose, max_dose = _compute_dose_ranges(selection)
    opened_indices = snapshot.wells.name_indices[key][selection.opened_wells[:1]].tolist()
    has_selection, rows = state.has_selection, []
    for index in indices:
        name, selected_count = snapshot.names[key][index], int(selected_counts[index])
        is_highlighted = has_selection and selected_count > 0
        is_partial = is_highlighted and selected_count < totals[index]
        if key == "target":
            is_hit, notes = (
                findings.targets[name]["is_hit"],
                [_format_target(findings.targets[name])],
            )
        else:
            is_hit = name in findings.hit_compounds
            notes = [_format_sort_value(snapshot, name, state.sort)]
            if is_partial:
                doses = _format_dose_range(
                    min_dose[index], max_dose[index], snapshot.dose_units[name]
                )
                notes = [doses] if state.sort == "name" else [*notes, doses]
        rows.append(
            {
                "name": name,
                "link": encode_link(**{f"toggle_{key}": name}),
                "is_selected": name in state.picked_names[key],
                "is_highlighted": is_highlighted,
                "is_opened": index in opened_indices,
                "is_hit": is_hit,
                "count": f"{selected_count:,}/" * int(is_partial) + f"{totals[index]:,}",
                "note": ", ".join(filter(None, notes)),
            }
        )
    return rows


def _count_units_per_name(selection: Selection, key: str, mask: Array) -> Array:
    """Return the number of units in `mask` for each compound or target (`key`)."""
    bins = selection.units.name_indices[key][mask] + 1
    return np.bincount(bins, minlength=len(selection.snapshot.names[key]) + 1)[1:]


def _format_sort_value(snapshot: Snapshot, name: str, sort: str) -> str:
    """Return a compound's effect if `sort` is "effect", or else its potency."""
    if sort == "effect" and name in snapshot.findings.effects:
        return f"effect {format_compact(snapshot.findings.effects[name])}"
    fits = list(snapshot.fits.get(name, {}).values())
    if len(fits) > 1 and sort != "potency":
        return f"{len(fits)} curves"
    return format_potency(min(fits, key=compute_potency_key)) if fits else ""


def format_potency(fit: Record) -> str:
    """Return the IC50 or EC50 of `fit` as text, or why it has none; "" if it was not fitted."""
    unit = fit.get("dose_unit")
    label = "EC50" if fit.get("direction") == "up" else "IC50"
    match fit.get("status"):
        case "fitted":
            return f"{label} {format_dose_label(fit['ec50'], unit)}"
        case "uncertain":
            return f"{label} {format_dose_label(fit['ec50'], unit)}, uncertain"
        case "above_range":
            return f"{label} > {format_dose_label(fit['highest_dose'], unit)}"
        case "below_range":
            return f"{label} < {format_dose_label(fit['lowest_dose'], unit)}"
        case "not_sigmoid":
            return "irregular"
        case "erratic" | "incomplete" | "toxic" | "weak" as status:
            return status
        case "flat":
            return "no response"
    return ""


def _format_target(target: Record) -> str:
    if target["score"] is None:
        return "not tested"
    active_text = f"{target['n_active_reagents']} of {target['n_reagents']} active"
    return f"score {format_compact(target['score'])}, {active_text}"


def _compute_dose_ranges(selection: Selection) -> tuple[Array, Array]:
    """Return each compound's lowest and highest selected dose."""
    units, ids = selection.units, selection.ids
    # The extra element, at index -1, collects the units without a compound.
    min_dose, max_dose = np.full((2, len(selection.snapshot.compounds) + 1), np.nan)
    np.fmin.at(min_dose, units.compound[ids], units.values["dose"][ids])
    np.fmax.at(max_dose, units.compound[ids], units.values["dose"][ids])
    return min_dose, max_dose


def _format_dose_range(min_dose: float, max_dose: float, unit: str | None) -> str:
    if np.isnan(min_dose):
        return ""
    lower_bound = f"{format_compact(min_dose)}–" if min_dose < max_dose else ""
    return f"at {lower_bound}{format_dose_label(max_dose, unit)}"
