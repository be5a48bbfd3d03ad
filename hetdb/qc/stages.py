"""The stages from selecting the reference to the verdict, in execution order."""

from hetdb.pipeline.stage import Stage, StageInput
from hetdb.qc.feature_checks import (
    compute_feature_baselines,
    compute_feature_checks,
    has_feature_checks,
)
from hetdb.qc.inputs import BASIS_INPUT, REFERENCE_INPUT, SCREEN_INPUT
from hetdb.qc.plate_groups import compute_plate_groups
from hetdb.qc.reference_constants import build_references
from hetdb.qc.reference_selection import select_references
from hetdb.qc.sample_checks import compute_sample_checks

_PLATE_DATES_INPUT = StageInput("select plate, acquired_at::date::varchar as fact from plates")
_RULED_OUT_INPUT = StageInput("""
    select plate, concat(plate, readout) as fact from rejected_plates
    union select plate, concat(plate, readout) from reference_exclusions
""")
_PLATE_TIMES_INPUT = StageInput("select plate, acquired_at::varchar as fact from plates")
_VERDICTS_INPUT = StageInput("""
    select
        plate,
        concat(readout, validated_at is null, load_error is null, needs_review, review) as fact
    from plate_status
""")

# These compute the tables that the suites validate.
PLATE_QC_STAGES = [
    Stage(
        "reference_plates",
        inputs=(BASIS_INPUT,),
        tables=("readout_controls", "reference_candidates", "reference_plates"),
        compute_rows=select_references,
    ),
    Stage(
        "reference_constants",
        inputs=(REFERENCE_INPUT,),
        tables=("reference_constants", "reference_distributions", "reference_cells"),
        compute_rows=build_references,
    ),
    Stage("plate_constants", per_plate=True, inputs=(REFERENCE_INPUT,)),
    Stage(
        "well_metrics",
        per_plate=True,
        inputs=(REFERENCE_INPUT,),
        tables=("well_metrics", "packed.histograms"),
    ),
    Stage("qc_limits", inputs=(BASIS_INPUT,)),
    Stage("plate_qc", per_plate=True, inputs=(BASIS_INPUT,), reads_cells=False),
    # The remaining checks are not in the paper. Only those of all features read cells.
    Stage("plate_measures", per_plate=True, inputs=(BASIS_INPUT,), reads_cells=False),
    # Drift and replicate checks compare plates. The checks that can fail a plate depend only on
    # that plate and the reference.
    Stage(
        "plate_checks", inputs=(SCREEN_INPUT, BASIS_INPUT, _PLATE_DATES_INPUT), is_concurrent=True
    ),
    # Its rules also depend on the plates that it lists in `verdict_dependencies`.
    Stage(
        "sample_checks",
        inputs=(SCREEN_INPUT, BASIS_INPUT, _PLATE_TIMES_INPUT),
        tables=("sample_checks", "verdict_dependencies"),
        compute_rows=compute_sample_checks,
        is_concurrent=True,
    ),
    Stage(
        "plate_groups",
        inputs=(SCREEN_INPUT, BASIS_INPUT, _RULED_OUT_INPUT),
        compute_rows=compute_plate_groups,
        is_concurrent=True,
    ),
    Stage("well_flags", inputs=(SCREEN_INPUT, BASIS_INPUT)),
    Stage(
        "feature_baselines",
        inputs=(BASIS_INPUT,),
        tables=("packed.feature_baselines",),
        compute_rows=compute_feature_baselines,
        is_enabled=has_feature_checks,
    ),
    Stage(
        "feature_checks",
        per_plate=True,
        inputs=(BASIS_INPUT,),
        tables=("feature_checks", "feature_qc"),
        compute_rows=compute_feature_checks,
        is_enabled=has_feature_checks,
    ),
]

# Runs after validation: converts verdicts and reviews to the plates that the analyses include.
ANALYSIS_PLATES_STAGE = Stage(
    "analysis_plates", inputs=(_VERDICTS_INPUT,), settings=("include_failed",)
)
