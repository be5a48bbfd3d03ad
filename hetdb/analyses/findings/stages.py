"""The stages of the findings. Their functions import Numba and scikit-learn only when called."""

from collections.abc import Sequence

from hetdb.analyses.replicates import pool_replicates
from hetdb.pipeline.stage import RowsByTable, Stage, StageInput
from hetdb.qc.inputs import ANALYSIS_PLATES_INPUT, REFERENCE_INPUT, SCREEN_INPUT
from hetdb.settings import Settings
from hetdb.store.statements import Connection

_WELL_FLAGS_INPUT = StageInput(
    "select plate, concat_ws('|', well, readout, flag) as fact from well_flags"
)
# Targets and reagents are in the maps' own columns, which a plate's fingerprint does not cover.
_MAP_COLUMNS_INPUT = StageInput(
    """
    select plate, bit_xor(md5_number(layout_row::varchar))::varchar as fact
    from layout as layout_row group by plate
    """
)


def _pool_treatments(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
    rows = pool_replicates(con, "treatments")
    return {} if rows is None else {"treatments": rows}


def _compute_hit_rows(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
    from hetdb.analyses.findings.hits import find_hits

    return find_hits(con, settings.findings)


def _compute_shape_rows(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
    from hetdb.analyses.findings.shapes import classify_shapes

    return classify_shapes(con, settings.findings.shape_classes)


FINDING_STAGES = [
    Stage(
        "all_well_scores",
        per_plate=True,
        inputs=(REFERENCE_INPUT,),
        settings=("findings.score_baseline",),
        is_enabled=lambda settings: settings.findings.scores,
    ),
    Stage(
        "treatments",
        inputs=(SCREEN_INPUT, ANALYSIS_PLATES_INPUT),
        compute_rows=_pool_treatments,
        is_enabled=lambda settings: settings.findings.treatments,
    ),
    Stage(
        "well_moments",
        per_plate=True,
        inputs=(REFERENCE_INPUT,),
        is_enabled=lambda settings: settings.findings.hits,
    ),
    Stage(
        "hit_tests",
        inputs=(SCREEN_INPUT, ANALYSIS_PLATES_INPUT, _WELL_FLAGS_INPUT, _MAP_COLUMNS_INPUT),
        settings=(
            *("findings.hit_baseline", "findings.fdr", "findings.direction"),
            *("findings.min_effect", "findings.target_column", "findings.reagent_column"),
        ),
        tables=("hit_tests", "hit_baselines", "tested_wells", "target_hits", "reagent_scores"),
        compute_rows=_compute_hit_rows,
        is_enabled=lambda settings: settings.findings.hits,
    ),
    Stage(
        "dose_response",
        inputs=(SCREEN_INPUT, ANALYSIS_PLATES_INPUT),
        is_enabled=lambda settings: settings.findings.dose_response,
    ),
    Stage(
        "well_shapes",
        inputs=(SCREEN_INPUT, ANALYSIS_PLATES_INPUT),
        settings=("findings.shape_classes",),
        tables=(
            *("well_shapes", "shape_classes", "shape_models"),
            *("shape_confusion", "shape_importances", "shape_rules"),
        ),
        compute_rows=_compute_shape_rows,
        is_enabled=lambda settings: settings.findings.shapes,
    ),
]
