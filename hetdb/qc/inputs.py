"""The stage inputs that the QC stages and the analyses share."""

from hetdb.pipeline.stage import StageInput

# What the filters and the classifier's calls on any plate depend on, such as the training plates.
_CELL_METRIC_INPUTS_SQL = "select plate, fact from cell_metric_inputs"

# The cells and layout of every plate.
SCREEN_INPUT = StageInput("select plate, '' as fact from plates", includes_cells=True)
# The candidate plates for the reference and its limits, and the control roles of each readout.
BASIS_INPUT = StageInput(
    f"""
    select plate, concat(readout, is_pinned, is_ruled_out) as fact from reference_basis
    union all
    select null, readout || role from control_kinds
    union all
    {_CELL_METRIC_INPUTS_SQL}
    """,
    includes_cells=True,
)
# The selected reference plates, and which control is the signal.
REFERENCE_INPUT = StageInput(
    f"""
    select plate, readout || is_left_out as fact from reference_plates
    union all
    select null, concat_ws('|', readout, signal_role, background_role) from readout_controls
    union all
    {_CELL_METRIC_INPUTS_SQL}
    """,
    includes_cells=True,
)
# The plates and readouts that the analyses include.
ANALYSIS_PLATES_INPUT = StageInput("select plate, readout as fact from analysis_plates")
