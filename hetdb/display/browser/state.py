"""The page's state, which its URL stores. The page sends only names and numbers, never SQL."""

import math
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode

from hetdb.display.browser.findings import HIT_FILTERS
from hetdb.display.browser.measures import INDEX_DESCRIPTIONS, PLATE_MEASURES, RANGE_KEYS
from hetdb.display.well_measures import SCORE_LABELS, WELL_MEASURES
from hetdb.errors import InputError

# The x axes of the two matrices. The y axis of both is nNRM.
MATRIX_INDICES = ("qe", "pct_outliers")
MAX_LIST_VALUES = 200
TOP_DOSE_LABELS = {"1": "Highest dose", "2": "Top 2 doses", "3": "Top 3 doses"}
SORT_LABELS = {"name": "Name", "effect": "Effect", "potency": "Potency"}
# The keys that pick names from a list, each with its column in the relations of units.
NAME_COLUMNS = {"compound": "treatment", "target": "target"}

SELECTION_KEYS = (
    *RANGE_KEYS,
    *NAME_COLUMNS,
    "hit",
    "finding",
    "top_doses",
    "on_plate",
    *(f"zoom_{index}" for index in MATRIX_INDICES),
)
_OPENED_UNIT_KEYS = ("plate", "well", "group")
_PAGE_KEYS = ("list_page", "doses_page", "maps_page")
_KEYS = (
    "readout",
    "by",
    "failed",
    *SELECTION_KEYS,
    *_OPENED_UNIT_KEYS,
    "search",
    "list",
    "sort",
    "heat",
    "chart",
    *_PAGE_KEYS,
)
# The keys that are removed when each key changes, because their values become invalid.
_RESETS_BY_KEY = {
    **dict.fromkeys((*SELECTION_KEYS, "by", "failed"), (*_OPENED_UNIT_KEYS, *_PAGE_KEYS)),
    **dict.fromkeys(("plate", "well", "group"), (*_OPENED_UNIT_KEYS, "doses_page", "maps_page")),
    **dict.fromkeys(NAME_COLUMNS, (*_OPENED_UNIT_KEYS, "doses_page", "maps_page")),
    "readout": (*INDEX_DESCRIPTIONS, "zoom_qe", "zoom_pct_outliers", *_PAGE_KEYS),
    **dict.fromkeys(("search", "list", "sort"), ("list_page",)),
}


class Box(NamedTuple):
    """A bin of a matrix. It includes its low edges, but not its high ones."""

    x_low: float
    x_high: float
    y_low: float
    y_high: float


def encode_link(**changes: object) -> str:
    """Return `changes` as a query string for `PageState.apply_change`. None removes a key."""
    return "&".join(
        _encode_parameter(key, "" if item is None else str(item))
        for key, value in changes.items()
        for item in (value if isinstance(value, list) else [value])
    )


@lru_cache(4096)  # Each response repeats hundreds of links.
def _encode_parameter(key: str, value: str) -> str:
    return urlencode({key: value})


class PageState:
    """A parsed and validated query string. An invalid value raises InputError."""

    def __init__(self, query_string: str = "") -> None:
        if "%00" in query_string or "\0" in query_string:
            raise InputError("the address contains a NUL character.")
        parameters = parse_qs(query_string)
        self._values = {key: parameters[key] for key in _KEYS if key in parameters}
        self.readout = self._get_value("readout")
        self.is_pooled = self._parse_choice("by", ("wells", "replicates")) == "replicates"
        # None means that the screen's setting applies.
        flags = {"": None, "0": False, "1": True}
        self.include_failed = flags[self._parse_choice("failed", flags)]
        self.ranges = {
            index: self._parse_range(index) for index in RANGE_KEYS if index in self._values
        }
        self.zooms = {index: self._parse_boxes(f"zoom_{index}") for index in MATRIX_INDICES}
        self.picked_names = {key: self._parse_list(key) for key in NAME_COLUMNS}
        self.compounds, self.plates = self.picked_names["compound"], self._parse_list("on_plate")
        self.hit = self._parse_choice("hit", ("", *HIT_FILTERS))
        self.finding = self._get_value("finding")
        self.top_doses = self._parse_choice("top_doses", ("", *TOP_DOSE_LABELS))
        self.list_key = self._parse_choice("list", ("", *NAME_COLUMNS))
        self.sort = self._parse_choice("sort", SORT_LABELS)
        self.plate, self.well, self.group = map(self._get_value, _OPENED_UNIT_KEYS)
        self.search = self._get_value("search")
        self.heat_map_measure = self._parse_choice("heat", WELL_MEASURES | SCORE_LABELS)
        self.chart_measure = self._parse_choice("chart", PLATE_MEASURES)
        self.pages = {key: self._parse_page_number(key) for key in _PAGE_KEYS}

    @property
    def query_string(self) -> str:
        return urlencode(self._values, doseq=True, safe=",")

    @property
    def has_selection(self) -> bool:
        return any(key in self._values for key in SELECTION_KEYS)

    def apply_change(self, change: str) -> PageState:
        """Return the state after `change`, a query string. `toggle_KEY` adds or removes a value."""
        changes = parse_qs(change, keep_blank_values=True)
        for toggle in [key for key in changes if key.startswith("toggle_")]:
            key, name = toggle.removeprefix("toggle_"), changes.pop(toggle)[0]
            current = self._values.get(key, [])
            others = [other for other in current if other != name]
            changes[key] = others if name in current else [*others, name]
            if name in current and key == "compound":  # Only a new pick turns the page of doses.
                changes.setdefault("doses_page", self._values.get("doses_page", []))
        reset_keys = {reset for key in changes for reset in _RESETS_BY_KEY.get(key, ())}
        retained = {key: values for key, values in self._values.items() if key not in reset_keys}
        return PageState(urlencode(retained | changes, doseq=True))

    def record_failed_choice(self, include_failed: bool) -> PageState:
        """Return the state with `failed` set, so that its URL does not depend on the setting."""
        failed = {"failed": [str(int(include_failed))]}
        return PageState(urlencode(failed | self._values, doseq=True))

    def _get_value(self, key: str) -> str:
        return self._values.get(key, [""])[-1]

    def _parse_choice(self, key: str, choices: Collection[str]) -> str:
        choice = self._get_value(key) or next(iter(choices))
        if choice not in choices:
            raise InputError(f"{key} in the address is one of {', '.join(filter(None, choices))}.")
        return choice

    def _parse_list(self, key: str) -> list[str]:
        if len(values := self._values.get(key, [])) > MAX_LIST_VALUES:
            raise InputError(
                f"at most {MAX_LIST_VALUES} compounds, targets or plates can be picked one by one."
            )
        return list(dict.fromkeys(values))

    def _parse_page_number(self, key: str) -> int:
        """Return the 1-based page number in `key`, or 0 to let the view choose."""
        return int(_parse_numbers(key, self._get_value(key), 1)[0] or 0)

    def _parse_range(self, key: str) -> tuple[float | None, float | None]:
        low, high = _parse_numbers(key, self._get_value(key), 2)
        if low is None and high is None:
            raise InputError(f"{key} in the address needs a number, as in {key}=45,55.")
        return (high, low) if low is not None and high is not None and low > high else (low, high)

    def _parse_boxes(self, key: str) -> list[Box]:
        texts = self._parse_list(key)
        boxes = [Box(*(edge or 0 for edge in _parse_numbers(key, text, 4))) for text in texts]
        if not all(0 <= low < high <= 1000 for box in boxes for low, high in (box[:2], box[2:])):
            raise InputError(f"{key} in the address is not a bin of the matrix.")
        return boxes


def _parse_numbers(key: str, text: str, count: int) -> list[float | None]:
    try:
        numbers = [float(part) if part else None for part in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(math.isfinite(number or 0) for number in numbers):
        expected = "a number" if count == 1 else f"{count} numbers with commas between them"
        raise InputError(f'{key} in the address takes {expected}, not "{text[:40]}".')
    return numbers
