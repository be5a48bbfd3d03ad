"""Settings for scores, hits, dose-response and shape classes."""

from typing import Literal

from pydantic import Field

from hetdb.settings.section import Section

# The value of `target_column` or `reagent_column` that turns off its detection.
NO_COLUMN = "none"


class Findings(Section):
    """The `[findings]` table. Every refresh recomputes the enabled analyses if they are stale."""

    scores: bool = False
    treatments: bool = False
    hits: bool = False
    dose_response: bool = False
    shapes: bool = False
    # A screen with no negative controls is scored against its samples, whatever the value.
    score_baseline: Literal["negative", "samples"] = "negative"
    hit_baseline: Literal["auto", "negative", "samples"] = "auto"
    fdr: float = Field(default=0.05, gt=0, lt=1)
    direction: Literal["both", "up", "down"] = "both"
    # The smallest change of the mean that is a hit, in percent of the baseline's mean.
    min_effect: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    # Plate-map columns. By default they are recognized by their headers.
    target_column: str | None = None
    reagent_column: str | None = None
    shape_classes: int = Field(default=8, ge=2, le=50)
