import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from hetdb.analyses.findings.clustering import cluster_by_ward, cluster_histograms


@pytest.mark.parametrize("seed", range(3))
def test_small_inputs_match_scipys_ward_linkage(seed):
    histograms = np.random.default_rng(seed).dirichlet(np.ones(30), 300)
    expected = fcluster(linkage(np.sqrt(histograms), "ward"), 8, "maxclust")
    assert adjusted_rand_score(cluster_histograms(histograms, 8), expected) == 1


def test_a_weighted_group_is_equivalent_to_repeated_wells():
    rng = np.random.default_rng(0)
    centres, sizes = rng.normal(size=(40, 3)), rng.integers(1, 9, 40)
    expected = fcluster(linkage(np.repeat(centres, sizes, axis=0), "ward"), 5, "maxclust")
    assert (
        adjusted_rand_score(np.repeat(cluster_by_ward(centres, sizes * 1.0, 5), sizes), expected)
        == 1
    )


def test_many_histograms_keep_a_rare_class_and_are_numbered_from_the_highest():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 60_000, p=[0.7, 0.25, 0.047, 0.003])
    peaks = np.exp(-((np.arange(30) - np.array([[25], [18], [11], [4]])) ** 2) / 8)
    histograms = rng.multinomial(400, (peaks / peaks.sum(axis=1, keepdims=True))[truth]) / 400
    assert (cluster_histograms(histograms, 4) == truth + 1).all()


@pytest.mark.parametrize("count", [1, 5, 2000])
def test_identical_histograms_are_one_class(count):
    assert (cluster_histograms(np.full((count, 30), 1 / 30), 8) == 1).all()
