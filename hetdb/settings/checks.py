"""Settings for the checks beyond the paper's."""

from typing import Annotated, Literal

from pydantic import Field

from hetdb.settings.section import Section

Percent = Annotated[float, Field(ge=0, le=100)]


class Checks(Section):
    """The `[checks]` table."""

    shapes_verdicts = True

    # Readouts with an inherent maximum, such as a fraction. They are not checked for clipping.
    bounded_readouts: tuple[str, ...] = ()
    # The fewest cells with which a cytotoxic control's well counts for Z′, S/B and direction.
    min_control_cells: int = Field(3, ge=2, le=1_000_000_000)
    # Whether a validation pins an automatic reference once enough plates pass.
    auto_pin: bool = True
    max_pct_smaller_group: float = Field(40, ge=0, le=50)
    max_pct_clipped: Percent = 1
    max_clipped_wells: int = Field(2, ge=0, le=1_000_000_000)
    max_pct_tail_missing: Percent = 2
    # "auto" is the readout's min_z_prime.
    min_robust_z_prime: Annotated[float, Field(le=1)] | Literal["auto"] = "auto"
    min_ssmd: float = Field(3, ge=0)
    max_control_cv: float = Field(20, gt=0)
    max_cell_count_fold: float = Field(2, gt=1)
    max_pct_sparse_wells: Percent = 10
    max_pct_missing: Percent = 5
    max_position_effect: float = Field(10, ge=0)
    max_drift: float = Field(20, ge=0)
    max_replicate_z: float = Field(6, gt=0)
    max_sample_z: float = Field(4, gt=0)
    max_pct_deviant_wells: Percent = 35
    max_sample_spread: float = Field(3, gt=1)
    max_region_effect: float = Field(35, ge=0)
    # A fraction of the control window.
    max_zigzag_distance: float = Field(0.15, gt=0)
    max_pct_zigzag_series: Percent = 5
    # A percent. A plate fails at the limit itself, so a value above 100 disables the rule.
    missing_wells_limit: float = Field(50, gt=0)
    max_trailing_wells: int = Field(5, ge=0, le=1_000_000_000)
    max_pct_duplicate_wells: Percent = 50
    max_pct_missing_fields: Percent = 25
    max_pct_changed_features: Percent = 10
    max_pct_changed_in_group: Percent = 50
