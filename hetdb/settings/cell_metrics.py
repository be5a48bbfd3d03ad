"""Settings for cell evaluation metrics, strata and the voting classifier."""

from typing import Annotated, Literal

from pydantic import Field

from hetdb.settings.section import Section

Identifier = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
MembershipShape = Literal["rising", "falling", "gaussian", "convex", "falling_convex"]


class Part(Section):
    """One membership function. Omitted keys come from the built-in metric or the controls."""

    shape: MembershipShape | None = None
    low: float | None = None
    high: float | None = None


class FuzzyDefinition(Section):
    """A `[cell_metrics.fuzzy.NAME]` table: a new fuzzy metric, or changes to a built-in one."""

    parts: dict[Identifier, Part] = Field(default_factory=dict)
    combination: Literal["mean", "max"] = "mean"


class CellMetrics(Section):
    """The `[cell_metrics]` table. Filters, adopted strata and calls depend on it."""

    shapes_verdicts = True

    stain: str | None = None
    measures: dict[Identifier, str] = Field(default_factory=dict)
    fuzzy: dict[Identifier, FuzzyDefinition] = Field(default_factory=dict)


class Strata(Section):
    """The `[strata]` table: which of the comparisons a refresh keeps current."""

    enabled: bool = False
    compare_filters: bool = False
    score_cells: bool = False
    metrics: tuple[str, ...] = ()
    n_strata: int = Field(4, ge=2, le=20)


class Classifier(Section):
    """The `[classifier]` table."""

    shapes_verdicts = True

    enabled: bool = False
    label: str | None = None
    plates: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    estimator: Literal["logistic", "svm", "neural_network"] = "logistic"
    n_strata: int = Field(4, ge=2, le=20)
    min_votes: int | None = Field(None, ge=1)
