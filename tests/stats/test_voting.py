import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from hetdb.stats.cross_validation import cross_validate_classifier
from hetdb.stats.voting import StratumVotingClassifier


@pytest.fixture(scope="module")
def cells():
    """Two features and three metrics; the first feature's sign follows what the metrics share."""
    rng = np.random.default_rng(0)
    state, features = rng.normal(size=800), rng.normal(size=(800, 2))
    metrics = state[:, None] + rng.normal(0, 0.3, (800, 3))
    return np.hstack([features, metrics]), (features[:, 0] * state > 0).astype(int)


def test_the_classifier_passes_scikit_learns_estimator_checks():
    results = check_estimator(StratumVotingClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("min_votes", [2, 3])
def test_calls_match_a_vote_among_models_of_pandas_quartiles(cells, min_votes):
    x, y = cells
    votes = np.zeros(len(y), int)
    for metric in (2, 3, 4):
        for rows in pd.Series(y).groupby(pd.qcut(x[:, metric], 4)).indices.values():
            votes[rows] += LogisticRegression().fit(x[rows, :2], y[rows]).predict(x[rows, :2])
    expected = np.where(votes >= min_votes, 1, np.where(3 - votes >= min_votes, 0, -1))
    model = StratumVotingClassifier([2, 3, 4], LogisticRegression(), min_votes=min_votes)
    assert model.fit(x, y).predict(x).tolist() == expected.tolist()
    assert (-1 in expected) == (min_votes == 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [SVC(), MLPClassifier(4, solver="lbfgs", random_state=0)])
def test_other_estimators_terciles_and_named_columns_work(cells, estimator):
    x, y = pd.DataFrame(cells[0], columns=list("abcde")), np.array(["wild", "mutant"])[cells[1]]
    model = StratumVotingClassifier(list("cde"), estimator, n_strata=3, min_votes=3).fit(x, y)
    assert [len(models) for models in model.models_] == [3, 3, 3]
    assert set(model.predict(x)) == {"wild", "mutant", -1}
    assert np.mean(model.predict(x) == y) > 0.6


def test_a_one_class_stratum_a_constant_and_a_missing_metric_use_the_global_model(cells):
    x, y = cells[0].copy(), cells[1].copy()
    top = x[:, 2] > np.quantile(x[:, 2], 0.75)
    y[top], x[:, 3], x[:50, 4] = 1, 7, np.nan
    model = StratumVotingClassifier([2, 3, 4]).fit(x, y)
    voters = model.predict_voter_probabilities(x)
    assert (2, 4) in model.fallbacks_
    assert np.allclose(voters[top, 0], voters[top, 3])
    assert np.allclose(voters[:, 1], voters[:, 3])
    assert np.allclose(voters[:50, 2], voters[:50, 3])


def test_a_threshold_below_a_majority_raises(cells):
    with pytest.raises(ValueError, match="min_votes must be from 2 to 3"):
        StratumVotingClassifier([2, 3, 4], min_votes=1).fit(*cells)


def test_cross_validation_does_not_reward_memorizing_wells():
    wells = np.repeat(np.arange(16), 40)
    rng = np.random.default_rng(0)
    x = np.column_stack([np.eye(16)[wells], rng.normal(size=len(wells))])
    model = StratumVotingClassifier([16])
    assert model.fit(x, wells < 8).score(x, wells < 8) == 1
    scores = cross_validate_classifier(model, x, wells < 8, wells).iter_model_scores(["metric"])
    assert all(row["roc_area"] < 0.6 and not row["is_gain"] for row in scores)


def test_cross_validation_finds_the_gain_and_trades_coverage_for_accuracy(cells):
    x, y = cells
    cross_validation = cross_validate_classifier(
        StratumVotingClassifier([2, 3, 4]), x, y == 1, np.arange(800) % 20
    )
    global_model, majority, unanimous, *_ = cross_validation.iter_model_scores(["a", "b", "c"])
    assert global_model["roc_area"] < 0.6 < 0.9 < majority["roc_area"]
    assert majority["is_gain"] and not global_model["is_gain"]
    assert unanimous["share_classified"] < majority["share_classified"] == 1
    assert unanimous["sensitivity"] > majority["sensitivity"]
