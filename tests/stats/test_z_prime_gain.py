import numpy as np
import pytest

from hetdb.stats.z_prime_gain import compute_z_prime_gain_p


@pytest.mark.parametrize("wells", [4, 16])
def test_the_gain_test_controls_false_positives_and_has_power(wells):
    rng = np.random.default_rng(2)
    plates, is_positive = np.repeat([0.0, 1, 2], 2 * wells), np.tile([0.0, 1], 3 * wells)

    def is_gain_significant(noise):
        shared, independent, baseline = rng.normal(size=(3, len(plates)))
        means = 8 * is_positive + noise * (shared + independent)
        return (
            compute_z_prime_gain_p(plates, is_positive, means, 8 * is_positive + shared + baseline)
            < 0.01
        )

    assert np.mean([is_gain_significant(1) for _ in range(400)]) <= 0.02
    assert np.mean([is_gain_significant(0.2) for _ in range(40)]) > 0.7


def test_a_gain_needs_three_wells_of_each_control_and_a_difference():
    is_positive, means = np.array([0.0, 0, 0, 1, 1, 1]), np.array([1.0, 2, 4, 9, 11, 12])
    assert compute_z_prime_gain_p(np.zeros(6), is_positive, 3 * means, means) == 1
    assert np.isnan(compute_z_prime_gain_p(np.zeros(5), is_positive[1:], means[1:] ** 2, means[1:]))
