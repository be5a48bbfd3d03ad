"""Report sections for cell filters, strata and the voting classifier."""

from collections.abc import Iterator

from hetdb.display.plots.cell_metrics import METRIC_RANKING_SQL, draw_filters, draw_roc, draw_strata
from hetdb.display.report.blocks import FigureBlock, Section, query_table_block
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_column, fetch_scalar

_NOTES_SQL = """
    select note from cell_metric_notes where topic = ? and coalesce(readout, $2) = $2
    order by is_warning, note
"""
_FILTER_SUMMARY_SQL = "select * exclude (readout) from filter_summary where readout = ?"
_IS_CALL_READOUT_SQL = (
    "select count(*) from readouts where readout = ? and expression = 'cell_call'"
)
_CLASSIFIER_SCORES_SQL = """
    select * exclude (assay) from classifier_qc
    where model in ('global', 'voting')
        and assay is not distinct from (select assay from readouts where readout = ?)
    order by model, min_votes
"""


def build_sections(con: Connection, readout: str) -> Iterator[Section]:
    """Yield a section for each of the three analyses that has stored results for `readout`."""
    if fetch_scalar(con, "select count(*) from filter_distances where readout = ?", readout):
        yield _build_filter_section(con, readout)
    if fetch_scalar(con, "select count(*) from metric_ranking where readout = ?", readout):
        yield _build_strata_section(con, readout)
    if fetch_scalar(con, _IS_CALL_READOUT_SQL, readout) and (
        notes := fetch_column(con, _NOTES_SQL, "classifier", readout)
    ):
        yield _build_classifier_section(con, readout, notes)


def _build_filter_section(con: Connection, readout: str) -> Section:
    is_enabled = read_settings(con).filters.apply
    state = "on: flagged cells are left out" if is_enabled else "off: every cell counts"
    caption = "Blue is the plates' median, grey a plate, and the dashed line no filter."
    return Section(
        "Cell filters",
        [
            f"The filters are {state} in this report.",
            *fetch_column(con, _NOTES_SQL, "filters", readout),
            FigureBlock(draw_filters(con, readout), caption),
            query_table_block(con, _FILTER_SUMMARY_SQL, readout),
        ],
    )


def _build_strata_section(con: Connection, readout: str) -> Section:
    caption = (
        "The plates' medians over all control wells, so the best value is optimistic. The dashed "
        "lines are with all cells, and * marks a metric that the treatment changes."
    )
    return Section(
        "Strata",
        [
            *fetch_column(con, _NOTES_SQL, "strata", readout),
            FigureBlock(draw_strata(con, readout), caption),
            query_table_block(con, METRIC_RANKING_SQL, readout),
        ],
    )


def _build_classifier_section(con: Connection, readout: str, notes: list[str]) -> Section:
    caption = "On wells left out of training. Each faint curve is one metric's vote alone."
    return Section(
        "Voting classifier",
        [
            *notes,
            FigureBlock(draw_roc(con, readout), caption),
            query_table_block(con, _CLASSIFIER_SCORES_SQL, readout),
        ],
    )
