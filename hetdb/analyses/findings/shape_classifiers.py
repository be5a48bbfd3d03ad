"""The paper's two classifiers, which predict a shape class from the three indices alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hetdb.stats.groups import Floats, Integers

INDEX_NAMES = ("qe", "nnrm", "pct_outliers")
COMPLEXITY_PARAMETER = 0.01

type Predictor = Callable[[Floats], Integers]
# A column of `INDEX_NAMES`, whether the well's value is above the threshold, and the threshold.
type SplitCondition = tuple[int, bool, float]


@dataclass(frozen=True)
class LeafRule:
    """A leaf of the tree: the splits on the path from the root, and the class that it predicts."""

    splits: tuple[SplitCondition, ...]
    shape_class: int

    @property
    def condition_sql(self) -> str:
        """The splits as a SQL condition, with only the tightest bound on each side of an index."""
        # A later split on the same side of an index is always the tighter one.
        bounds = {(index, not is_above): threshold for index, is_above, threshold in self.splits}
        terms = [
            f"{INDEX_NAMES[index]} {'<=' if is_below else '>'} {threshold!r}"
            for (index, is_below), threshold in sorted(bounds.items())
        ]
        return " and ".join(terms) or "qe is not null"

    def match_wells(self, indices: Floats) -> np.ndarray:
        is_match = np.ones(len(indices), dtype=bool)
        for index, is_above, threshold in self.splits:
            is_match &= (indices[:, index] > threshold) == is_above
        return is_match


@dataclass(frozen=True)
class DecisionTree:
    """A decision tree, as its leaves."""

    rules: list[LeafRule]

    def predict_classes(self, indices: Floats) -> Integers:
        matches = [rule.match_wells(indices) for rule in self.rules]
        return np.select(matches, [rule.shape_class for rule in self.rules])

    @property
    def case_sql(self) -> str:
        lines = [f"    when {rule.condition_sql} then {rule.shape_class}" for rule in self.rules]
        return "\n".join(["case", *lines, "end"])


def fit_forest(indices: Floats, classes: Integers) -> Predictor:
    """Fit a random forest of 500 trees, with one index per split; return its `predict` method."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(n_estimators=500, max_features=1, random_state=0, n_jobs=-1)
    # Votes summed in parallel have no fixed order, so ties would break nondeterministically.
    return forest.fit(indices, classes).set_params(n_jobs=1).predict


def fit_tree(indices: Floats, classes: Integers) -> DecisionTree:
    """Fit a tree (minimum split 20, leaf 7, depth 30) and prune it as R's rpart does.

    rpart keeps a split if it corrects more than `COMPLEXITY_PARAMETER` of the root's misclassified
    wells. scikit-learn's `ccp_alpha` is in units of Gini impurity instead, so it is not used.
    """
    from sklearn.tree import DecisionTreeClassifier

    full_tree = DecisionTreeClassifier(
        min_samples_split=20, min_samples_leaf=7, max_depth=30, random_state=0
    ).fit(indices, classes)
    nodes = full_tree.tree_
    error_counts = np.rint(nodes.n_node_samples * (1 - nodes.value[:, 0].max(axis=1)))
    node_classes = full_tree.classes_[nodes.value[:, 0].argmax(axis=1)]
    return DecisionTree(_prune_subtree(nodes, error_counts, node_classes, 0, ())[1])


def _prune_subtree(
    nodes: Any,
    error_counts: Floats,
    node_classes: Integers,
    node: int,
    splits: tuple[SplitCondition, ...],
) -> tuple[float, list[LeafRule]]:
    """Return the cost and the leaves of the cheapest subtree under a node."""
    leaf_result = float(error_counts[node]), [LeafRule(splits, int(node_classes[node]))]
    if nodes.children_left[node] < 0:
        return leaf_result
    index, threshold = int(nodes.feature[node]), float(f"{nodes.threshold[node]:.5g}")
    (left_cost, left), (right_cost, right) = (
        _prune_subtree(
            nodes,
            error_counts,
            node_classes,
            children[node],
            (*splits, (index, is_above, threshold)),
        )
        for is_above, children in ((False, nodes.children_left), (True, nodes.children_right))
    )
    cost = left_cost + right_cost + COMPLEXITY_PARAMETER * error_counts[0]
    return (cost, left + right) if cost < leaf_result[0] else leaf_result


def compute_accuracy_loss(predict: Predictor, indices: Floats, classes: Integers) -> Floats:
    """Return, for each index and well, the decrease in accuracy when that index is permuted.

    The mean over wells is the permutation importance, which the paper's table 3 gives by class.
    """
    order = np.random.default_rng(0).permutation(len(indices))
    permuted_inputs = np.tile(indices, (len(INDEX_NAMES) + 1, 1, 1))
    for index in range(len(INDEX_NAMES)):
        permuted_inputs[index + 1, :, index] = indices[order, index]
    predictions = predict(permuted_inputs.reshape(-1, len(INDEX_NAMES)))
    is_correct = predictions.reshape(len(permuted_inputs), -1) == classes
    return is_correct[0].astype(float) - is_correct[1:]
