"""Scores, hits, dose-response curves and shape classes."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from hetdb.analyses.analysis import Analysis
from hetdb.analyses.findings.stages import FINDING_STAGES
from hetdb.settings.findings import Findings
from hetdb.store.statements import Connection

if TYPE_CHECKING:
    from hetdb.display.plots.style import PlotFunction
    from hetdb.display.report.blocks import Section


def _load_plots() -> Mapping[str, PlotFunction]:
    from hetdb.display.plots.findings import PLOTS

    return PLOTS


def _build_report_sections(con: Connection, readout: str) -> Iterable[Section]:
    from hetdb.display.report.finding_sections import build_sections

    return build_sections(con, readout)


ANALYSIS = Analysis(
    settings_sections=[Findings],
    stages=FINDING_STAGES,
    load_plots=_load_plots,
    build_report_sections=_build_report_sections,
    demo_settings={
        "findings": dict.fromkeys(("scores", "treatments", "hits", "dose_response", "shapes"), True)
    },
)
