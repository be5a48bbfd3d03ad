"""SQL functions that test the differences between strata."""

import numpy as np
import pyarrow as pa

from hetdb.udfs.adapter import Udf, to_double_array, to_groups


def _compute_rank_sum_p(a: pa.ChunkedArray, b: pa.ChunkedArray) -> pa.Array:
    from hetdb.stats.rank_tests import compute_rank_sum_p

    samples = to_groups(a).drop_nonfinite(), to_groups(b).drop_nonfinite()
    return to_double_array(compute_rank_sum_p(*samples))


def _compute_signed_rank_p(differences: pa.ChunkedArray) -> pa.Array:
    from hetdb.stats.rank_tests import compute_signed_rank_p

    return to_double_array(compute_signed_rank_p(to_groups(differences).drop_nonfinite()))


def _compute_z_prime_gain_p(
    plates: pa.ChunkedArray,
    is_positive: pa.ChunkedArray,
    means: pa.ChunkedArray,
    baseline_means: pa.ChunkedArray,
) -> pa.Array:
    from hetdb.stats.z_prime_gain import compute_z_prime_gain_p

    columns = map(to_groups, (plates, is_positive, means, baseline_means))
    rows = zip(*(np.split(values, offsets[1:-1]) for values, offsets in columns), strict=True)
    p_values = [
        compute_z_prime_gain_p(*lists) if len(set(map(len, lists))) == 1 else np.nan
        for lists in rows
    ]
    return to_double_array(np.array(p_values))


UDFS = [
    Udf(
        "rank_sum_p",
        {"a": "DOUBLE[]", "b": "DOUBLE[]"},
        "DOUBLE",
        "The two-sided p-value of Wilcoxon's rank-sum test, by the normal approximation.",
        _compute_rank_sum_p,
    ),
    Udf(
        "signed_rank_p",
        {"differences": "DOUBLE[]"},
        "DOUBLE",
        "The two-sided p-value of Wilcoxon's test for pairs, by the normal approximation.",
        _compute_signed_rank_p,
    ),
    Udf(
        "z_prime_gain_p",
        dict.fromkeys(("plate_numbers", "is_positive", "means", "baseline_means"), "DOUBLE[]"),
        "DOUBLE",
        "The one-sided p-value that control wells' means give a higher Z′ than their baseline's.",
        _compute_z_prime_gain_p,
    ),
]
