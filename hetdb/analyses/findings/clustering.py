"""Hierarchical clustering of histograms, in time and memory linear in their number."""

import numpy as np

from hetdb.stats.groups import Floats, Integers

MAX_EXACT_LEAVES = 1_500
_KMEANS_CLUSTER_COUNT = 600
_KMEANS_SAMPLE_SIZE = 30_000
_CHUNK_SIZE = 8_192


def cluster_histograms(histograms: Floats, class_count: int) -> Integers:
    """Return each histogram's class by Ward's method; class 1 has the highest values.

    Up to `MAX_EXACT_LEAVES` histograms are clustered exactly. More are first reduced to a few
    hundred k-means clusters, which Ward's method merges, weighted by their sizes. There are fewer
    than `class_count` classes only if there are fewer distinct histograms.
    """
    # On square roots (Hellinger's distance), a tall, narrow peak does not dominate.
    roots = np.sqrt(histograms)
    leaf_indices = (
        np.arange(len(roots)) if len(roots) <= MAX_EXACT_LEAVES else _cluster_by_kmeans(roots)
    )
    labels = cluster_by_ward(*compute_group_means(roots, leaf_indices), class_count)[leaf_indices]
    centres, _ = compute_group_means(histograms, labels)
    order = np.argsort(-centres @ np.arange(histograms.shape[1]), kind="stable")
    return np.argsort(order)[labels] + 1


def compute_group_means(rows: Floats, labels: Integers) -> tuple[Floats, Floats]:
    """Return the mean row and the size of each group; labels run from 0 with none missing."""
    sizes = np.bincount(labels).astype(float)
    sums = np.column_stack([np.bincount(labels, column) for column in rows.T])
    return sums / sizes[:, None], sizes


def cluster_by_ward(centres: Floats, sizes: Floats, class_count: int) -> Integers:
    """Merge groups by Ward's criterion until `class_count` remain; return each group's label.

    Groups with identical `centres` are always merged.
    """
    from scipy.spatial.distance import cdist

    sizes, labels = sizes.copy(), np.arange(len(sizes))
    cost = cdist(centres, centres, "sqeuclidean") / (1 / sizes[:, None] + 1 / sizes)
    np.fill_diagonal(cost, np.inf)
    nearest, indices = cost.argmin(axis=1), np.arange(len(sizes))
    for group_count in range(len(sizes), 1, -1):
        target = cost[indices, nearest].argmin()
        source = nearest[target]
        if group_count <= class_count and cost[target, source] > 1e-20:
            break
        # Lance and Williams' update of the cost of merging the new group with each other group.
        merged_cost = (sizes[target] + sizes) * cost[target]
        merged_cost += (sizes[source] + sizes) * cost[source]
        merged_cost -= sizes * cost[target, source]
        sizes[target] += sizes[source]
        cost[target] = cost[:, target] = merged_cost / (sizes[target] + sizes)
        cost[source] = cost[:, source] = np.inf
        labels[labels == source] = target
        stale = np.flatnonzero(((nearest == target) | (nearest == source)) & (labels == indices))
        nearest[stale] = cost[stale].argmin(axis=1)
    return np.unique(labels, return_inverse=True)[1]


def _cluster_by_kmeans(histograms: Floats) -> Integers:
    """Label histograms by k-means on a sample; k-means++ seeding also covers rare shapes."""
    from sklearn.cluster import kmeans_plusplus

    sample_indices = np.random.default_rng(0).permutation(len(histograms))[:_KMEANS_SAMPLE_SIZE]
    sample = histograms[sample_indices].astype(float)
    centres, _ = kmeans_plusplus(sample, _KMEANS_CLUSTER_COUNT, random_state=0, n_local_trials=2)
    for _ in range(4):
        centres, _ = compute_group_means(sample, _assign_nearest_centres(sample, centres))
    return _assign_nearest_centres(histograms, centres)


def _assign_nearest_centres(rows: Floats, centres: Floats) -> Integers:
    """Return each row's nearest centre, numbering only the centres that have rows."""
    half_norms = (centres**2).sum(axis=1) / 2
    chunks = (rows[start : start + _CHUNK_SIZE] for start in range(0, len(rows), _CHUNK_SIZE))
    nearest = np.concatenate([(half_norms - chunk @ centres.T).argmin(axis=1) for chunk in chunks])
    return np.unique(nearest, return_inverse=True)[1]
