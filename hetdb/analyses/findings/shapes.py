"""Clusters wells by their histograms' shapes, and predicts the classes from the three indices."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from hetdb.analyses.findings.clustering import cluster_histograms, compute_group_means
from hetdb.analyses.findings.shape_classifiers import (
    INDEX_NAMES,
    DecisionTree,
    Predictor,
    compute_accuracy_loss,
    fit_forest,
    fit_tree,
)
from hetdb.stats.groups import Floats, Integers
from hetdb.store.statements import Connection, fetch_records

BIN_COUNT = 30
MIN_TRAINING_WELLS = 30
# More wells make the forest slower and hardly better; the paper trained on 535.
MAX_TRAINING_WELLS = 5_000
MAX_TEST_WELLS = 15_000
MAX_PERMUTATION_WELLS = 3_000
MAX_FOREST_PREDICTIONS = 50_000
PAPER_ACCURACY = {"forest": 93.0, "tree": 74.0}

type Record = dict[str, Any]

_WELLS_SQL = """
    select plate, well, readout, counts, dense_rank() over (order by plate) - 1 as plate_code,
        qe, nnrm, pct_outliers
    from analysis_wells inner join packed.histograms using (plate, well, readout)
    where readout = ? and is_usable and role != 'empty' and list_sum(counts) > 0
    order by plate, well
"""


@dataclass(frozen=True)
class TrainTestSplit:
    """The row indices of the training and test wells. `unit` is "plates" or "wells"."""

    training: Integers
    held_out: Integers
    unit: str


def classify_shapes(con: Connection, class_count: int) -> dict[str, pa.Table]:
    """Return the rows of `well_shapes` and of the tables that describe the classes and models."""
    parts: dict[str, list[pa.Table]] = defaultdict(list)
    for grid in fetch_records(
        con, "select readout, histogram_low, histogram_high from reference_constants"
    ):
        wells = con.sql(_WELLS_SQL, params=[grid["readout"]]).to_arrow_table()
        if wells.num_rows:
            for name, rows in _classify_readout_wells(wells, class_count, grid).items():
                labelled_rows = rows.append_column("readout", pa.repeat(grid["readout"], len(rows)))
                parts[name].append(labelled_rows)
    return {
        name: pa.concat_tables(tables, promote_options="default") for name, tables in parts.items()
    }


def _classify_readout_wells(wells: pa.Table, class_count: int, grid: Record) -> dict[str, pa.Table]:
    histograms = _rebin_histograms(wells["counts"])
    classes = cluster_histograms(histograms, class_count)
    shapes = wells.select(["plate", "well"]).append_column("shape_class", pa.array(classes))
    tables = {"shape_classes": list(_build_class_histogram_rows(histograms, classes, grid))}

    indices = np.column_stack([wells[name].to_numpy() for name in INDEX_NAMES])
    valid_rows = np.flatnonzero(np.isfinite(indices).all(axis=1))
    split = split_wells(wells["plate_code"].to_numpy(), valid_rows)
    if len(split.training) >= MIN_TRAINING_WELLS and classes.max() > 1:
        tree = fit_tree(indices[split.training], classes[split.training])
        forest = fit_forest(indices[split.training], classes[split.training])
        split_rows = np.concatenate([split.training, split.held_out])
        forest_rows = valid_rows if len(valid_rows) <= MAX_FOREST_PREDICTIONS else split_rows
        for model, predict, row_indices in (
            ("tree", tree.predict_classes, valid_rows),
            ("forest", forest, forest_rows),
        ):
            predicted = np.zeros(len(classes), np.int64)
            predicted[row_indices] = predict(indices[row_indices])
            shapes = shapes.append_column(
                f"{model}_class", pa.array(predicted, mask=predicted == 0)
            )
            model_rows = {
                "shape_models": [_build_accuracy_row(model, classes, predicted, split, tree)],
                "shape_confusion": _build_confusion_rows(classes, predicted, split),
                "shape_importances": _build_importance_rows(predict, indices, classes, split),
            }
            for name, rows in model_rows.items():
                tables.setdefault(name, []).extend({"model": model, **row} for row in rows)
        tables["shape_rules"] = list(
            _build_rule_rows(tree, indices[split.training], classes[split.training])
        )
        split_labels = np.full(len(classes), None)
        split_labels[split.training], split_labels[split.held_out] = "training", "held_out"
        shapes = shapes.append_column("split", pa.array(split_labels))
    return {"well_shapes": shapes} | {
        name: pa.Table.from_pylist(rows) for name, rows in tables.items()
    }


def _rebin_histograms(counts: pa.ChunkedArray) -> Floats:
    """Return each well's fraction of cells in `BIN_COUNT` bins; the end bins include overflow."""
    parts = []
    for chunk in counts.chunks:
        stored = chunk.flatten().to_numpy().reshape(len(chunk), -1)
        starts = np.linspace(1, stored.shape[1] - 1, BIN_COUNT, endpoint=False).astype(int)
        merged = np.add.reduceat(stored, [0, *starts[1:]], axis=1)
        parts.append((merged / merged.sum(axis=1, keepdims=True)).astype(np.float32))
    return np.concatenate(parts)


def split_wells(plate_codes: Integers, candidates: Integers) -> TrainTestSplit:
    """Hold out a third of the plates, about as in the paper; with one plate, a third of wells."""
    rng = np.random.default_rng(0)
    candidates, plates = rng.permutation(candidates), np.unique(plate_codes[candidates])
    if len(plates) > 1:
        is_held_out = np.isin(
            plate_codes[candidates], rng.permutation(plates)[: max(1, len(plates) // 3)]
        )
    else:
        is_held_out = np.arange(len(candidates)) % 3 == 0
    unit = "plates" if len(plates) > 1 else "wells"
    return TrainTestSplit(
        candidates[~is_held_out][:MAX_TRAINING_WELLS],
        candidates[is_held_out][:MAX_TEST_WELLS],
        unit,
    )


def _build_class_histogram_rows(
    histograms: Floats, classes: Integers, grid: Record
) -> Iterator[Record]:
    edges = np.linspace(grid["histogram_low"], grid["histogram_high"], BIN_COUNT + 1)
    means, sizes = compute_group_means(histograms, classes - 1)
    for (class_index, bin_index), fraction in np.ndenumerate(means):
        yield {
            "shape_class": class_index + 1,
            "n_wells": int(sizes[class_index]),
            "bin": bin_index + 1,
            "bin_low": edges[bin_index],
            "bin_high": edges[bin_index + 1],
            "fraction": fraction,
        }


def _build_accuracy_row(
    model: str, classes: Integers, predicted: Integers, split: TrainTestSplit, tree: DecisionTree
) -> Record:
    is_correct = classes == predicted
    majority_class = np.bincount(classes[split.training]).argmax()
    split_rows = np.concatenate([split.training, split.held_out])
    return {
        "held_out_accuracy": 100 * is_correct[split.held_out].mean(),
        "overall_accuracy": 100 * is_correct[split_rows].mean(),
        "paper_accuracy": PAPER_ACCURACY[model],
        "majority_accuracy": 100 * np.mean(classes[split.held_out] == majority_class),
        "held_out": split.unit,
        "n_training": len(split.training),
        "n_held_out": len(split.held_out),
        "case_sql": tree.case_sql if model == "tree" else None,
    }


def _build_confusion_rows(
    classes: Integers, predicted: Integers, split: TrainTestSplit
) -> Iterator[Record]:
    for name, row_indices in (("training", split.training), ("held_out", split.held_out)):
        pairs = Counter(
            zip(classes[row_indices].tolist(), predicted[row_indices].tolist(), strict=True)
        )
        for (actual, prediction), count in sorted(pairs.items()):
            yield {
                "split": name,
                "shape_class": actual,
                "predicted_class": prediction,
                "n_wells": count,
            }


def _build_importance_rows(
    predict: Predictor, indices: Floats, classes: Integers, split: TrainTestSplit
) -> Iterator[Record]:
    row_indices = split.held_out[:MAX_PERMUTATION_WELLS]
    losses = compute_accuracy_loss(predict, indices[row_indices], classes[row_indices])
    for name, loss in zip(INDEX_NAMES, losses, strict=True):
        yield {"index_name": name, "shape_class": None, "importance": 100 * loss.mean()}
        for shape_class in np.unique(classes[row_indices]).tolist():
            importance = 100 * loss[classes[row_indices] == shape_class].mean()
            yield {"index_name": name, "shape_class": shape_class, "importance": importance}


def _build_rule_rows(tree: DecisionTree, indices: Floats, classes: Integers) -> Iterator[Record]:
    for leaf, rule in enumerate(tree.rules, start=1):
        leaf_classes = classes[rule.match_wells(indices)]
        yield {
            "leaf": leaf,
            "condition": rule.condition_sql,
            "shape_class": rule.shape_class,
            "n_wells": len(leaf_classes),
            "pct_right": 100 * np.mean(leaf_classes == rule.shape_class),
        }
