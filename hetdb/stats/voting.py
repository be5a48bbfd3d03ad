"""The voting classifier: a model for each stratum of each metric, and a vote among the metrics."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hetdb.stats.groups import Floats, Integers


class StratumVotingClassifier(ClassifierMixin, BaseEstimator):
    """Binary classifier of cells, by a vote among models trained on strata of similar cells.

    Each metric splits the training cells into strata, and each stratum gets a model. A cell gets
    one vote from each metric, cast by the model of its stratum. The method is that of "Cell-Based
    Fuzzy Metrics Enhance High-Content Screening (HCS) Assay Robustness".

    Parameters
    ----------
    metrics : indices or names of the columns that define strata; by default, all.
    estimator : any scikit-learn classifier. By default, logistic regression on standardized
        features, with the classes weighted equally.
    n_strata : 4 for quartiles, 3 for terciles; None if the metrics already number the strata.
    min_votes : the votes that a call needs, from a majority to all. By default every cell is
        called, and the mean probability breaks a tie.
    unclassified : what `predict` gives for a cell with too few votes for either class.
    min_class_size : a stratum with fewer training cells of either class uses the global model.
    features : the columns that the models see; by default those that `metrics` does not name.

    Attributes
    ----------
    global_model_ : the model of all training cells.
    models_ : for each metric, its strata's models.
    fallbacks_ : the (metric's column index, stratum from 1) pairs that use the global model.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> y = X[:, 0] * X[:, 1] > 0  # the feature's meaning depends on the metric
    >>> StratumVotingClassifier(metrics=[1]).fit(X, y).score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        metrics: Sequence[int | str] | None = None,
        estimator: Any = None,
        n_strata: int | None = 4,
        min_votes: int | None = None,
        unclassified: Any = -1,
        min_class_size: int = 10,
        features: Sequence[int | str] | None = None,
    ) -> None:
        self.metrics = metrics
        self.estimator = estimator
        self.n_strata = n_strata
        self.min_votes = min_votes
        self.unclassified = unclassified
        self.min_class_size = min_class_size
        self.features = features

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train the global model and one for each stratum."""
        cells, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) == 1:
            raise ValueError("Two classes are needed, but y holds one class.")
        if len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported.")
        self._resolve_columns()
        self._check_parameters()
        self.fill_values_ = np.array(
            [_compute_fill_value(column) for column in cells[:, self.features_].T]
        )
        features = self._impute_features(cells)
        self.global_model_ = self._create_model().fit(features, class_indices)
        self.thresholds_ = [self._compute_thresholds(cells[:, metric]) for metric in self.metrics_]
        self.models_: list[list[Any]] = [[] for _ in self.metrics_]
        self.fallbacks_ = []
        for metric, thresholds, models in zip(
            self.metrics_, self.thresholds_, self.models_, strict=True
        ):
            strata = _assign_strata(cells[:, metric], thresholds)
            for stratum in range(len(thresholds) + 1):
                row_mask = strata == stratum
                class_sizes = np.bincount(class_indices[row_mask], minlength=2)
                if class_sizes.min() >= max(self.min_class_size, 1):
                    model = self._create_model()
                    models.append(model.fit(features[row_mask], class_indices[row_mask]))
                else:
                    models.append(self.global_model_)
                    self.fallbacks_.append((metric, stratum + 1))
        return self

    def predict_voter_probabilities(self, X: ArrayLike) -> Floats:
        """Return the second class's probability: a column per metric, then the global model's.

        If a cell has no value of a metric, that column contains the global model's probability.
        """
        check_is_fitted(self)
        cells = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        features = self._impute_features(cells)
        global_probabilities = _predict_probability(self.global_model_, features)
        probabilities = np.tile(global_probabilities[:, None], len(self.metrics_) + 1)
        for voter, metric in enumerate(self.metrics_):
            strata = _assign_strata(cells[:, metric], self.thresholds_[voter])
            for stratum, model in enumerate(self.models_[voter]):
                if (row_mask := strata == stratum).any():
                    probabilities[row_mask, voter] = _predict_probability(model, features[row_mask])
        return probabilities

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's vote score, which ranks cells but is not calibrated."""
        score = compute_vote_score(self.predict_voter_probabilities(X)[:, :-1])
        return np.column_stack([1 - score, score])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each cell's class, or `unclassified`."""
        calls = classify_by_vote(self.predict_voter_probabilities(X)[:, :-1], self.min_votes)
        if self.min_votes is None:
            return self.classes_[calls]
        # NumPy would turn the number −1 into text beside classes that are text.
        is_mixed = isinstance(self.unclassified, str) != (self.classes_.dtype.kind == "U")
        outcomes = np.array([*self.classes_, self.unclassified], object if is_mixed else None)
        return outcomes[calls]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def _resolve_columns(self) -> None:
        all_indices = list(range(self.n_features_in_))
        index_by_column: dict[int | str, int] = {column: column for column in all_indices}
        index_by_column |= {column - len(all_indices): column for column in all_indices}
        index_by_column |= dict(
            zip(getattr(self, "feature_names_in_", ()), all_indices, strict=False)
        )

        def resolve_indices(columns: Sequence[int | str] | None, default: list[int]) -> list[int]:
            if columns is None:
                return default
            if unknown := [column for column in columns if column not in index_by_column]:
                raise ValueError(f"X has no columns {unknown}.")
            return [index_by_column[column] for column in columns]

        self.metrics_ = resolve_indices(self.metrics, all_indices)
        explicit_metrics = resolve_indices(self.metrics, [])
        self.features_ = resolve_indices(
            self.features, [column for column in all_indices if column not in explicit_metrics]
        )
        if not (self.metrics_ and self.features_):
            raise ValueError("At least one column must be a metric, and one a feature.")

    def _check_parameters(self) -> None:
        voter_count = len(self.metrics_)
        if self.n_strata is not None and self.n_strata < 1:
            raise ValueError("n_strata must be at least 1.")
        if self.min_votes is None:
            return
        if not voter_count / 2 < self.min_votes <= voter_count:
            raise ValueError(f"min_votes must be from {voter_count // 2 + 1} to {voter_count}.")
        if self.unclassified in self.classes_.tolist():
            raise ValueError(f"unclassified={self.unclassified!r} is also a class; choose another.")

    def _create_model(self) -> Any:
        if self.estimator is not None:
            return clone(self.estimator)
        regression = LogisticRegression(class_weight="balanced", solver="newton-cholesky")
        return make_pipeline(StandardScaler(), regression)

    def _impute_features(self, cells: Floats) -> Floats:
        features = cells[:, self.features_]
        return np.where(np.isnan(features), self.fill_values_, features)

    def _compute_thresholds(self, values: Floats) -> Floats:
        valid_values = values[~np.isnan(values)]
        if self.n_strata is None or not len(valid_values):
            return np.unique(valid_values)[:-1]
        thresholds = np.unique(
            np.quantile(valid_values, np.arange(1, self.n_strata) / self.n_strata)
        )
        return thresholds[thresholds < valid_values.max()]


def compute_vote_score(probabilities: Floats) -> Floats:
    """Return (votes + mean probability) / (voters + 1) for rows of voters' probabilities.

    It exceeds 0.5 exactly when the majority votes for the class, and its ROC curve passes through
    the operating point of every vote threshold.
    """
    votes = (probabilities > 0.5).sum(axis=1)
    return (votes + probabilities.mean(axis=1)) / (probabilities.shape[1] + 1)


def classify_by_vote(probabilities: Floats, min_votes: int | None = None) -> Integers:
    """Return 1 or 0 for each row of voters' probabilities, or −1 with too few votes for either."""
    if min_votes is None:
        return (compute_vote_score(probabilities) > 0.5).astype(np.int64)
    votes = (probabilities > 0.5).sum(axis=1)
    return np.select([votes >= min_votes, probabilities.shape[1] - votes >= min_votes], [1, 0], -1)


def _assign_strata(values: Floats, thresholds: Floats) -> Integers:
    return np.where(np.isnan(values), -1, np.searchsorted(thresholds, values))


def _compute_fill_value(values: Floats) -> float:
    valid_values = values[~np.isnan(values)]
    return float(np.median(valid_values)) if len(valid_values) else 0.0


def _predict_probability(model: Any, features: Floats) -> Floats:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(features)[:, 1]
    if hasattr(model, "decision_function"):
        return expit(model.decision_function(features))
    return model.predict(features).astype(np.float64)
