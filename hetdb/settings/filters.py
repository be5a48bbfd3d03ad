"""Settings for the cell filters."""

from typing import Literal

from pydantic import Field

from hetdb.settings.cell_metrics import Identifier
from hetdb.settings.section import Section


class Gate(Section):
    """A polygon with `vertices` in the plane of `x` and `y`, each a column or an expression."""

    x: str = Field(min_length=1)
    y: str = Field(min_length=1)
    vertices: tuple[tuple[float, float], ...] = Field(min_length=3)


class Filters(Section):
    """The `[filters]` table. A cell is excluded if it meets a condition, or is outside a gate."""

    shapes_verdicts = True

    apply: bool = False
    imaging: tuple[Literal["focus", "signal_to_background", "staining"], ...] | Literal["auto"] = (
        "auto"
    )
    percentile: float = Field(5, gt=0, lt=50)
    conditions: dict[Identifier, str] = Field(default_factory=dict)
    gates: dict[Identifier, Gate] = Field(default_factory=dict)
