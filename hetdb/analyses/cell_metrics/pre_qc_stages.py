"""The stages that determine the cells and values that plate QC reads, and so run before it.

A stage's fingerprint covers the code that its module imports. These are separate from `stages`, so
that an edit to the later stages does not make the verdicts stale.
"""

from collections.abc import Sequence

from hetdb.pipeline.stage import RowsByTable, Stage, StageInput
from hetdb.settings import Settings
from hetdb.store.statements import Connection

_CANDIDATE_PLATES_INPUT = StageInput(
    """
    select plate, concat(readout, is_pinned, is_ruled_out) from reference_basis
    union all select null, role from control_kinds
    """,
    includes_cells=True,
)
_METRIC_BASIS_INPUT = StageInput(
    "select plate, is_training as fact from metric_basis", includes_cells=True
)
# A later export can add a column that is a better source for a metric.
_METRIC_DEFINITIONS_INPUT = StageInput(
    "select null, metric || origin as fact from metric_definitions"
)
METRIC_INPUTS = (_METRIC_BASIS_INPUT, _METRIC_DEFINITIONS_INPUT)


def _needs_limits(settings: Settings) -> bool:
    has_stratum = any(readout.stratum for readout in settings.readouts.values())
    return settings.filters.apply or settings.strata.compare_filters or has_stratum


def _needs_metrics(settings: Settings) -> bool:
    is_analysed = settings.strata.enabled or settings.strata.score_cells
    return is_analysed or settings.classifier.enabled or _needs_limits(settings)


def _compute_memberships(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
    from hetdb.analyses.cell_metrics.memberships import compute_membership_functions

    return compute_membership_functions(con, settings, plates)


def _compute_limits(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
    from hetdb.analyses.cell_metrics.cell_filters import compute_filter_limits

    return compute_filter_limits(con, settings, plates)


def _evaluate_classifier(con: Connection, settings: Settings, _: Sequence[str]) -> RowsByTable:
    from hetdb.analyses.cell_metrics.cell_calls import evaluate_classifier

    return evaluate_classifier(con, settings)


def _call_cells(con: Connection, settings: Settings, plates: Sequence[str]) -> RowsByTable:
    from hetdb.analyses.cell_metrics.cell_calls import call_cells

    return call_cells(con, settings, plates)


MEMBERSHIP_STAGE = Stage(
    "membership_functions",
    inputs=(_CANDIDATE_PLATES_INPUT, _METRIC_DEFINITIONS_INPUT),
    tables=("metric_basis", "membership_functions"),
    compute_rows=_compute_memberships,
    is_enabled=_needs_metrics,
)

PRE_QC_STAGES = [
    MEMBERSHIP_STAGE,
    Stage(
        "filter_limits",
        per_plate=True,
        inputs=METRIC_INPUTS,
        compute_rows=_compute_limits,
        is_enabled=_needs_limits,
    ),
    Stage(
        "classifier_qc",
        inputs=METRIC_INPUTS,
        tables=("classifier_qc", "classifier_roc"),
        compute_rows=_evaluate_classifier,
        is_enabled=lambda settings: settings.classifier.enabled,
    ),
    Stage(
        "cell_calls",
        per_plate=True,
        inputs=METRIC_INPUTS,
        compute_rows=_call_cells,
        is_enabled=lambda settings: settings.classifier.enabled,
    ),
]
