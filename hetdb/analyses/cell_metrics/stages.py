"""The stages that compare filters and strata. Their functions import Numba only when called."""

from collections.abc import Sequence

from hetdb.analyses.cell_metrics.pre_qc_stages import METRIC_INPUTS
from hetdb.pipeline.stage import RowsByTable, Stage
from hetdb.qc.inputs import REFERENCE_INPUT, SCREEN_INPUT
from hetdb.settings import Settings
from hetdb.store.statements import Connection

_STRATA_SETTINGS = ("strata.metrics", "strata.n_strata")


def _compare_filters(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
    from hetdb.analyses.cell_metrics.cell_filters import compare_filters

    return compare_filters(con, settings, plates)


def _summarize_strata(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
    from hetdb.analyses.cell_metrics.strata import summarize_strata

    return summarize_strata(con, settings, plates)


WELL_STRATA_STAGE = Stage(
    "well_strata",
    per_plate=True,
    inputs=(REFERENCE_INPUT, *METRIC_INPUTS),
    settings=_STRATA_SETTINGS,
    tables=("metric_strata", "well_strata", "stratum_distances"),
    compute_rows=_summarize_strata,
    is_enabled=lambda settings: settings.strata.enabled,
)

# These look for a way to improve a marginal assay, so they include the plates that failed.
CELL_METRIC_STAGES = [
    Stage(
        "well_filters",
        per_plate=True,
        inputs=METRIC_INPUTS,
        tables=("well_filters", "filter_distances"),
        compute_rows=_compare_filters,
        is_enabled=lambda settings: settings.strata.compare_filters,
    ),
    Stage(
        "filter_gains",
        inputs=(SCREEN_INPUT,),
        is_enabled=lambda settings: settings.strata.compare_filters,
    ),
    WELL_STRATA_STAGE,
    *(
        Stage(
            name,
            inputs=(SCREEN_INPUT,),
            settings=_STRATA_SETTINGS,
            is_enabled=lambda settings: settings.strata.enabled,
        )
        for name in ("metric_ranking", "stratum_choice")
    ),
]
