"""Reads the voting classifier's inputs: each cell's strata, and its features scaled by plate."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hetdb.analyses.cell_metrics.plate_cells import (
    PlateCells,
    build_plate_condition,
    select_stratifying_metrics,
)
from hetdb.errors import InputError, format_suggestions
from hetdb.pipeline.tasks import fetch_arrow_table
from hetdb.stats.groups import Floats
from hetdb.stats.strata import assign_strata, compute_quantiles, compute_stratum_edges
from hetdb.store.cell_views.cell_sql import CellSql
from hetdb.store.cell_views.cell_values import build_value_sql
from hetdb.store.cell_views.measure_columns import IMAGING_MEASURES, SHAPE_MEASURES
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    quote_identifier,
    quote_literal,
)
from hetdb.udfs.adapter import to_floats

MAX_VALUES_IN_MEMORY = 10_000_000
MAX_TRAINING_CELLS = 40_000
MAX_BASELINE_CELLS = 5_000

# Positions and identifiers would leak a cell's well, and so its class, to the classifier.
_METADATA_COLUMN_PATTERN = re.compile(
    r"metadata|location|position|bounding|parent|object ?(no|id|number)|image_?number|table_?number"
    r"|cent(er|roid)|orientation|angle|border wv|^(image_|focus_|background_)"
    r"|(^|[ _])(x|y|z|id|row|column|plane|timepoint|time|fov|site|index|label)($|[ _])"
    r"|touches_edge",
    re.IGNORECASE,
)
# The sample does not depend on the load order.
_SHUFFLE_ORDER_SQL = "order by hash(source_id, source_row), source_id, source_row"
_TRAINING_PLATES_SQL = """
    select plate from metric_basis where is_training and assay is not distinct from ? order by plate
"""
_LABEL_HINT = "A label is 0 or 1, or a condition true of the positive cells, as \"state = 'on'\"."


class TrainingSet(NamedTuple):
    """Labelled cells; a row of `cells` contains the strata, then the features."""

    cells: Floats
    is_positive: np.ndarray
    wells: np.ndarray


class ClassifierInputs:
    """Reads cells for the classifier.

    Strata are quantiles within the plate. Features are centred on the median of the plate's
    negative controls and divided by their mean absolute deviation, which removes plate-to-plate
    gain. In a screen with no negative controls, they are not scaled.
    """

    def __init__(self, con: Connection, cell_sql: CellSql, features: Sequence[str] = ()) -> None:
        """`features` are expressions; by default, those of the settings or else detected ones."""
        self._con, self._cell_sql = con, cell_sql
        self._settings = cell_sql.settings.classifier
        self.plates = fetch_column(con, _TRAINING_PLATES_SQL, cell_sql.assay)
        self._has_negatives = any(self._list_wells(plate, "negative") for plate in self.plates)
        self.metrics = select_stratifying_metrics(cell_sql, self._settings.metrics)
        expressions = features or self._settings.features or self._select_default_features()
        self.features = {
            expression: self._build_finite_sql(expression, "the feature")
            for expression in expressions
        }

    @property
    def _input_count(self) -> int:
        return len(self.metrics) + len(self.features)

    def sample_training_cells(self) -> TrainingSet:
        """Return a class-balanced sample, divided equally among the plates that have each class."""
        max_cells = min(MAX_TRAINING_CELLS, MAX_VALUES_IN_MEMORY // self._input_count)
        classes_by_plate = {plate: self._find_classes(plate) for plate in self.plates}
        no_cells = np.empty((0, self._input_count))
        samples = [TrainingSet(no_cells, np.empty(0, bool), np.empty(0, str))]
        for plate, classes in classes_by_plate.items():
            if not classes or not (scale := self._compute_plate_scale(plate)):
                continue
            for label in sorted(classes):
                plate_count = sum(label in other for other in classes_by_plate.values())
                quota = max(max_cells // 2 // plate_count, 1)
                query = self._build_query(plate, f"{self._build_label_sql(plate)} = {label}")
                rows = fetch_arrow_table(self._con, f"{query} {_SHUFFLE_ORDER_SQL} limit {quota}")
                wells = np.array([build_well_key(plate, well) for well in rows["well"].to_pylist()])
                matrix = self._build_matrix(rows, *scale)
                samples.append(TrainingSet(matrix, np.full(len(rows), label == 1), wells))
        return TrainingSet(*map(np.concatenate, zip(*samples, strict=True)))

    def read_plate_batches(self, plate: str) -> Iterator[tuple[pa.RecordBatch, Floats]]:
        """Yield batches of a plate's cell keys and inputs; none if the plate cannot be scaled."""
        if scale := self._compute_plate_scale(plate):
            batch_size = min(MAX_VALUES_IN_MEMORY // self._input_count, 200_000)
            for rows in self._con.sql(self._build_query(plate)).to_arrow_reader(batch_size):
                keys = rows.select(["plate", "well", "source_id", "source_row"])
                yield keys, self._build_matrix(rows, *scale)

    def _build_query(self, plate: str, where: str = "true") -> str:
        columns = enumerate([*self.metrics.values(), *self.features.values()])
        condition = f"{self._build_included_condition(plate)} and {where}"
        return self._cell_sql.build_query(
            {f"input {index}": sql for index, sql in columns}, condition
        )

    def _build_included_condition(self, plate: str) -> str:
        return f"{build_plate_condition(self._con, plate)} and {self._cell_sql.included_condition}"

    def _build_finite_sql(self, expression: str, description: str) -> str:
        sql = build_value_sql(self._con, expression, self._cell_sql.exported, description)
        return f"finite({sql})"

    def _extract_inputs(self, rows: pa.Table | pa.RecordBatch) -> list[Floats]:
        return [to_floats(rows[name]) for name in rows.column_names if name.startswith("input ")]

    def _build_matrix(
        self, rows: pa.Table | pa.RecordBatch, edges: list[Floats], scaling: Floats
    ) -> Floats:
        columns = self._extract_inputs(rows)
        strata = [assign_strata(*pair) for pair in zip(columns, edges, strict=False)]
        features = (np.column_stack(columns[len(edges) :]) - scaling[0]) / scaling[1]
        return np.column_stack(
            [*(np.where(column > 0, column, np.nan) for column in strata), features]
        )

    def _compute_plate_scale(self, plate: str) -> tuple[list[Floats], Floats] | None:
        """Return the edges of a plate's strata, and its features' centres and spreads."""
        scaling = np.array([[0.0], [1.0]])
        if self._has_negatives:
            query = self._build_query(plate, self._build_role_condition(plate, "negative"))
            rows = fetch_arrow_table(
                self._con, f"{query} {_SHUFFLE_ORDER_SQL} limit {MAX_BASELINE_CELLS}"
            )
            if len(rows) < self._cell_sql.settings.min_cells:
                return None
            features = self._extract_inputs(rows)[len(self.metrics) :]
            scaling = np.array([_compute_centre_and_spread(values) for values in features]).T
        plate_cells = PlateCells(
            self._con, self._cell_sql, plate, self.metrics, self._cell_sql.included_condition
        )
        edges = [
            compute_stratum_edges(values, self._settings.n_strata)
            for values in plate_cells.columns.values()
        ]
        return edges, scaling

    def _list_wells(self, plate: str, role: str) -> list[str]:
        query = "select well from layout where plate = ? and role = ? and "
        return fetch_column(self._con, query + self._cell_sql.assay_condition, plate, role)

    def _build_role_condition(self, plate: str, role: str) -> str:
        wells = self._list_wells(plate, role)
        return f"well in ({', '.join(map(quote_literal, wells))})" if wells else "false"

    def _build_label_sql(self, plate: str) -> str:
        if not self._settings.label:
            positive, negative = (
                self._build_role_condition(plate, role) for role in ("positive", "negative")
            )
            return f"(case when {positive} then 1 when {negative} then 0 end)"
        try:
            return self._build_finite_sql(self._settings.label, "the label")
        except InputError as error:
            raise InputError(f"{error}\n{_LABEL_HINT}") from None

    def _find_classes(self, plate: str) -> set[int]:
        where = self._build_included_condition(plate)
        query = self._cell_sql.build_query({"label": self._build_label_sql(plate)}, where)
        labels = set(fetch_column(self._con, f"select distinct label from ({query}) limit 4"))
        labels.discard(None)
        if labels - {0, 1}:
            raise InputError(
                f'the label "{self._settings.label}" is not just 0 or 1. {_LABEL_HINT}'
            )
        return set(map(int, labels))

    def _select_default_features(self) -> list[str]:
        """Return the columns that vary within a well, and are not metrics, labels or metadata."""
        numeric = [
            name for name, sql_type in self._cell_sql.exported.items() if sql_type == "DOUBLE"
        ]
        metrics_sql = " ".join(self.metrics.values())
        label = (self._settings.label or "").casefold()
        label_columns = [
            name
            for name in numeric
            if re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", label)
        ]
        # Any intensity measure of the label's channel would leak the label.
        channel_suffixes = tuple(
            column[column.rindex("_") :]
            for column in label_columns
            if re.search("mean_|total_|Intensity_", column)
        )
        names = [
            name
            for name in numeric
            if name not in (*IMAGING_MEASURES, *SHAPE_MEASURES, *label_columns)
            and not (
                quote_identifier(name) in metrics_sql
                or name.endswith(channel_suffixes)
                or _METADATA_COLUMN_PATTERN.search(name)
            )
        ]
        if varying := self._find_varying_columns(names):
            return varying
        raise InputError(
            "no column is left as a feature, beside the metrics. Name some with --feature. "
            + format_suggestions("intensity", numeric)
        )

    def _find_varying_columns(self, names: list[str]) -> list[str]:
        if not names:
            return []
        comparisons = ", ".join(
            f"min({quote_identifier(name)}) < max({quote_identifier(name)})" for name in names
        )
        query = f"""
            with wells as (
                select list_transform([{comparisons}], lambda x: coalesce(x, false)) as varies
                from cells where plate in (select unnest($1::varchar[]))
                and {self._cell_sql.assay_condition} group by plate, well
            )
            select list_distinct(flatten(list(list_where($2::varchar[], varies)))) from wells
        """
        varying_names = set(fetch_scalar(self._con, query, self.plates[:8], names) or ())
        return [name for name in names if name in varying_names]


def build_well_key(plate: str, well: str) -> str:
    """Return a string that identifies a well across plates."""
    return f"{plate}\n{well}"


def _compute_centre_and_spread(values: Floats) -> tuple[float, float]:
    valid_values = values[~np.isnan(values)]
    centre = compute_quantiles(valid_values, [0.5])[0]
    return centre, (np.abs(valid_values - centre).mean() if len(valid_values) else 0) or 1.0
