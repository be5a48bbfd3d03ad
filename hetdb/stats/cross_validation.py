"""Cross-validates a voting classifier by well, and compares it with the global model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import roc_curve

from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.rank_tests import run_delong_test
from hetdb.stats.voting import StratumVotingClassifier, classify_by_vote, compute_vote_score

FOLD_COUNT = 4
SIGNIFICANCE_LEVEL = 0.01
_ROC_GRID = np.linspace(0, 1, 101) ** 2  # denser where the curves bend


@dataclass(frozen=True)
class CrossValidation:
    """A model for each fold of wells, trained on the other folds, and the held-out predictions.

    `wells`, `is_positive` and `probabilities` have a row for each cell. `probabilities` has a
    column for each metric, then one for the global model.
    """

    models: list[StratumVotingClassifier]
    fold_by_well: dict[Any, int]
    wells: NDArray[Any]
    is_positive: BoolArray
    probabilities: Floats

    def iter_model_scores(self, metrics: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yield a row for the global model, each vote threshold, and each metric alone."""
        global_probabilities, voter_count = self.probabilities[:, -1], len(metrics)
        for model, probabilities in self._split_probabilities_by_model(metrics).items():
            comparison = run_delong_test(
                self.is_positive,
                compute_vote_score(probabilities),
                global_probabilities,
                self.wells,
            )
            thresholds = (
                range(voter_count // 2 + 1, voter_count + 1) if model == "voting" else [None]
            )
            for min_votes in thresholds:
                calls = classify_by_vote(probabilities, min_votes)
                yield {
                    "model": model,
                    "min_votes": min_votes,
                    "sensitivity": _compute_recall(calls[self.is_positive], 1),
                    "specificity": _compute_recall(calls[~self.is_positive], 0),
                    "share_classified": float(np.mean(calls >= 0)),
                    "roc_area": float(comparison.first_area),
                    "delong_p": None if model == "global" else float(comparison.p_value),
                    "is_gain": bool(
                        comparison.first_area > comparison.second_area
                        and comparison.p_value < SIGNIFICANCE_LEVEL
                    ),
                }

    def iter_roc_points(self, metrics: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yield each model's ROC curve, on one grid of false positive rates."""
        for model, probabilities in self._split_probabilities_by_model(metrics).items():
            fpr, tpr, _ = roc_curve(self.is_positive, compute_vote_score(probabilities))
            for x, y in zip(_ROC_GRID, np.interp(_ROC_GRID, fpr, tpr), strict=True):
                yield {"model": model, "false_positive_rate": x, "true_positive_rate": y}

    def _split_probabilities_by_model(self, metrics: Sequence[str]) -> dict[str, Floats]:
        by_metric = {name: self.probabilities[:, [voter]] for voter, name in enumerate(metrics)}
        return {
            "global": self.probabilities[:, -1:],
            "voting": self.probabilities[:, :-1],
            **by_metric,
        }


def cross_validate_classifier(
    classifier: StratumVotingClassifier,
    cells: Floats,
    is_positive: BoolArray,
    wells: NDArray[Any],
) -> CrossValidation:
    """Assign the wells to folds, and predict each fold's cells by a model of the other folds.

    `wells` identifies each cell's well. Each class must occur in at least two wells.
    """
    well_names, well_indices = np.unique(wells, return_inverse=True)
    positive_fraction = np.bincount(well_indices, is_positive) / np.bincount(well_indices)
    # Round-robin assignment in order of class keeps both classes in every training set.
    order = np.argsort(np.sign(positive_fraction) + (positive_fraction == 1), kind="stable")
    well_folds = np.argsort(order) % FOLD_COUNT
    cell_folds: Integers = well_folds[well_indices]
    models, fold_probabilities = [], []
    for test_fold in range(cell_folds.max() + 1):
        is_test = cell_folds == test_fold
        model = clone(classifier).fit(cells[~is_test], is_positive[~is_test])
        models.append(model)
        fold_probabilities.append(model.predict_voter_probabilities(cells[is_test]))
    probabilities = np.empty((len(cells), fold_probabilities[0].shape[1]))
    probabilities[np.argsort(cell_folds, kind="stable")] = np.concatenate(fold_probabilities)
    fold_by_well = dict(zip(well_names.tolist(), well_folds.tolist(), strict=True))
    return CrossValidation(models, fold_by_well, wells, is_positive, probabilities)


def _compute_recall(calls: Integers, expected_class: int) -> float | None:
    classified = calls[calls >= 0]
    return float(np.mean(classified == expected_class)) if len(classified) else None
