"""Cell evaluation metrics, filters, strata and the voting classifier."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from hetdb.analyses.analysis import Analysis
from hetdb.analyses.cell_metrics.pre_qc_stages import PRE_QC_STAGES
from hetdb.analyses.cell_metrics.stages import CELL_METRIC_STAGES
from hetdb.settings.cell_metrics import CellMetrics, Classifier, Strata
from hetdb.settings.filters import Filters
from hetdb.store.statements import Connection

if TYPE_CHECKING:
    from hetdb.display.plots.style import PlotFunction
    from hetdb.display.report.blocks import Section


def _load_plots() -> Mapping[str, PlotFunction]:
    from hetdb.display.plots.cell_metrics import PLOTS

    return PLOTS


def _build_report_sections(con: Connection, readout: str) -> Iterable[Section]:
    from hetdb.display.report.cell_metric_sections import build_sections

    return build_sections(con, readout)


ANALYSIS = Analysis(
    settings_sections=[CellMetrics, Filters, Strata, Classifier],
    stages=CELL_METRIC_STAGES,
    pre_qc_stages=PRE_QC_STAGES,
    load_plots=_load_plots,
    build_report_sections=_build_report_sections,
)
