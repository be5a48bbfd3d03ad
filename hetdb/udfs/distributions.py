"""SQL functions of a list of values, which use no stored data."""

import numpy as np
import pyarrow as pa

from hetdb.stats.groups import Floats, Groups
from hetdb.stats.normalization import compute_scale_and_shift, normalize_groups
from hetdb.udfs.adapter import (
    Udf,
    format_struct_type,
    to_double_array,
    to_floats,
    to_groups,
    to_list_array,
    to_struct_array,
)

QE_BINS = 64
_SUMMARY_FIELDS = ("n", "mean", "sd", "median", "min", "max")
_HETEROGENEITY_FIELDS = ("qe", "nnrm", "pct_outliers", "n", "mean", "sd", "median")
_RANGE_PARAMETERS = {"values": "DOUBLE[]", "low": "DOUBLE", "high": "DOUBLE"}


def _summarize_wells(wells: Groups) -> dict[str, Floats]:
    from hetdb.stats.indices import summarize_wells

    return summarize_wells(wells)


def _compute_well_entropies(wells: Groups, low: pa.ChunkedArray, high: pa.ChunkedArray) -> Floats:
    from hetdb.stats.indices import compute_quadratic_entropy

    return compute_quadratic_entropy(
        wells, to_floats(low), to_floats(high), np.full(len(low), float(QE_BINS))
    )


def _compute_nnrm(values: pa.ChunkedArray) -> pa.Array:
    return to_double_array(_summarize_wells(to_groups(values).to_sorted())["nnrm"])


def _compute_pct_outliers(values: pa.ChunkedArray) -> pa.Array:
    return to_double_array(_summarize_wells(to_groups(values).to_sorted())["pct_outliers"])


def _compute_quadratic_entropy(
    values: pa.ChunkedArray, low: pa.ChunkedArray, high: pa.ChunkedArray
) -> pa.Array:
    return to_double_array(_compute_well_entropies(to_groups(values).to_sorted(), low, high))


def _compute_heterogeneity(
    values: pa.ChunkedArray, low: pa.ChunkedArray, high: pa.ChunkedArray
) -> pa.Array:
    wells = to_groups(values).to_sorted()
    fields = _summarize_wells(wells) | {"qe": _compute_well_entropies(wells, low, high)}
    return to_struct_array({name: fields[name] for name in _HETEROGENEITY_FIELDS})


def _summarize_values(values: pa.ChunkedArray) -> pa.Array:
    fields = _summarize_wells(to_groups(values).to_sorted())
    return to_struct_array({name: fields[name] for name in _SUMMARY_FIELDS})


def _normalize_to_median(
    values: pa.ChunkedArray, controls: pa.ChunkedArray, target_median: pa.ChunkedArray
) -> pa.Array:
    medians = _summarize_wells(to_groups(controls).to_sorted())["median"]
    pairs = zip(medians, to_floats(target_median), strict=True)
    transforms = [
        compute_scale_and_shift("ratio", median, np.nan, target, np.nan) for median, target in pairs
    ]
    scales, shifts = np.array(transforms).T
    scaled = normalize_groups(to_groups(values), scales, shifts).drop_nonfinite()
    return to_list_array(scaled, is_valid=scaled.sizes > 0)


UDFS = [
    Udf(
        "heterogeneity",
        _RANGE_PARAMETERS,
        format_struct_type(*_HETEROGENEITY_FIELDS),
        "All three indices from one sort, with n, mean, SD and median; QE spans low to high.",
        _compute_heterogeneity,
    ),
    Udf(
        "quadratic_entropy",
        _RANGE_PARAMETERS,
        "DOUBLE",
        "QE: how widely the values spread, on 64 bins from low to high.",
        _compute_quadratic_entropy,
    ),
    Udf(
        "nnrm",
        {"values": "DOUBLE[]"},
        "DOUBLE",
        "Non-normality: the KS distance to the normal with the values' mean and SD.",
        _compute_nnrm,
    ),
    Udf(
        "pct_outliers",
        {"values": "DOUBLE[]"},
        "DOUBLE",
        "%OL: the percent of values more than 1.5 IQR beyond the quartiles.",
        _compute_pct_outliers,
    ),
    Udf(
        "summarize_values",
        {"values": "DOUBLE[]"},
        format_struct_type(*_SUMMARY_FIELDS),
        "The count, mean, SD, median and extremes of the finite values.",
        _summarize_values,
    ),
    Udf(
        "normalize_to",
        {"values": "DOUBLE[]", "controls": "DOUBLE[]", "target_median": "DOUBLE"},
        "DOUBLE[]",
        "The values, scaled so that the controls' median would be target_median.",
        _normalize_to_median,
    ),
]
