"""Builds all views, and combines them into the JSON response to one request."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hetdb.display.browser import measures
from hetdb.display.browser.compounds import build_compounds_view
from hetdb.display.browser.control_chart import VERDICT_COLOURS
from hetdb.display.browser.detail import build_detail_view
from hetdb.display.browser.doses import build_doses_view
from hetdb.display.browser.findings import HIT_FILTERS, SEVERAL_POPULATIONS
from hetdb.display.browser.histograms import build_histograms_view
from hetdb.display.browser.matrices import build_matrices_view
from hetdb.display.browser.plates import build_plates_view
from hetdb.display.browser.reviews import build_reviews_context
from hetdb.display.browser.selection import Selection
from hetdb.display.browser.state import (
    MATRIX_INDICES,
    SELECTION_KEYS,
    SORT_LABELS,
    TOP_DOSE_LABELS,
    PageState,
    encode_link,
)
from hetdb.display.browser.watcher import SnapshotResult
from hetdb.errors import format_count, format_list
from hetdb.store.statements import fetch_column

# Writing a workbook takes about a second for every 5,000 rows.
MAX_WORKBOOK_ROWS = 100_000

TEMPLATES = Environment(
    loader=PackageLoader("hetdb.display.browser"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(
    format_list=format_list,
    format_compact=measures.format_compact,
    format_count=format_count,
    format_integer="{:,}".format,
)
TEMPLATES.globals.update(
    encode_link=encode_link,
    format_dose_label=measures.format_dose_label,
    INDEX_DESCRIPTIONS=measures.INDEX_DESCRIPTIONS,
    LABELS=measures.LABELS,
    MATRIX_INDICES=MATRIX_INDICES,
    PLATE_MEASURES=measures.PLATE_MEASURES,
    SORT_LABELS=SORT_LABELS,
    TOP_DOSE_LABELS=TOP_DOSE_LABELS,
    VERDICT_COLOURS=VERDICT_COLOURS,
    MAX_WORKBOOK_ROWS=MAX_WORKBOOK_ROWS,
    CLEAR_SELECTION_LINK=encode_link(**dict.fromkeys(SELECTION_KEYS)),
)
_VIEW_BUILDERS = {
    "doses": build_doses_view,
    "plates": build_plates_view,
    "detail": build_detail_view,
    "matrices": build_matrices_view,
    "histograms": build_histograms_view,
    "compounds": build_compounds_view,
}


def build_response(result: SnapshotResult, state: PageState, path: str) -> dict[str, Any]:
    """Return the response that `renderResponse` in static/browser.js displays.

    It has the normalized `query` string and the file's `version`, and then either an `error`, or
    HTML `fragments` and `inputs` by element id, `drawings` by figure name, and the `sql`.
    `path` is the database's, for the commands that the page offers.
    """
    response: dict[str, Any] = {"query": state.query_string, "version": result.version}
    if result.snapshot is None:
        return response | {"error": result.error_message}
    state = state.record_failed_choice(result.snapshot.include_failed)
    selection = Selection(result.snapshot, state)
    # Queries release the GIL, so one view can draw while the others wait for DuckDB.
    with ThreadPoolExecutor(3) as executor:
        futures = {name: executor.submit(view, selection) for name, view in _VIEW_BUILDERS.items()}
    views = {name: future.result() for name, future in futures.items()}
    template = TEMPLATES.get_template("fragments.html")
    context = template.new_context(
        {name: view.context for name, view in views.items()}
        | {
            "selection": selection,
            "snapshot": result.snapshot,
            "state": state,
            "file_name": Path(path).name,
            "reviews": build_reviews_context(selection, path),
            "filters": selection.get_cached("filters", lambda: _list_filter_choices(selection)),
            "readout_labels": selection.get_cached(
                "readout_labels", lambda: _format_readout_labels(selection)
            ),
            "warning": result.error_message,
            "selected_count": len(selection.ids),
            "in_scope_count": int(selection.in_scope.sum()),
            "statuses": Counter(plate["verdict"] for plate in result.snapshot.plates),
            "chips": list(_build_filter_chips(state)),
        }
    )

    def render_fragment(name: str) -> str:
        def render_block() -> str:
            return "".join(template.blocks[name](context))

        # The reasons are long, and the same for every selection.
        return selection.get_cached(name, render_block) if name == "reasons" else render_block()

    return response | {
        "query": state.query_string,
        "fragments": {name: render_fragment(name) for name in template.blocks},
        "drawings": {
            name: drawing.to_json()
            for view in views.values()
            for name, drawing in view.drawings.items()
        },
        "inputs": _build_input_values(state),
        "sql": selection.build_query(),
    }


def _build_filter_chips(state: PageState) -> Iterator[tuple[str, str]]:
    """Yield a label for each condition of the selection, with the link that removes it."""
    for index, (low, high) in state.ranges.items():
        template = "≤ {1:g}" if low is None else "≥ {0:g}" if high is None else "{0:g}–{1:g}"
        yield f"{measures.LABELS[index]} {template.format(low, high)}", encode_link(**{index: None})
    for index, boxes in state.zooms.items():
        for box in boxes[-1:]:
            text = "{} {:g}–{:g}, nNRM {:g}–{:g}".format(measures.LABELS[index], *box)
            yield text, encode_link(**{f"zoom_{index}": None})
    if state.hit:
        yield HIT_FILTERS[state.hit][0], encode_link(hit=None)
    if state.finding:
        yield f"Subpopulations: {state.finding}", encode_link(finding=None)
    if state.top_doses:
        yield TOP_DOSE_LABELS[state.top_doses], encode_link(top_doses=None)
    for key, names in (state.picked_names | {"on_plate": state.plates}).items():
        yield from ((name, encode_link(**{f"toggle_{key}": name})) for name in names)


def _list_filter_choices(selection: Selection) -> dict[str, Any]:
    """Return the values of `hit` and `finding` that the results allow, and the doses' units."""
    table, columns = selection.units.table, selection.units.columns
    findings = []
    if "finding" in columns:
        query = f"select distinct finding from {table} where finding is not null order by all"
        findings = [SEVERAL_POPULATIONS, *fetch_column(selection.con, query)]
    units_query = f"select distinct coalesce(dose_unit, '') from {table} where dose_rank > 0"
    return {
        "hits": {
            key: label for key, (label, column, _) in HIT_FILTERS.items() if column in columns
        },
        "findings": findings,
        "dose_units": sorted(fetch_column(selection.con, units_query)),
    }


def _format_readout_labels(selection: Selection) -> dict[str, str]:
    """Return a label with the number of failed plates for each other readout that has any."""
    counts = Counter(row["readout"] for row in selection.snapshot.other_failures)
    return {readout: f"{readout} ({count:,} failed)" for readout, count in counts.items()}


def _build_input_values(state: PageState) -> dict[str, str]:
    """Return the values of the search and range inputs, by element id."""
    inputs = {"search": state.search}
    for index in measures.RANGE_KEYS:
        for side, bound in zip(("low", "high"), state.ranges.get(index, (None, None)), strict=True):
            inputs[f"{index}-{side}"] = "" if bound is None else measures.format_exact(bound)
    return inputs
