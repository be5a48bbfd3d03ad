"""The sections on plate QC that the report has for every readout."""

from collections.abc import Iterator

from hetdb.display.formatting import format_significant
from hetdb.display.plots.qc import comparison, control_chart, control_shapes, heat_maps
from hetdb.display.plots.qc.readout_data import (
    PlateRow,
    ReadoutData,
    get_plate_names,
    get_reviewed_status,
)
from hetdb.display.report.blocks import (
    FigureBlock,
    Section,
    TableBlock,
    TabsBlock,
)
from hetdb.display.report.verdicts import format_plate_review, render_verdict
from hetdb.display.report.well_sections import build_well_section
from hetdb.store.statements import fetch_column

# Totals for all readouts, which bound the size of the page however large the screen is.
MAX_HISTO_BOXES = 240
MAX_HEAT_MAP_WELLS = 92_000
MAX_LISTED_PLATES = 6_000
MAX_WELL_FLAGS = 2_000

_NOTES_SQL = "select note from screen_notes where readout = ? and not is_warning"
_HEAT_MAP_CAPTIONS = {
    "qc_ks": "How far each control well's cells lie from the reference; other wells have no QC-KS.",
    "n_cells": "The cells with a value in each well.",
    "median": "Each well's normalized median. Look for stripes that the plate map cannot explain.",
    "pct_active": "The percent of each well's cells that lie above the background control.",
    "qe": "Quadratic entropy: how widely each well's cells are spread, over the range {qe_range}.",
    "nnrm": "Non-normality: how far each well's cells are from one bell-shaped population.",
    "pct_outliers": "The percent of each well's cells beyond 1.5 IQR from its quartiles.",
}
_CELL_COUNT_CAPTIONS = {
    "n_cells": "The cells in each well.",
    "median": "Each well's cell count, after normalization.",
}


def build_qc_sections(readout: ReadoutData, budget_fraction: float) -> Iterator[Section]:
    """Yield the QC sections of `readout`, within `budget_fraction` of each size limit above."""
    yield from _build_chart_section(readout)
    max_plates = min(control_shapes.MAX_HISTO_BOX_PLATES, int(MAX_HISTO_BOXES * budget_fraction))
    yield from _build_shape_section(readout, max_plates)
    yield from build_heat_map_section(readout, MAX_HEAT_MAP_WELLS * budget_fraction)
    if comparison.has_passed_and_failed_plates(readout):
        caption = (
            f"Each plate's mean over its {readout.constants['signal_role']} controls. Where the "
            "two groups differ, indices from failed plates cannot be compared with the others. "
            "Reviews do not move a plate to the other group."
        )
        yield Section(
            "Passed against failed", [FigureBlock(comparison.draw_passed_failed(readout), caption)]
        )
    yield from build_well_section(readout, min(300, int(MAX_WELL_FLAGS * budget_fraction)))
    yield Section(
        "Every plate", [_build_plate_table(readout, int(MAX_LISTED_PLATES * budget_fraction))]
    )


def _build_chart_section(readout: ReadoutData) -> Iterator[Section]:
    if not (measures := control_chart.list_chart_measures(readout)):
        return
    notes = fetch_column(readout.con, _NOTES_SQL, readout.name)
    caption = (
        f"QC-KS is how far the cells of a plate's {readout.constants['signal_role']} controls lie "
        "from the reference distribution, from 0 (alike) to 1; the median is that of the reference "
        "plates' wells. "
    ) * ("qc_ks" in measures)
    caption += "Z′ and S/B see only the wells' means." * (measures != ["qc_ks"])
    figure_block = FigureBlock(control_chart.draw_control_chart(readout), caption)
    notes_text = " ".join(f"{note[0].upper()}{note[1:]}." for note in notes)
    yield Section("Control chart", [notes_text, figure_block])


def _build_shape_section(readout: ReadoutData, max_plates: int) -> Iterator[Section]:
    if readout.constants["histogram_low"] is None:
        return
    names = get_plate_names(readout.select_plates(None, max(max_plates, 3)))
    caption = (
        "Each shape is a histogram of a plate's pooled cells, with a box for the quartiles and a "
        "bar for the median. A pointed end stands for the cells beyond the histograms' range; a "
        "flat, wide end means clipping."
    )
    if roles := control_shapes.list_control_roles(readout):
        caption += " The reference comes first; the grey band spans its quartiles."
    caption += _describe_plates(len(names), readout, "histo_boxes")
    figures = {
        f"{role} controls".capitalize(): FigureBlock(
            control_shapes.draw_control_histo_boxes(readout, role or None, names), caption
        )
        for role in roles or [""]
    }
    yield Section(
        "Shapes of the controls" if roles else "Shapes of the plates", [TabsBlock(figures)]
    )


def build_heat_map_section(readout: ReadoutData, max_wells: float) -> Iterator[Section]:
    """Yield a heat map of each measure, for as many plates as `max_wells` allows."""
    grids = heat_maps.read_well_grids(readout, max_wells=max_wells)
    shown_count = sum(bool(plate["status"]) for plate in grids.plates)
    caption_suffix = _describe_plates(shown_count, readout, "heat_map")
    if shown_count < len(grids.plates):
        caption_suffix = " The median plate is each well's median over all plates." + caption_suffix
    bounds = (readout.constants[bound] or 0 for bound in ("qe_low", "qe_high"))
    qe_range = " to ".join(format_significant(bound, 5) for bound in bounds)
    if readout.constants["readout"] is None:  # It merges several assays.
        qe_range = "of its own assay"
    captions = _HEAT_MAP_CAPTIONS
    if readout.constants["measurement"] == "cell_count":
        captions = captions | _CELL_COUNT_CAPTIONS
    figures = {
        heat_maps.MEASURE_LABELS[measure]: FigureBlock(
            heat_maps.draw_well_grids(grids, measure),
            captions[measure].format(qe_range=qe_range) + caption_suffix,
        )
        for measure in grids.values
    }
    yield Section("Plate heat maps", [TabsBlock(figures)])


def _build_plate_table(readout: ReadoutData, max_rows: int) -> TableBlock:
    plates = readout.select_plates(None, max_rows)
    columns = {
        "Acquired": [plate["acquired_at"] for plate in plates],
        "QC-KS": [plate["qc_ks"] for plate in plates],
        "Z′": [plate["z_prime"] for plate in plates],
        "S/B": [plate["signal_to_background"] for plate in plates],
        "Scale": [plate["scale"] for plate in plates],
        "Notes": list(map(_format_plate_notes, plates)),
    }
    verdicts = [render_verdict(plate) for plate in plates]
    rows = list(zip(get_plate_names(plates), verdicts, *columns.values(), strict=True))
    caption = "The tables plate_status and plate_qc contain these figures."
    return TableBlock(
        ["Plate", "Verdict", *columns], rows, caption, len(readout.plates) - len(plates)
    )


def _format_plate_notes(plate: PlateRow) -> str | None:
    warnings = plate["warnings"] and f"warning: {plate['warnings']}"
    notes = (
        "reference" * plate["is_reference"],
        plate["reasons"],
        plate["load_error"] and "its measures are those of the earlier export",
        format_plate_review(plate),
        warnings,
    )
    return " · ".join(filter(None, notes)) or None


def _describe_plates(shown_count: int, readout: ReadoutData, plot_name: str) -> str:
    statuses = set(map(get_reviewed_status, readout.plates))
    legend = " ✓ marks a failed plate that a reviewer accepted." * ("accepted" in statuses)
    legend += " ⊘ marks a plate that a reviewer rejected." * ("rejected" in statuses)
    if shown_count == len(readout.plates):
        return legend
    return legend + (
        f" Of {len(readout.plates):,} plates, {shown_count:,} are shown: the newest, and the "
        f"latest to fail or get a warning. “hetdb plot DB {plot_name}” draws any others."
    )
