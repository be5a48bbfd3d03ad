"""Selects the baseline against which a readout's hits are called, and explains the selection."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hetdb.errors import format_count
from hetdb.stats.baselines import MIN_CONTROL_WELLS, MIN_SAMPLE_WELLS, ReadoutWells
from hetdb.stats.control_mismatch import describe_control_mismatch
from hetdb.stats.groups import BoolArray
from hetdb.stats.hits import HitCalls, HitCriteria, call_hits
from hetdb.stats.well_measures import MEASURE_LABELS, ReadoutMeasures, WellMeasures

# A smaller library was probably selected for activity, so its samples are not a valid baseline.
MIN_LIBRARY_SIZE = 30


class BaselineSelection(NamedTuple):
    """The baseline used and the hits called against it; both are None if no baseline is usable."""

    baseline: str | None
    explanation: str
    calls: HitCalls | None = None
    readout: ReadoutMeasures | None = None


def select_baseline_and_call_hits(
    wells: ReadoutWells,
    measures: WellMeasures,
    is_lowest_dose: BoolArray,
    requested_baseline: str,
    criteria: HitCriteria,
) -> BaselineSelection:
    """Call hits against `requested_baseline`: "negative", "samples" or "auto".

    "auto" uses the negative controls, unless they are unusable or differ from most samples, and the
    samples are a large enough library. `is_lowest_dose` is true for each replicate group whose
    treatment has no lower dose.
    """
    # Doses run along rows or columns, so position effects are confounded with the compounds'.
    is_dose_series = bool(is_lowest_dose.mean() < 0.5)
    can_switch = (
        requested_baseline == "auto"
        and not is_dose_series
        and len(is_lowest_dose) >= MIN_LIBRARY_SIZE
    )
    is_library = can_switch or (requested_baseline == "samples" and not is_dose_series)
    readout = ReadoutMeasures(wells, measures, is_library)

    def select_baseline(baseline: str, explanation: str) -> BaselineSelection | None:
        calls = call_hits(readout, baseline, criteria)
        is_usable = np.isfinite(calls.mean_q).any()
        return BaselineSelection(baseline, explanation, calls, readout) if is_usable else None

    if requested_baseline == "samples":
        failure_reason = f"no plate has {MIN_SAMPLE_WELLS} usable sample wells that vary"
        selection = select_baseline("samples", "they were asked for")
        return selection or BaselineSelection(None, failure_reason)

    differences = (
        describe_control_mismatch(wells, deviations, is_lowest_dose, label)
        for deviations, label in zip(readout.control_deviations, MEASURE_LABELS, strict=False)
    )
    difference = next(filter(None, differences), None)
    if difference and can_switch:
        negative_calls = call_hits(readout, "negative", criteria)
        hit_count = (negative_calls.is_mean_hit | negative_calls.is_shape_hit).sum()
        explanation = (
            f"the samples as a whole are unlike the negative controls ({difference}), against "
            f"which {hit_count:,} of {len(is_lowest_dose):,} would be hits"
        )
        if selection := select_baseline("samples", explanation):
            return selection
    explanation = _explain_negative_baseline(
        requested_baseline, is_dose_series, can_switch, difference
    )
    if selection := select_baseline("negative", explanation):
        return selection
    failure_reason = f"no plate has {MIN_CONTROL_WELLS} usable negative control wells that vary"
    if can_switch and (selection := select_baseline("samples", failure_reason)):
        return selection
    return BaselineSelection(
        None,
        f"{failure_reason}. Name the controls with --negative or, if most sample wells are "
        "inactive, use --baseline samples",
    )


def describe_corrections(readout: ReadoutMeasures) -> str | None:
    """Return the systematic effects that were removed from the sample wells' means, or None."""
    _, correlation, plate_count = readout.corrected[0]
    corrections = []
    if plate_count:
        corrections.append(f"position on {format_count(plate_count, 'plate')}")
    if correlation:
        corrections.append(f"cell density (correlation {correlation:.2f})")
    return " and ".join(corrections) or None


def _explain_negative_baseline(
    requested_baseline: str, is_dose_series: bool, can_switch: bool, difference: str | None
) -> str:
    if requested_baseline == "negative":
        explanation = "they were asked for"
    elif is_dose_series:
        explanation = "in dose series, many sample wells are active"
    elif can_switch and not difference:
        explanation = "most sample wells are like them"
    else:
        explanation = "the sample wells are too few to be a baseline"
    if not difference:
        return explanation
    subject = "the lowest doses" if is_dose_series else "the samples as a whole"
    return f"{explanation}. Beware: {subject} are unlike the controls ({difference})"


def select_first_condition(conditions: dict[str, BoolArray]) -> pa.Array:
    """Return the name of each row's first true condition, or NULL."""
    names = np.select(list(conditions.values()), list(conditions), "")
    return pa.array(names, mask=names == "")
