"""The list of analyses, from which the stages, plots, report and demo are assembled."""

from typing import TYPE_CHECKING

from hetdb.analyses import cell_metrics, findings, subpopulations
from hetdb.settings import SettingChanges

if TYPE_CHECKING:
    from hetdb.display.plots.style import PlotFunction

# The analyses run, and appear in the report, in this order.
ANALYSES = (findings.ANALYSIS, subpopulations.ANALYSIS, cell_metrics.ANALYSIS)


def load_analysis_plots() -> dict[str, PlotFunction]:
    """Return every analysis's plot functions, by plot name. This imports Matplotlib."""
    return {name: plot for analysis in ANALYSES for name, plot in analysis.load_plots().items()}


def collect_demo_settings() -> SettingChanges:
    """Return the settings that enable the analyses shown by `hetdb demo`."""
    return {key: value for analysis in ANALYSES for key, value in analysis.demo_settings.items()}
