"""The report's sections that show all assays of a measurement together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from hetdb.display.formatting import format_significant
from hetdb.display.plots.assays import MAX_PANELS, draw_assay_comparison
from hetdb.display.plots.qc.readout_data import PlateRow, ReadoutData, merge_assays
from hetdb.display.report.blocks import (
    MAX_RESULT_ROWS,
    FigureBlock,
    Section,
    TableBlock,
    query_table_block,
)
from hetdb.display.report.qc_sections import (
    MAX_HEAT_MAP_WELLS,
    MAX_LISTED_PLATES,
    build_heat_map_section,
)
from hetdb.display.report.verdicts import render_verdict
from hetdb.errors import format_count
from hetdb.store.statements import fetch_scalar

# A chapter takes about a second to draw.
MAX_ASSAY_CHAPTERS = 6
MAX_CHAPTERS_OF_FAILURES = 2
MAX_ASSAY_COLUMNS = 6

_EC50S_SQL = """
    select
        concat_ws(', ', treatment, nullif(context, '')) as "Compound", assay as "Assay",
        status as "Fit", ec50 as "EC50", ec50_low as "From", ec50_high as "To",
        dose_unit as "Unit", ec50_ratio as "Ratio", ratio_to as "Against"
    from assay_comparison where measurement = ? and ratio_to is not null
    order by treatment, context, assay_order
"""
_HITS_SQL = """
    select
        treatment as "Treatment", dose as "Dose", assay as "Assay", wells as "Wells",
        change as "Change", mean_shift as "Shift", mean_q as "q"
    from hits where measurement = ? order by treatment, dose, assay
"""


def select_chapter_assays(assays: Sequence[ReadoutData]) -> list[ReadoutData]:
    """Return the `assays` that get a chapter: all of a few, or else some that need a decision."""
    if len(assays) <= MAX_ASSAY_CHAPTERS:
        return list(assays)
    failed = [assay for assay in assays if any(row["needs_review"] for row in assay.plates)]
    return failed[:MAX_CHAPTERS_OF_FAILURES]


def build_assay_sections(assays: Sequence[ReadoutData], fraction: float) -> Iterator[Section]:
    """Yield the sections on `assays`, within `fraction` of the report's size limits."""
    merged = merge_assays(assays)
    con, name = merged.con, merged.name
    blocks: list[str | TableBlock] = [_build_verdict_table(assays, MAX_LISTED_PLATES * fraction)]
    if omitted_count := len(assays) - len(select_chapter_assays(assays)):
        blocks.append(
            f"To keep this file small, {format_count(omitted_count, 'assay')} have no chapter "
            "of their own. “hetdb plot” and “hetdb browse” show any of them."
        )
    yield Section("Verdicts by assay", blocks)
    yield from build_heat_map_section(merged, MAX_HEAT_MAP_WELLS * fraction)
    if fetch_scalar(con, "select count(*) from assay_effects where measurement = ?", name):
        caption = (
            f"Up to {MAX_PANELS} compounds, those that differ most between the assays first. Each "
            "assay is measured against its own controls. The view assay_comparison has them all."
        )
        figure = FigureBlock(draw_assay_comparison(con, name), caption)
        yield Section("Across the assays", [figure, query_table_block(con, _EC50S_SQL, name)])
    if (hits := query_table_block(con, _HITS_SQL, name, max_rows=MAX_RESULT_ROWS)).rows:
        yield Section("Hits by assay", [hits])


def _build_verdict_table(assays: Sequence[ReadoutData], max_cells: float) -> TableBlock:
    """Return a table of plates by assays or, for many assays, a row for each plate and assay."""
    rows_by_plate: dict[str, dict[str, PlateRow]] = defaultdict(dict)
    for assay in assays:
        for row in assay.plates:
            rows_by_plate[row["plate"]][row["assay"]] = row
    names = [assay.constants["assay"] for assay in assays]
    rows: list[list[object]]
    if len(names) <= MAX_ASSAY_COLUMNS:
        columns = ["Plate", *names]
        rows = [
            [
                plate,
                *(_render_assay_verdict(held[name]) if name in held else None for name in names),
            ]
            for plate, held in rows_by_plate.items()
        ]
        max_rows = int(max_cells / len(names))
    else:
        columns = ["Plate", "Assay", "Verdict"]
        rows = [
            [plate, name, _render_assay_verdict(row)]
            for plate, held in rows_by_plate.items()
            for name, row in held.items()
        ]
        max_rows = int(max_cells)
    caption = "Each assay is judged on its own controls, against its own reference."
    return TableBlock(columns, rows[:max_rows], caption, max(0, len(rows) - max_rows))


def _render_assay_verdict(row: PlateRow) -> Markup:
    z_prime = None if row["z_prime"] is None else f"Z′ {format_significant(row['z_prime'], 2)}"
    return Markup(" · ").join(filter(None, (render_verdict(row), z_prime)))
