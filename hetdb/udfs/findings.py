"""SQL functions for scores, hits and dose-response."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from hetdb.stats.groups import Floats, Groups
from hetdb.udfs.adapter import (
    Udf,
    format_struct_type,
    to_double_array,
    to_groups,
    to_list_array,
    to_struct_array,
)

_FIT_FIELD_TYPES = {
    **dict.fromkeys(("bottom", "top", "ec50", "hill", "rss", "ec50_low", "ec50_high"), "DOUBLE"),
    "direction": "VARCHAR",
    **dict.fromkeys(("effect", "r_squared", "p_value"), "DOUBLE"),
    **dict.fromkeys(("n_doses", "n_points"), "BIGINT"),
    **dict.fromkeys(("status", "reason"), "VARCHAR"),
    **dict.fromkeys(("auc", "max_effect", "max_effect_dose"), "DOUBLE"),
}
_FIT_TYPE = f"STRUCT({', '.join(f'"{name}" {kind}' for name, kind in _FIT_FIELD_TYPES.items())})"
_MOMENT_FIELDS = ("l_scale", "l_skewness", "l_kurtosis", "n_distinct")
_COMPARISON_FIELDS = ("ssmd", "signed_ks", "emd", "pct_responding")
_TWO_SAMPLE_PARAMETERS = {"a": "DOUBLE[]", "b": "DOUBLE[]"}


def _read_parallel_lists(
    first_column: pa.ChunkedArray, *other_columns: pa.ChunkedArray
) -> tuple[Groups, list[Floats]]:
    """Return the first column as groups and the others as flat values; list lengths must match."""
    first_groups = to_groups(first_column)
    other_groups = [to_groups(other) for other in other_columns]
    if not all(np.array_equal(first_groups.offsets, other.offsets) for other in other_groups):
        raise ValueError("the lists must be equally long; give each list() the same rows")
    return first_groups, [other.values for other in other_groups]


def _fit_dose_response(doses: pa.ChunkedArray, responses: pa.ChunkedArray) -> pa.Array:
    return _build_fit_structs(*_read_parallel_lists(doses, responses))


def _fit_dose_series(
    doses: pa.ChunkedArray, responses: pa.ChunkedArray, sampling_variances: pa.ChunkedArray
) -> pa.Array:
    return _build_fit_structs(*_read_parallel_lists(doses, responses, sampling_variances))


def _build_fit_structs(doses: Groups, columns: list[Floats]) -> pa.Array:
    from hetdb.stats.dose_response import fit_dose_response

    fits = fit_dose_response(doses, *columns)
    arrow_types = {"VARCHAR": pa.string(), "BIGINT": pa.int64()}
    return to_struct_array(
        {
            name: pa.array(fits[name], arrow_types[sql_type])
            if sql_type in arrow_types
            else fits[name]
            for name, sql_type in _FIT_FIELD_TYPES.items()
        }
    )


def _compute_signed_ks(a: pa.ChunkedArray, b: pa.ChunkedArray) -> pa.Array:
    from hetdb.stats.ks import compute_signed_ks

    return to_double_array(compute_signed_ks(to_groups(a).to_sorted(), to_groups(b).to_sorted()))


def _compute_earth_movers_distance(a: pa.ChunkedArray, b: pa.ChunkedArray) -> pa.Array:
    from hetdb.stats.cell_scores import compute_earth_movers_distances

    groups_a, groups_b = to_groups(a).to_sorted(), to_groups(b).to_sorted()
    distances = [
        compute_earth_movers_distances(
            _slice_groups(groups_a, row, row + 1), _slice_groups(groups_b, row, row + 1).values
        )
        for row in range(len(a))
    ]
    return to_double_array(np.concatenate(distances))


def _compute_l_moments(values: pa.ChunkedArray) -> pa.Array:
    from hetdb.stats.cell_scores import compute_l_moments, count_distinct_values

    wells = to_groups(values).to_sorted()
    columns = (*compute_l_moments(wells), count_distinct_values(wells))
    return to_struct_array(dict(zip(_MOMENT_FIELDS, columns, strict=True)))


def _compute_b_scores(
    rows: pa.ChunkedArray,
    columns: pa.ChunkedArray,
    values: pa.ChunkedArray,
    is_sample: pa.ChunkedArray,
) -> pa.Array:
    from hetdb.stats.median_polish import compute_b_scores

    (row, offsets), (column, value, sample_flag) = _read_parallel_lists(
        rows, columns, values, is_sample
    )
    scores = np.empty(len(row))
    for plate_slice in (slice(*span) for span in pairwise(offsets)):
        scores[plate_slice] = compute_b_scores(
            row[plate_slice], column[plate_slice], value[plate_slice], sample_flag[plate_slice] == 1
        )
    return to_list_array(Groups(scores, offsets))


def _compare_wells(
    wells: pa.ChunkedArray, is_baseline: pa.ChunkedArray, is_positive: pa.ChunkedArray
) -> pa.Array:
    from hetdb.stats.cell_scores import compare_wells

    (baseline, offsets), (positive,) = _read_parallel_lists(is_baseline, is_positive)
    nested = wells.chunk(0) if wells.num_chunks == 1 else wells.combine_chunks()
    cells = to_groups(nested.flatten()).to_sorted()
    if len(cells.sizes) != len(baseline):
        raise ValueError("compare_wells needs one flag of each kind for each well")
    scores = np.empty((len(_COMPARISON_FIELDS), len(baseline)))
    for start, stop in pairwise(offsets):
        flags = baseline[start:stop] == 1, positive[start:stop] == 1
        scores[:, start:stop] = compare_wells(_slice_groups(cells, start, stop), *flags)
    return to_struct_array(
        {
            name: to_list_array(Groups(values, offsets))
            for name, values in zip(_COMPARISON_FIELDS, scores, strict=True)
        }
    )


def _slice_groups(all_groups: Groups, start: int, stop: int) -> Groups:
    offsets = all_groups.offsets[start : stop + 1]
    return Groups(all_groups.values[offsets[0] : offsets[-1]], offsets - offsets[0])


UDFS = [
    Udf(
        "fit_dose_response",
        {"doses": "DOUBLE[]", "responses": "DOUBLE[]"},
        _FIT_TYPE,
        "The four-parameter logistic fit, with the EC50's 95% interval and a status.",
        _fit_dose_response,
    ),
    Udf(
        "_fit_dose_series",
        dict.fromkeys(("doses", "responses", "sampling_variances"), "DOUBLE[]"),
        _FIT_TYPE,
        "As fit_dose_response, given each response's squared standard error.",
        _fit_dose_series,
    ),
    Udf(
        "signed_ks",
        _TWO_SAMPLE_PARAMETERS,
        "DOUBLE",
        "The two-sample KS statistic, positive when a lies above b.",
        _compute_signed_ks,
    ),
    Udf(
        "earth_movers_distance",
        _TWO_SAMPLE_PARAMETERS,
        "DOUBLE",
        "How far values must move, on average, to turn one distribution into the other.",
        _compute_earth_movers_distance,
    ),
    Udf(
        "l_moments",
        {"values": "DOUBLE[]"},
        format_struct_type(*_MOMENT_FIELDS),
        "L-scale, L-skewness and L-kurtosis (robust spread, skew and tails), and distinct values.",
        _compute_l_moments,
    ),
    Udf(
        "b_scores",
        dict.fromkeys(("rows", "columns", "values", "is_sample"), "DOUBLE[]"),
        "DOUBLE[]",
        "The B-score of each of a plate's wells; the polish is fitted where is_sample is 1.",
        _compute_b_scores,
    ),
    Udf(
        "compare_wells",
        {"wells": "DOUBLE[][]", "is_baseline": "DOUBLE[]", "is_positive": "DOUBLE[]"},
        "STRUCT(" + ", ".join(f"{name} DOUBLE[]" for name in _COMPARISON_FIELDS) + ")",
        "Each well's cells against the pooled cells of the wells whose is_baseline is 1.",
        _compare_wells,
    ),
]
