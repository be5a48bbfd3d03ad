"""Reuses Great Expectations' result for an expectation whose values have not changed.

Pinning a reference runs the suites again, and so does each review in a notebook or the browser.
Most expectations then judge the same values as before.
"""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from hetdb.source_code import compute_digest

MAX_CACHED_RESULTS = 2000

_lock = threading.Lock()
_results_by_key: dict[str, Any] = {}


def build_result_key(
    configuration: Any, rows: Sequence[Mapping[str, Any]], key_columns: Sequence[str]
) -> str:
    """Return a hash of an expectation's `configuration` and of the values that it reads in `rows`.

    `rows` must be those that meet its row condition.
    """
    options = configuration.kwargs
    columns = [options[key] for key in ("column", "column_A", "column_B") if key in options]
    values = [[row[name] for name in (*key_columns, *columns)] for row in rows] if columns else rows
    identity = configuration.type, options, configuration.meta, configuration.severity
    return compute_digest(identity, values)


def get_cached_result(key: str) -> Any | None:
    """Return the result that was stored under `key` in this process, or None."""
    return _results_by_key.get(key)


def store_result(key: str, result: Any) -> None:
    """Store `result`, evicting the oldest one if there are `MAX_CACHED_RESULTS`."""
    with _lock:
        if len(_results_by_key) >= MAX_CACHED_RESULTS:
            del _results_by_key[next(iter(_results_by_key))]
        _results_by_key[key] = result
