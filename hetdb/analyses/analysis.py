"""The declaration of an analysis: its stages, settings, plots and report sections."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hetdb.pipeline.stage import Stage
from hetdb.settings import SettingChanges
from hetdb.settings.section import Section as SettingsSection
from hetdb.store.statements import Connection

if TYPE_CHECKING:
    from hetdb.display.plots.style import PlotFunction
    from hetdb.display.report.blocks import Section as ReportSection


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """An optional analysis, declared in its package's `__init__` and listed in `ANALYSES`.

    Every command imports the declarations, so the functions given here import Numba, pandas,
    scikit-learn and Matplotlib only when called. SQL functions are not declared here, because
    `connect` is in a lower layer: it registers the `UDFS` of every module in `hetdb.udfs`.
    """

    # The models of its tables in the settings file. Each is also a field of `Settings`.
    settings_sections: Sequence[type[SettingsSection]]
    # The stages that run after validation, in order.
    stages: Sequence[Stage]
    # The stages that run before plate QC, because they change the cells or values that it reads.
    pre_qc_stages: Sequence[Stage] = ()
    # Imports and returns its functions `(con, readout, **options) -> Figure`, by plot name.
    load_plots: Callable[[], Mapping[str, PlotFunction]] = dict
    # Returns a readout's report sections from stored results; none while the analysis is disabled.
    build_report_sections: Callable[[Connection, str], Iterable[ReportSection]] = lambda *_: ()
    # The settings that enable it in `hetdb demo`.
    demo_settings: SettingChanges = field(default_factory=dict)
