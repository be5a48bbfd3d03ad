"""Builds the SQL of each cell metric from the loaded columns and the settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from hetdb.errors import InputError, format_suggestions
from hetdb.settings import Settings
from hetdb.settings.cell_metrics import FuzzyDefinition, MembershipShape, Part
from hetdb.store.cell_views.cell_values import KEY_COLUMNS, build_value_sql
from hetdb.store.cell_views.measure_columns import (
    IMAGING_MEASURES,
    SHAPE_MEASURES,
    MeasureSql,
    find_measures,
)
from hetdb.store.statements import Connection, quote_identifier

# Table 1 of the paper: each built-in metric's parts, and the minimum number that must be available.
BUILTIN_METRICS: dict[str, tuple[dict[str, MembershipShape], int]] = {
    "focus": ({"focus_mean": "rising", "focus_sd": "rising"}, 1),
    "confluency": (
        {"border_to_background": "falling", "neighbors": "gaussian", "area": "rising"},
        2,
    ),
    "spreading": (
        {"area": "convex", "sphericity": "convex", "relative_nuclear_area": "falling_convex"},
        2,
    ),
    "pc3_phenotype": ({"spreading": "rising", "confluency": "falling"}, 2),
}
_METRIC_KINDS = dict.fromkeys(
    ("focus", "signal_to_background", "staining"), "imaging"
) | dict.fromkeys(("focus_mean", "focus_sd", "sphericity", "relative_nuclear_area"), "part")
_MEMBERSHIP_TEMPLATES = {
    "rising": "rising_sigmoid({x}, {low}, {high})",
    "falling": "falling_sigmoid({x}, {low}, {high})",
    "gaussian": "gaussian_membership({x}, {low}, {high})",
    "convex": "convex_membership({x}, {low}, {high})",
    "falling_convex": "convex_membership({x}, {high}, {low})",
}
_COMBINATION_TEMPLATES = {"mean": "fuzzy_mean([{}])", "max": "fuzzy_max([{}])"}
_RESERVED_METRIC_NAMES = (*KEY_COLUMNS, "global", "voting", "value", "readout")


@dataclass(frozen=True)
class Metric:
    """A raw measure or, if it has `parts`, a fuzzy metric. `sql` is None if it is unavailable."""

    name: str
    sql: str | None
    origin: str
    parts: Mapping[str, Part] = field(default_factory=dict)
    combination: str = "mean"

    @property
    def kind(self) -> str:
        return _METRIC_KINDS.get(self.name, "biology")

    @property
    def is_fuzzy(self) -> bool:
        return bool(self.parts) or self.name in BUILTIN_METRICS


def build_membership_sql(shape: str, x: str, low: str, high: str) -> str:
    """Return SQL for one membership function of `x`."""
    return _MEMBERSHIP_TEMPLATES[shape].format(x=x, low=low, high=high)


def get_range_columns(metric: str, part: str) -> tuple[str, str]:
    """Return the quoted column names of the low and high end of a membership function's range."""
    name = f"{metric}.{part}"
    return quote_identifier(f"low end of {name}"), quote_identifier(f"high end of {name}")


def define_metrics(
    con: Connection, settings: Settings, exported: Mapping[str, str]
) -> dict[str, Metric]:
    """Return every metric by name, in dependency order."""
    if not exported:  # Settings can precede the first load, which then validates them.
        return {}
    metric_settings = settings.cell_metrics
    for name in (*metric_settings.measures, *metric_settings.fuzzy):
        is_measure = name in (*IMAGING_MEASURES, *SHAPE_MEASURES, *metric_settings.measures)
        if name in _RESERVED_METRIC_NAMES or (
            is_measure and name in (*BUILTIN_METRICS, *metric_settings.fuzzy)
        ):
            raise InputError(f'the name "{name}" in [cell_metrics] is taken. Choose another.')
    numeric_columns = [name for name, sql_type in exported.items() if sql_type == "DOUBLE"]
    readouts = [readout.expression for readout in settings.readouts.values()]
    measures = find_measures(numeric_columns, readouts, metric_settings.stain) | {
        name: MeasureSql(
            build_value_sql(con, expression, exported, f"the measure {name} ="), expression
        )
        for name, expression in metric_settings.measures.items()
    }
    metrics = {
        name: Metric(name, None, "no column gives it")
        for name in (*IMAGING_MEASURES, *SHAPE_MEASURES)
    }
    metrics |= {
        name: Metric(name, f"finite({measure.sql})", measure.origin)
        for name, measure in measures.items()
    }
    fuzzy = {
        name: _resolve_fuzzy_definition(name, metric_settings.fuzzy.get(name, FuzzyDefinition()))
        for name in (*BUILTIN_METRICS, *metric_settings.fuzzy)
    }
    for name in _sort_by_dependency(fuzzy):
        metrics[name] = _build_fuzzy_metric(name, fuzzy[name], metrics)
    return metrics


def select_metrics(metrics: Mapping[str, Metric], names: Sequence[str] = ()) -> dict[str, str]:
    """Return the SQL of the metrics `names`; by default, of every available biology metric."""
    available = {name: metric.sql for name, metric in metrics.items() if metric.sql}
    for name in names:
        if name not in metrics:
            raise InputError(
                f'there is no cell metric "{name}". {format_suggestions(name, available)}'
            )
        if name not in available:
            raise InputError(
                f"the cell metric {name} is not available: {metrics[name].origin}.\n"
                "Name a column for a measure with `hetdb metrics DB --map MEASURE=COLUMN`."
            )
    selected = names or [name for name in available if metrics[name].kind == "biology"]
    return {name: available[name] for name in selected}


def _resolve_fuzzy_definition(name: str, overrides: FuzzyDefinition) -> FuzzyDefinition:
    """Merge `overrides` into the built-in metric `name`, if there is one."""
    shapes = BUILTIN_METRICS[name][0] if name in BUILTIN_METRICS else {}
    parts = {}
    for key in (*shapes, *overrides.parts):
        part = overrides.parts.get(key, Part())
        if part.low is not None and part.high is not None and part.low >= part.high:
            raise InputError(
                f"the part {key} of {name} needs low below high. For a function that falls, "
                'set shape = "falling".'
            )
        parts[key] = part.model_copy(update={"shape": part.shape or shapes.get(key, "rising")})
    if not parts:
        raise InputError(f'the fuzzy metric {name} needs parts, as parts.area.shape = "rising".')
    return overrides.model_copy(update={"parts": parts})


def _sort_by_dependency(fuzzy: Mapping[str, FuzzyDefinition]) -> list[str]:
    dependencies = {
        name: [part for part in definition.parts if part in fuzzy]
        for name, definition in fuzzy.items()
    }
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        cycle = " → ".join(error.args[1])
        raise InputError(f"a fuzzy metric cannot be a part of itself: {cycle}.") from None


def _build_fuzzy_metric(name: str, fuzzy: FuzzyDefinition, metrics: Mapping[str, Metric]) -> Metric:
    shapes, min_part_count = BUILTIN_METRICS.get(name, ({}, 0))
    if custom_parts := [key for key in fuzzy.parts if key not in shapes]:
        select_metrics(metrics, custom_parts)
    parts = {key: part for key, part in fuzzy.parts.items() if metrics[key].sql}
    missing_parts = ", ".join(key for key in fuzzy.parts if key not in parts)
    if len(parts) < min_part_count:
        return Metric(name, None, f"it lacks {missing_parts}")
    origin = ", ".join(parts) + (f" (without {missing_parts})" if missing_parts else "")
    metric = Metric(name, None, origin, parts, fuzzy.combination)
    terms = {key: (metrics[key].sql or "", *get_range_columns(name, key)) for key in parts}
    return replace(metric, sql=build_fuzzy_sql(metric, terms))


def build_fuzzy_sql(metric: Metric, terms: Mapping[str, tuple[str, str, str]]) -> str:
    """Return SQL for the fuzzy `metric`. `terms` has SQL for each part's value, low and high."""
    functions = (
        build_membership_sql(str(part.shape), *terms[key]) for key, part in metric.parts.items()
    )
    return _COMBINATION_TEMPLATES[metric.combination].format(", ".join(functions))
