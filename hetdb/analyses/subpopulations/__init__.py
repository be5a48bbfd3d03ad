"""Mixture fits of wells and treatments, and the power analysis for them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from hetdb.analyses.analysis import Analysis
from hetdb.analyses.subpopulations.stages import SUBPOPULATION_STAGES
from hetdb.settings.subpopulations import Subpopulations
from hetdb.store.statements import Connection

if TYPE_CHECKING:
    from hetdb.display.plots.style import PlotFunction
    from hetdb.display.report.blocks import Section


def _load_plots() -> Mapping[str, PlotFunction]:
    from hetdb.display.plots.subpopulations import PLOTS

    return PLOTS


def _build_report_sections(con: Connection, readout: str) -> Iterable[Section]:
    from hetdb.display.report.subpopulation_sections import build_sections

    return build_sections(con, readout)


ANALYSIS = Analysis(
    settings_sections=[Subpopulations],
    stages=SUBPOPULATION_STAGES,
    load_plots=_load_plots,
    build_report_sections=_build_report_sections,
    demo_settings={"subpopulations": {"enabled": True}},
)
