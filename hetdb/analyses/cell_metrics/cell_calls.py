"""Trains the voting classifier, and classifies ("calls") every cell.

The database stores calls but no models: training is deterministic, so it is repeated when needed. A
training well is called by a model that was not trained on it, so that the controls' Z′ on the calls
is not inflated.
"""

import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from hetdb.analyses.cell_metrics.classifier_inputs import (
    ClassifierInputs,
    TrainingSet,
    build_well_key,
)
from hetdb.analyses.cell_metrics.plate_cells import NamedTable, compute_per_plate
from hetdb.errors import InputError, format_count, format_list
from hetdb.pipeline.stage import RowsByTable
from hetdb.progress import log
from hetdb.settings import Settings
from hetdb.settings.cell_metrics import Classifier
from hetdb.stats.cross_validation import CrossValidation, cross_validate_classifier
from hetdb.stats.voting import StratumVotingClassifier, classify_by_vote
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.database_state import DatabaseState, get_database_state
from hetdb.store.readouts import list_assay_scopes
from hetdb.store.statements import Connection, build_arrow_table, fetch_column

_BASIS_FINGERPRINTS_SQL = """
    select fingerprint || is_training from plate_inputs join metric_basis using (plate)
    where assay is not distinct from ? order by 1
"""


@dataclass(frozen=True)
class TrainedClassifier:
    """The model of all training wells, its cross-validation, and its metrics and features."""

    model: StratumVotingClassifier
    cross_validation: CrossValidation
    metrics: list[str]
    features: list[str]


class _MissingClassError(InputError):
    """The training wells lack one of the two classes."""


# Each assay's classifier, with the key of its training inputs. They are freed with the state.
_classifier_cache: WeakKeyDictionary[DatabaseState, dict[str | None, tuple[str, TrainedClassifier]]]
_classifier_cache = WeakKeyDictionary()
_cache_lock = threading.Lock()


def evaluate_classifier(con: Connection, settings: Settings) -> RowsByTable:
    """Return the rows of `classifier_qc` and `classifier_roc`, with a classifier for each assay.

    An assay that lacks a class gets none, which is an error only if no assay has one.
    """
    cell_sql = CellSql(con, settings)
    scores: list[dict[str, Any]] = []
    points: list[dict[str, Any]] = []
    errors = {}
    for scope in list_assay_scopes(con, settings):
        try:
            trained = _get_trained_classifier(con, cell_sql.restrict_to_assay(scope))
        except _MissingClassError as error:
            errors[scope.assay] = error
            continue
        validation, label = trained.cross_validation, {"assay": scope.assay}
        scores += (label | row for row in validation.iter_model_scores(trained.metrics))
        points += (label | row for row in validation.iter_roc_points(trained.metrics))
    for assay, cause in errors.items():
        if not scores:
            raise cause
        log.warning(f"the assay {assay} gets no calls: {cause}")
    return {
        "classifier_qc": build_arrow_table(con, "classifier_qc", scores),
        "classifier_roc": build_arrow_table(con, "classifier_roc", points),
    }


@compute_per_plate
def call_cells(con: Connection, cell_sql: CellSql, plate: str) -> Iterator[NamedTable]:
    """Yield a plate's `cell_calls`."""
    try:
        trained = _get_trained_classifier(con, cell_sql)
    except _MissingClassError:  # `evaluate_classifier` has reported it.
        return
    inputs = ClassifierInputs(con, cell_sql, trained.features)
    # Fold −1, that of wells outside the training set, selects the model of all training wells.
    models = [*trained.cross_validation.models, trained.model]
    has_calls = False
    for keys, matrix in inputs.read_plate_batches(plate):
        wells = keys["well"].dictionary_encode()
        well_folds = [
            trained.cross_validation.fold_by_well.get(build_well_key(plate, well), -1)
            for well in wells.dictionary.to_pylist()
        ]
        cell_folds = np.array(well_folds)[wells.indices.to_numpy()]
        probabilities = np.empty((len(keys), len(trained.metrics)))
        for fold in np.unique(cell_folds):
            is_in_fold = cell_folds == fold
            fold_probabilities = models[fold].predict_voter_probabilities(matrix[is_in_fold])
            probabilities[is_in_fold] = fold_probabilities[:, :-1]
        calls = classify_by_vote(probabilities, cell_sql.settings.classifier.min_votes)
        rows = pa.table(keys).append_column("votes", pa.array((probabilities > 0.5).sum(axis=1)))
        yield "cell_calls", rows.append_column("cell_call", pa.array(calls, mask=calls < 0))
        has_calls = True
    if not has_calls:
        log.warning(f"{plate} gets no calls: it has too few negative-control cells to scale by")


def _get_trained_classifier(con: Connection, cell_sql: CellSql) -> TrainedClassifier:
    """Return the assay's cached classifier, training it first if its inputs have changed."""
    verdict_settings = [
        (name, value)
        for name, value, _, affects_verdicts in cell_sql.settings.iterate_entries()
        if affects_verdicts
    ]
    fingerprints = fetch_column(con, _BASIS_FINGERPRINTS_SQL, cell_sql.assay)
    cache_key = repr((verdict_settings, cell_sql.metrics, fingerprints))
    state = get_database_state(con)
    with _cache_lock:
        cached = _classifier_cache.setdefault(state, {}).get(cell_sql.assay)
        if cached is None or cached[0] != cache_key:
            inputs = ClassifierInputs(con, cell_sql)
            cached = cache_key, _train_classifier(cell_sql.settings.classifier, inputs)
            _classifier_cache[state][cell_sql.assay] = cached
        return cached[1]


def _train_classifier(settings: Classifier, inputs: ClassifierInputs) -> TrainedClassifier:
    training = inputs.sample_training_cells()
    _check_classes(settings, training, inputs.plates)
    # A metric with one stratum would only repeat the global model's vote.
    voters = {
        column: name
        for column, name in enumerate(inputs.metrics)
        if np.count_nonzero(np.isfinite(np.unique(training.cells[:, column]))) > 1
    }
    if constant_metrics := [name for name in inputs.metrics if name not in voters.values()]:
        log.warning(
            f"no vote for {format_list(constant_metrics)}: the training cells fall in one stratum"
        )
    _check_votes(settings, len(voters))
    feature_indices = range(len(inputs.metrics), training.cells.shape[1])
    model = StratumVotingClassifier(
        list(voters),
        _build_estimator(settings.estimator),
        n_strata=None,
        features=list(feature_indices),
    )
    log.info(
        f"training on {format_count(len(training.cells), 'cell')} of {format_list(inputs.plates)}, "
        f"with {format_count(len(inputs.features), 'feature')}: {format_list(inputs.features)}"
    )
    with warnings.catch_warnings():
        # Cross-validation measures the models' quality, whether or not they converged.
        warnings.simplefilter("ignore", ConvergenceWarning)
        cross_validation = cross_validate_classifier(model, *training)
        model = clone(model).fit(training.cells, training.is_positive)
    if fallbacks := [f"{voters[column]}:{stratum}" for column, stratum in model.fallbacks_]:
        log.warning(f"the global model votes in {format_list(fallbacks)}: too few cells of a class")
    return TrainedClassifier(model, cross_validation, list(voters.values()), list(inputs.features))


def _check_classes(settings: Classifier, training: TrainingSet, plates: list[str]) -> None:
    for name, is_class in (("negative", ~training.is_positive), ("positive", training.is_positive)):
        if (well_count := len(set(training.wells[is_class]))) < 2:
            description = (
                f'cells by the label "{settings.label}"' if settings.label else "control cells"
            )
            raise _MissingClassError(
                f"the training plates ({format_list(plates)}) have {name} {description} in "
                f"{format_count(well_count, 'well')}; 2 are needed, to hold one out.\n"
                "Name other plates with --train-on, or another class with --label or --positive."
            )


def _check_votes(settings: Classifier, voter_count: int) -> None:
    if not voter_count:
        raise InputError("no metric varies among the training cells. Name others with --metric.")
    if settings.min_votes is not None and not voter_count / 2 < settings.min_votes <= voter_count:
        raise InputError(
            f"--min-votes {settings.min_votes} does not fit "
            f"{format_count(voter_count, 'voting metric')}: "
            f"give {voter_count // 2 + 1} (a majority) to {voter_count} (all)."
        )


def _build_estimator(name: str) -> Any:
    if name == "svm":
        # An exact kernel would need one evaluation for each cell and support vector.
        kernel = Nystroem(n_components=100, random_state=0)
        return make_pipeline(StandardScaler(), kernel, LinearSVC(class_weight="balanced"))
    if name == "neural_network":
        network = MLPClassifier(10, solver="lbfgs", alpha=1, max_iter=60, random_state=0)
        return make_pipeline(StandardScaler(), network)
    return None
