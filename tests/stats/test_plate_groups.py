import numpy as np
import pytest

from hetdb.stats.plate_groups import PlateFeatures, find_plate_groups

SAMPLES = "their sample wells"


def build_features(plate_count, **features):
    defaults = {
        "is_reference": np.arange(plate_count) == 0,
        "is_reversed": np.zeros(plate_count, bool),
        "fails_qc_ks": np.zeros(plate_count, bool),
        "max_qc_ks": np.full(plate_count, 0.2),
        "control_window": np.full(plate_count, 80),
        "signal_cdf": np.full((plate_count, 1), 0.5),
    }
    missing = dict.fromkeys(PlateFeatures._fields, np.full(plate_count, np.nan))
    return PlateFeatures(**missing | defaults | {k: np.array(v) for k, v in features.items()})


@pytest.mark.parametrize(
    ("features", "numbers", "difference"),
    [
        ({"signal_to_background": [10, 30, 3, 3.5]}, [1, 1, 2, 2], "S/B"),
        ({"signal_to_background": [3, 3.5, 12, 10]}, [1, 1, 2, 2], "S/B"),
        ({"signal_to_background": [3, 3.5, 2.5, 4]}, [1, 1, 1, 1], None),
        ({"sample_median": [100, 95, 30, 33], "sample_sd": [5] * 4}, [1, 1, 2, 2], SAMPLES),
        ({"sample_median": [100] * 4, "sample_sd": [5, 6, 40, 50]}, [1, 1, 2, 2], SAMPLES),
        ({"sample_median": [100, 100, 90, 90], "sample_sd": [1] * 4}, [1, 1, 1, 1], None),
        ({"is_reversed": [False, False, False, True]}, [1, 1, 1, 0], None),
        (
            {"fails_qc_ks": [False, False, True, True], "signal_cdf": [[0.5], [0.5], [0.1], [0.2]]},
            [1, 1, 2, 2],
            "the shape of their controls",
        ),
        (
            {"fails_qc_ks": [False, False, True, True], "signal_cdf": [[0.5], [0.5], [0.1], [0.9]]},
            [1, 1, 0, 0],
            None,
        ),
    ],
)
def test_second_group_needs_two_plates_that_agree(features, numbers, difference):
    groups = find_plate_groups(build_features(4, **features))
    assert (groups.numbers.tolist(), groups.difference) == (numbers, difference)
