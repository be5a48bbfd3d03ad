import duckdb
import numpy as np
import pandas as pd
import pytest

from hetdb.analyses.findings.shape_classifiers import INDEX_NAMES, compute_accuracy_loss, fit_tree
from hetdb.analyses.findings.shapes import split_wells


def test_the_case_expression_gives_the_trees_classes():
    rng = np.random.default_rng(0)
    indices = rng.uniform(size=(800, 3)) * [0.1, 0.3, 10]
    classes = 1 + np.digitize(indices[:, 0], [0.02, 0.05]) + 3 * (indices[:, 2] > 4.5)
    tree = fit_tree(indices, classes)
    wells = duckdb.connect().from_df(pd.DataFrame(indices, columns=INDEX_NAMES))
    from_sql = np.ravel(wells.project(tree.case_sql).fetchall())
    assert len(tree.rules) == 6
    assert (from_sql == tree.predict_classes(indices)).all()
    assert (from_sql == classes).all()


@pytest.mark.parametrize(("rare", "leaves"), [(9, 2), (11, 3)])
def test_a_split_is_pruned_unless_it_corrects_one_percent_of_the_root_errors(rare, leaves):
    classes = np.repeat([1, 2, 3], [1500, 1000 - rare, rare])
    indices = np.column_stack([np.arange(2500.0), np.zeros((2500, 2))])
    assert len(fit_tree(indices, classes).rules) == leaves


def test_only_an_index_that_is_used_is_important():
    indices = np.random.default_rng(0).uniform(size=(2000, 3))
    classes = 1 + (indices[:, 1] > 0.5)
    losses = compute_accuracy_loss(
        fit_tree(indices, classes).predict_classes, indices, classes
    ).mean(axis=1)
    assert losses == pytest.approx([0, 0.5, 0], abs=0.03)


def test_no_plate_is_in_both_the_training_and_test_sets():
    plate = np.repeat(np.arange(9), 50)
    split = split_wells(plate, np.arange(450))
    assert len(set(plate[split.held_out])) == 3
    assert not set(plate[split.held_out]) & set(plate[split.training])
