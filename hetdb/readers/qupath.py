"""Tells QuPath's cells from the other objects in its measurement tables."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hetdb.readers.export import Export
from hetdb.readers.label_encoding import encode_labels

# By normalized column name, the values that mark a subcellular object.
_SUBCELLULAR_PATTERNS = {
    **dict.fromkeys(("name", "class", "classification"), r"Subcellular (spot|cluster|object)"),
    "parent": r"PathCellObject$|Cell( \(.*\))?$",
}
_REGION_TYPES_REGEX = "annotation|tma core|tile|root|image"


class QuPathCellFilter:
    """Finds the rows of `export` that are not cells, from its `columns`."""

    def __init__(self, export: Export) -> None:
        self._patterns = {
            column: pattern
            for name, pattern in _SUBCELLULAR_PATTERNS.items()
            for column in export.find_columns([name])
        }
        # Since QuPath 0.5, a column gives the type. Without cells, detections such as nuclei load.
        for column in export.find_columns(["objecttype"]):
            if "cell" in map(str.lower, export.read_distinct_values(column)):
                self._patterns = {column: f"{_REGION_TYPES_REGEX}|detection"}
            else:
                self._patterns[column] = _REGION_TYPES_REGEX
        self.columns = list(self._patterns)

    def find_other_objects(self, table: pa.Table) -> NDArray[np.bool_]:
        """Return whether each row of `table` is a subcellular object, an annotation or a tile."""
        is_other = np.zeros(table.num_rows, np.bool_)
        for column, pattern in self._patterns.items():
            codes, values = encode_labels(table, [column])
            is_other |= np.array([bool(re.match(pattern, value, re.I)) for (value,) in values])[
                codes
            ]
        return is_other
