"""SQL functions that fit mixtures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hetdb.errors import InputError
from hetdb.stats.groups import Floats, Groups
from hetdb.udfs.adapter import (
    Udf,
    format_struct_type,
    to_double_array,
    to_floats,
    to_groups,
    to_struct_array,
)

if TYPE_CHECKING:
    from hetdb.stats.subpopulations import SelectionRule, Subpopulations

# With this many cells, a subpopulation of 20% at 4 SD from the rest is detected with 90% power.
DEFAULT_MIN_CELLS = 100

_SELECTION_RULES = ("bic", "aic", "aic_margin")
_FAMILIES = ("normal", "log-normal")
_SCORE_FIELDS_SQL = "log_likelihood DOUBLE, aic DOUBLE, bic DOUBLE"
_COMPONENT_TYPE = format_struct_type(
    "weight", "mean", "sd", "location", "scale", "ashman_d", "cutoff"
)
_MODEL_TYPE = f"""STRUCT(
    k INTEGER, k_aic INTEGER, family VARCHAR, {_SCORE_FIELDS_SQL}, components {_COMPONENT_TYPE}[],
    finding VARCHAR, n_populations INTEGER, cutoff DOUBLE, wh_index DOUBLE,
    fits STRUCT(family VARCHAR, k INTEGER, {_SCORE_FIELDS_SQL})[]
)"""

type StructFields = Mapping[str, Floats | pa.Array]


def _fit_mixture(values: pa.ChunkedArray, k: pa.ChunkedArray) -> pa.Array:
    from hetdb.stats.mixtures import fit_mixtures

    requested_k = to_floats(k)
    has_k = ~np.isnan(requested_k)
    if invalid_k := set(requested_k[has_k].tolist()) - {1, 2, 3}:
        raise InputError(f"fit_mixture fits 1, 2 or 3 components, not {min(invalid_k):g}.")
    component_counts = np.where(has_k, requested_k, 1).astype(np.int64)
    fits = fit_mixtures(
        to_groups(values).to_sorted(), max_components=int(component_counts.max(initial=1))
    )
    selection = np.arange(len(component_counts)), component_counts - 1
    parameters = {"weight": fits.weight, "mean": fits.location, "sd": fits.scale}
    components = {name: parameter[selection].ravel() for name, parameter in parameters.items()}
    fields = {
        "log_likelihood": fits.log_likelihood[selection],
        "aic": fits.aic[selection],
        "bic": fits.bic[selection],
        "components": _build_struct_lists(components, np.isfinite(fits.weight[selection])),
    }
    return _mask_invalid_rows(
        to_struct_array(fields), has_k & np.isfinite(fits.log_likelihood[selection])
    )


def _find_subpopulations(values: pa.ChunkedArray) -> pa.Array:
    return _build_model_structs(to_groups(values), "bic", np.array(DEFAULT_MIN_CELLS))


def _find_subpopulations_by_rule(
    values: pa.ChunkedArray, rule: pa.ChunkedArray, min_cells: pa.ChunkedArray
) -> pa.Array:
    first_rule, *other_rules = set(rule.to_pylist()) or {"bic"}
    if other_rules or first_rule not in _SELECTION_RULES:
        raise InputError(
            f"subpopulations_by takes one rule for all rows: {', '.join(_SELECTION_RULES)}."
        )
    return _build_model_structs(to_groups(values), first_rule, to_floats(min_cells))


def _build_model_structs(wells: Groups, rule: SelectionRule, min_cells: Floats) -> pa.Array:
    from hetdb.stats.subpopulations import FINDING_LABELS, find_subpopulations

    models = find_subpopulations(wells.to_sorted(), rule)
    scores = _stack_fit_scores(models)
    selection = np.arange(len(models.k)), 3 * models.is_log_normal + np.maximum(models.k - 1, 0)
    parameters = models.weight, models.mean, models.sd, models.location, models.scale
    names = "weight", "mean", "sd", "location", "scale", "ashman_d", "cutoff"
    components = zip(names, (*parameters, models.ashman_d, models.cutoffs), strict=True)
    family, k_index = np.divmod(np.indices(scores["aic"].shape)[1].ravel(), 3)
    fits = {
        "family": _to_label_array(_FAMILIES, family),
        "k": _to_typed_array(k_index + 1, pa.int32()),
    }
    fields = {
        "k": _to_typed_array(models.k, pa.int32()),
        "k_aic": _to_typed_array(models.k_aic, pa.int32()),
        "family": _to_label_array(_FAMILIES, models.is_log_normal),
        **{name: score[selection] for name, score in scores.items()},
        "components": _build_struct_lists(
            {name: parameter.ravel() for name, parameter in components}, np.isfinite(models.weight)
        ),
        "finding": _to_label_array(FINDING_LABELS, models.classify_groups(min_cells)),
        "n_populations": _to_typed_array(models.n_populations, pa.int32()),
        "cutoff": models.cutoff,
        "wh_index": models.wh_index,
        "fits": _build_struct_lists(
            fits | {name: score.ravel() for name, score in scores.items()},
            np.isfinite(scores["aic"]),
        ),
    }
    return _mask_invalid_rows(to_struct_array(fields), models.k > 0)


def _stack_fit_scores(models: Subpopulations) -> dict[str, Floats]:
    """Return each score with a column for every fit: the normal ones, then the log-normal."""
    families = [fits for fits in (models.normal, models.log_normal) if fits is not None]
    names = "log_likelihood", "aic", "bic"
    return {name: np.hstack([getattr(fits, name) for fits in families]) for name in names}


def _build_struct_lists(fields: StructFields, is_present: NDArray[np.bool_]) -> pa.Array:
    """Return a list of structs for each row of the matrix `is_present`, omitting false entries.

    Each of `fields` has an element for each entry of the flattened matrix.
    """
    offsets = _to_typed_array(np.append(0, is_present.sum(axis=1).cumsum()), pa.int32())
    return pa.ListArray.from_arrays(
        offsets, to_struct_array(fields).filter(_to_typed_array(is_present.ravel(), pa.bool_()))
    )


def _to_typed_array(values: NDArray[np.generic], arrow_type: pa.DataType) -> pa.Array:
    return to_double_array(values.astype(np.float64)).cast(arrow_type)


def _to_label_array(labels: Sequence[str], indices: NDArray[np.generic]) -> pa.Array:
    return pa.array(labels).take(_to_typed_array(indices, pa.int32()))


def _mask_invalid_rows(rows: pa.Array, is_valid: NDArray[np.bool_]) -> pa.Array:
    return rows.take(
        _to_typed_array(np.where(is_valid, np.arange(len(is_valid)), np.nan), pa.int64())
    )


UDFS = [
    Udf(
        "fit_mixture",
        {"values": "DOUBLE[]", "k": "DOUBLE"},
        f"STRUCT({_SCORE_FIELDS_SQL}, components {format_struct_type('weight', 'mean', 'sd')}[])",
        "The best mixture of k normal components (1, 2 or 3), which are in order of mean.",
        _fit_mixture,
    ),
    Udf(
        "subpopulations",
        {"values": "DOUBLE[]"},
        _MODEL_TYPE,
        "The normal or log-normal mixture with the lowest BIC: k, family, components, finding, ...",
        _find_subpopulations,
    ),
    Udf(
        "subpopulations_by",
        {"values": "DOUBLE[]", "rule": "VARCHAR", "enough_cells": "DOUBLE"},
        _MODEL_TYPE,
        "As subpopulations, with the rule ('bic', 'aic', 'aic_margin') and the cells that suffice.",
        _find_subpopulations_by_rule,
    ),
]
