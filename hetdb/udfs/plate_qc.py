"""SQL functions that compute the stored QC results."""

import numpy as np
import pyarrow as pa

from hetdb.stats.groups import Floats, Groups
from hetdb.stats.limits import QcKsLimits, compute_qc_ks_limits
from hetdb.stats.normalization import compute_scale_and_shift
from hetdb.udfs.adapter import (
    Udf,
    format_struct_type,
    to_double_array,
    to_floats,
    to_groups,
    to_integer_list_array,
    to_struct_array,
)
from hetdb.udfs.reference_cache import get_reference

HISTOGRAM_BINS = 60
_WELL_FIELDS = (
    *("n", "mean", "sd", "median", "max", "n_at_max"),
    *("nnrm", "pct_outliers", "pct_active", "qe", "qc_ks"),
)
_CONSTANT_FIELDS = (
    *("scale", "shift", "active_threshold"),
    *("qe_low", "qe_high", "qe_bins", "histogram_low", "histogram_high"),
)


def _compute_reference_distances(wells: Groups, hashes: pa.ChunkedArray) -> Floats:
    """Return each sorted well's KS distance to the reference with its hash; NaN if that is NULL."""
    from hetdb.stats.ks import compute_signed_ks

    row_hashes = hashes.to_pylist()
    distances = np.full(len(row_hashes), np.nan)
    for content_hash in set(row_hashes) - {None}:
        cells = get_reference(content_hash)
        is_match = np.array([row_hash == content_hash for row_hash in row_hashes])
        empty_and_reference = Groups(cells, np.array([0, 0, len(cells)]))
        statistics = compute_signed_ks(wells, empty_and_reference, is_match.astype(np.int64))
        distances[is_match] = np.abs(statistics[is_match])
    return distances


def _compute_ks_to_reference(values: pa.ChunkedArray, content_hash: pa.ChunkedArray) -> pa.Array:
    return to_double_array(
        _compute_reference_distances(to_groups(values).to_sorted(), content_hash)
    )


def _measure_well(
    values: pa.ChunkedArray, constants: pa.ChunkedArray, content_hash: pa.ChunkedArray
) -> pa.Array:
    from hetdb.stats import indices
    from hetdb.stats.well_metrics import compute_well_metrics

    constants_by_name = dict(
        zip(_CONSTANT_FIELDS, map(to_floats, constants.flatten()), strict=True)
    )
    wells = to_groups(values).to_sorted()
    pct_active = indices.compute_percent_above(wells, constants_by_name["active_threshold"])
    fields, wells = compute_well_metrics(wells, constants_by_name)
    fields["pct_active"] = pct_active
    fields["qc_ks"] = _compute_reference_distances(wells, content_hash)
    counts = indices.compute_histograms(
        wells,
        constants_by_name["histogram_low"],
        constants_by_name["histogram_high"],
        HISTOGRAM_BINS,
    )
    return to_struct_array(
        {name: fields[name] for name in _WELL_FIELDS} | {"counts": to_integer_list_array(counts)}
    )


def _compute_normalization_line(
    method: pa.ChunkedArray,
    signal: pa.ChunkedArray,
    background: pa.ChunkedArray,
    target_signal: pa.ChunkedArray,
    target_background: pa.ChunkedArray,
) -> pa.Array:
    medians = map(to_floats, (signal, background, target_signal, target_background))
    scales, shifts = np.array(
        list(map(compute_scale_and_shift, method.to_pylist(), *medians, strict=True))
    ).T
    return to_struct_array({"scale": scales, "shift": shifts})


def _compute_qc_ks_limits(
    wells: pa.ChunkedArray,
    wells_per_plate: pa.ChunkedArray,
    explicit_limit: pa.ChunkedArray,
    use_mad: pa.ChunkedArray,
) -> pa.Array:
    values, offsets = to_groups(wells).drop_nonfinite()
    arguments = to_floats(wells_per_plate), to_floats(explicit_limit), use_mad.to_pylist()
    limits = np.array(
        list(map(compute_qc_ks_limits, np.split(values, offsets[1:-1]), *arguments, strict=True))
    )
    return to_struct_array(dict(zip(QcKsLimits._fields, limits.T, strict=True)))


UDFS = [
    Udf(
        "ks_to_reference",
        {"values": "DOUBLE[]", "content_hash": "VARCHAR"},
        "DOUBLE",
        "The KS distance to a row of reference_distributions, which qc_ks looks up for you.",
        _compute_ks_to_reference,
    ),
    Udf(
        "measure_well",
        {
            "values": "DOUBLE[]",
            "constants": format_struct_type(*_CONSTANT_FIELDS),
            "hash": "VARCHAR",
        },
        format_struct_type(*_WELL_FIELDS).removesuffix(")") + ", counts INTEGER[])",
        "A well's statistics and histogram for well_metrics, from one sort of its raw values.",
        _measure_well,
    ),
    Udf(
        "normalization_line",
        {"method": "VARCHAR"}
        | dict.fromkeys(("signal", "background", "to_signal", "to_background"), "DOUBLE"),
        format_struct_type("scale", "shift"),
        "The scale and shift that map a plate's control medians to the reference's.",
        _compute_normalization_line,
    ),
    Udf(
        "qc_ks_limits",
        {"wells": "DOUBLE[]", "wells_per_plate": "DOUBLE", "given": "DOUBLE", "use_mad": "BOOLEAN"},
        format_struct_type(*QcKsLimits._fields),
        "The QC-KS limits for a well and for a plate, from the reference wells' QC-KS.",
        _compute_qc_ks_limits,
    ),
]
