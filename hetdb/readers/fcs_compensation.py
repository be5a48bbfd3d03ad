"""Derives the compensated columns and the marker columns of an FCS data set."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hetdb.errors import format_list
from hetdb.readers.export import deduplicate_column_names
from hetdb.readers.fcs_channels import Channel
from hetdb.readers.fcs_segments import Keywords

_SPILLOVER_KEYWORDS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")
_COMPENSATED_NAME_PATTERN = re.compile(r"(FJ)?Comp-", re.I)  # FlowJo's exports
_MAX_CONDITION_NUMBER = 1e12
_MAX_LISTED_MARKERS = 50


class Compensation:
    """The spillover matrix in `keywords`, for the channels `names`. Messages go to `notes`.

    `columns` maps each channel that the matrix compensates to its new column. `is_valid` is false
    if the file has a matrix that cannot be applied.
    """

    def __init__(self, keywords: Keywords, names: list[str], notes: list[str]) -> None:
        self.columns: dict[str, str] = {}
        self.is_valid = True
        keyword = next((name for name in _SPILLOVER_KEYWORDS if name in keywords), None)
        if any(map(_COMPENSATED_NAME_PATTERN.match, names)):
            notes.append("the file has compensated channels, so no spillover matrix is applied")
        elif keyword and keywords[keyword].split(",")[0] == str(keywords[keyword].count(",")):
            # MACSQuantify lists the channels without values if nothing was compensated.
            notes.append(f"{keyword} records no spillover, so there are no Comp- columns")
        elif keyword:
            self._parse_matrix(keyword, keywords[keyword], names, notes)
        elif "$COMP" in keywords:
            notes.append("$COMP names no channels, so it is not applied: values are as stored")

    def _parse_matrix(self, keyword: str, text: str, names: list[str], notes: list[str]) -> None:
        from flowutils.compensate import get_spill

        try:
            self._matrix, labels = get_spill(text.rstrip(","))
        except ValueError:
            self._matrix, labels = np.empty((0, 0)), []
        if labels and np.array_equal(self._matrix, np.identity(len(labels))):
            notes.append(f"{keyword} records no spillover, so there are no Comp- columns")
            return
        # Beckman Coulter's software lists the channels by number.
        name_by_label = {str(number): name for number, name in enumerate(names, start=1)}
        name_by_label |= {name: name for name in names}
        channels = [name_by_label.get(label, "") for label in deduplicate_column_names(labels)]
        if not labels or not np.isfinite(self._matrix).all():
            problem = "is not a square matrix of numbers"
        elif "" in channels:
            problem = f'names "{labels[channels.index("")]}", which is not a channel'
        elif np.linalg.cond(self._matrix) > _MAX_CONDITION_NUMBER:
            problem = "cannot be inverted"
        else:
            self.columns = {name: f"Comp-{name}" for name in channels}
            notes.append(f"{keyword} is applied: the Comp- columns have the compensated values")
            return
        self.is_valid = False
        notes.append(f"{keyword} {problem}, so there are no Comp- or marker columns")

    def compensate_events(
        self, values: Mapping[str, NDArray[np.float64]]
    ) -> dict[str, NDArray[np.float64]]:
        """Return the compensated columns, from the `values` of each channel."""
        from flowutils.compensate import compensate

        events = compensate(np.column_stack([values[name] for name in self.columns]), self._matrix)
        return dict(zip(self.columns.values(), events.T, strict=True))


def map_markers(
    channels: Mapping[str, Channel], compensation: Compensation, notes: list[str]
) -> dict[str, str]:
    """Return the column that each marker (`$PnS`) means: the compensated one, if there is one."""
    if not compensation.is_valid:
        return {}
    used_names = {name.casefold() for name in (*channels, *compensation.columns.values())}
    candidates: dict[str, list[str]] = defaultdict(list)
    for name, channel in channels.items():
        (marker,) = deduplicate_column_names([channel.marker or name])
        if marker.casefold() not in used_names and not channel.is_time:
            candidates[marker].append(compensation.columns.get(name, name))
    columns = {}
    for marker, names in candidates.items():
        # A pulse's area, height and width often share a marker. The area is the measurement.
        names = [name for name in names if name.endswith("-A")] or names
        names = list(filter(_COMPENSATED_NAME_PATTERN.match, names)) or names
        if len(names) == 1:
            columns[marker] = names[0]
        else:
            notes.append(f'the marker "{marker}" has no column, as it labels {format_list(names)}')
    if columns:
        pairs = (f"{marker} = {name}" for marker, name in columns.items())
        meaning = "compensated" if compensation.columns else "stored"
        notes.append(
            f"markers mean the {meaning} values: {format_list(pairs, _MAX_LISTED_MARKERS)}"
        )
    return columns
