import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hetdb.stats.ceilings import WellSummaries, find_ceiling

SHAPES = {
    "normal": lambda rng, size: rng.normal(10, 2, size),
    "lognormal": lambda rng, size: rng.lognormal(2, 0.5, size),
    "gamma": lambda rng, size: rng.gamma(4, 2, size),
}
seeds, shapes = st.integers(0, 10**6), st.sampled_from(list(SHAPES))


def find_matrix_ceiling(cells):
    """Return `find_ceiling` of a matrix of wells × cells. The first 16 wells are signal wells."""
    maxima = cells.max(axis=1)
    return find_ceiling(
        WellSummaries(
            maxima,
            (cells == maxima[:, None]).sum(axis=1) * 1.0,
            np.full(len(cells), cells.shape[1] * 1.0),
            cells.mean(axis=1),
            np.median(cells, axis=1),
            cells.std(axis=1, ddof=1),
            (np.arange(len(cells)) < 16) * 1.0,
        )
    )


@given(seeds, shapes, st.integers(16, 96), st.integers(30, 300))
def test_an_unbounded_distribution_has_no_ceiling(seed, shape, wells, cells):
    evidence = find_matrix_ceiling(SHAPES[shape](np.random.default_rng(seed), (wells, cells)))
    assert (evidence.pct_clipped, evidence.n_piled_wells, evidence.n_crowded_wells) == (0, 0, 0)


@given(seeds, shapes, st.floats(0.5, 0.98), st.floats(1e-6, 1e9))
def test_ties_at_a_ceiling_are_counted_exactly_in_any_unit(seed, shape, quantile, unit):
    cells = SHAPES[shape](np.random.default_rng(seed), (48, 100)) * unit
    cells[32:] /= 3
    ceiling = np.quantile(cells[:16], quantile)
    evidence = find_matrix_ceiling(np.minimum(cells, ceiling))
    assert evidence.ceiling == ceiling
    assert evidence.pct_clipped == pytest.approx(100 * np.mean(cells[:16] >= ceiling))


@given(seeds, shapes)
def test_a_noisy_ceiling_clusters_the_well_maxima(seed, shape):
    rng = np.random.default_rng(seed)
    cells = SHAPES[shape](rng, (48, 100))
    evidence = find_matrix_ceiling(
        np.minimum(cells, np.quantile(cells, 0.9) * rng.normal(1, 0.005, (48, 100)))
    )
    assert evidence.pct_clipped == 0
    assert evidence.n_crowded_wells > 24
