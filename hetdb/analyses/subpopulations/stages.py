"""The stages that find subpopulations."""

from collections.abc import Sequence

from hetdb.analyses.replicates import pool_replicates
from hetdb.pipeline.stage import RowsByTable, Stage
from hetdb.qc.inputs import ANALYSIS_PLATES_INPUT, REFERENCE_INPUT, SCREEN_INPUT
from hetdb.settings import Settings
from hetdb.store.statements import Connection

_TREATMENT_TABLES = ("treatment_subpopulations", "packed.treatment_mixtures")


def _pool_treatments(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
    rows = pool_replicates(con, "treatment_subpopulations")
    return {} if rows is None else dict.fromkeys(_TREATMENT_TABLES, rows)


def _is_enabled(settings: Settings) -> bool:
    return settings.subpopulations.enabled


SUBPOPULATION_STAGES = [
    Stage(
        "well_subpopulations",
        per_plate=True,
        inputs=(REFERENCE_INPUT, ANALYSIS_PLATES_INPUT),
        settings=("subpopulations",),
        tables=("well_subpopulations", "packed.well_mixtures"),
        is_enabled=_is_enabled,
    ),
    Stage(
        "treatment_subpopulations",
        inputs=(SCREEN_INPUT, ANALYSIS_PLATES_INPUT),
        settings=("subpopulations",),
        tables=_TREATMENT_TABLES,
        compute_rows=_pool_treatments,
        is_enabled=_is_enabled,
    ),
]
