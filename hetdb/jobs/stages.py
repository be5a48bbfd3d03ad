"""All stages, in execution order. Each reads only the cells and earlier stages' stored rows."""

from hetdb.analyses.registry import ANALYSES
from hetdb.qc.stages import ANALYSIS_PLATES_STAGE, PLATE_QC_STAGES

# The stages that run before validation.
QC_STAGES = [
    *(stage for analysis in ANALYSES for stage in analysis.pre_qc_stages),
    *PLATE_QC_STAGES,
]

# The stages that run after validation.
ANALYSIS_STAGES = [
    ANALYSIS_PLATES_STAGE,
    *(stage for analysis in ANALYSES for stage in analysis.stages),
]

ALL_STAGES = [*QC_STAGES, *ANALYSIS_STAGES]
