"""Settings for subpopulation analysis."""

from typing import Literal

from pydantic import Field

from hetdb.settings.section import Section
from hetdb.udfs.subpopulations import DEFAULT_MIN_CELLS


class Subpopulations(Section):
    """The `[subpopulations]` table."""

    enabled: bool = False
    rule: Literal["bic", "aic", "aic_margin"] = "bic"
    enough_cells: int = Field(default=DEFAULT_MIN_CELLS, ge=1)
