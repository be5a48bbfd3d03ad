"""`ks_distance`, optimized for comparing one large list with many wells.

DuckDB copies every argument of a UDF once for each row, even a subquery's constant, unless all
arguments are constant. A temporary macro of the same name therefore passes each argument through
`_cache_lists`, which sorts and caches repeated lists and returns a cache key. Cursors do not see
temporary macros; they call the plain UDF, which returns the same values.
"""

import itertools
import os
import threading
import weakref
from collections import OrderedDict

import duckdb
import numpy as np
import pyarrow as pa

from hetdb.stats.groups import Groups, Integers
from hetdb.udfs.adapter import (
    Udf,
    to_double_array,
    to_floats,
    to_groups,
    to_list_array,
    to_struct_array,
)

_KS_DISTANCE_MACRO = """
    create or replace temporary macro ks_distance(a, b) as
    _ks_distance(_cache_lists(a::double[]), _cache_lists(b::double[]))
"""

_CACHED_LIST_TYPE = 'STRUCT("key" DOUBLE, "index" DOUBLE, "values" DOUBLE[])'
_MIN_VALUES_PER_LIST = 2_000
_MAX_VALUES_PER_ENTRY = 4_000_000
# The thread that receives a key uses it immediately, so a few entries per thread are enough.
_MAX_CACHE_ENTRIES = 4 * (os.cpu_count() or 1)


class _ListCache:
    """A thread-safe LRU cache of sorted lists, which is emptied when its last owner is freed."""

    def __init__(self) -> None:
        self._entries: OrderedDict[float, Groups] = OrderedDict()
        self._keys = itertools.count()
        self._owner_count = 0
        # Reentrant, because garbage collection can call `_remove_owner` while it is acquired.
        self._lock = threading.RLock()

    def add_owner(self, owner: object) -> None:
        with self._lock:
            self._owner_count += 1
        weakref.finalize(owner, self._remove_owner)

    def add_lists(self, lists: Groups) -> float:
        """Cache `lists` and return their key."""
        with self._lock:
            key = float(next(self._keys))
            self._entries[key] = lists
            if len(self._entries) > _MAX_CACHE_ENTRIES:
                self._entries.popitem(last=False)
            return key

    def get_lists(self, key: float) -> Groups:
        with self._lock:
            # A literal's key is created once and used for the whole query.
            self._entries.move_to_end(key)
            return self._entries[key]

    def _remove_owner(self) -> None:
        with self._lock:
            self._owner_count -= 1
            if not self._owner_count:
                self._entries.clear()


_list_cache = _ListCache()


def create_caching_macro(con: duckdb.DuckDBPyConnection) -> None:
    """Create the temporary `ks_distance` macro, and make `con` an owner of its cache."""
    con.execute(_KS_DISTANCE_MACRO)
    _list_cache.add_owner(con)


def _cache_lists(column: pa.ChunkedArray) -> pa.Array:
    rows = to_groups(column)
    cache_key, indices = np.nan, np.arange(len(column))
    if len(rows.values) >= _MIN_VALUES_PER_LIST * len(column) and (
        deduplicated := _deduplicate_lists(rows)
    ):
        unique_lists, indices = deduplicated
        cache_key = _list_cache.add_lists(unique_lists.to_sorted())
        rows = Groups(np.empty(0), np.zeros_like(rows.offsets))
    return to_struct_array(
        {"key": np.full(len(column), cache_key), "index": indices, "values": to_list_array(rows)}
    )


def _deduplicate_lists(rows: Groups) -> tuple[Groups, Integers] | None:
    """Return the distinct lists and each row's index among them, if there are few enough."""
    index_by_sample: dict[bytes, int] = {}
    unique_lists: list[np.ndarray] = []
    indices, value_count = [], 0
    for values in np.split(rows.values, rows.offsets[1:-1]):
        index = index_by_sample.setdefault(
            values[:: len(values) // 8 + 1].tobytes(), len(unique_lists)
        )
        if index == len(unique_lists) or not np.array_equal(
            values.view(np.int64), unique_lists[index].view(np.int64)
        ):
            index, value_count = len(unique_lists), value_count + len(values)
            unique_lists.append(values)
            if value_count > _MAX_VALUES_PER_ENTRY and len(rows.sizes) > 1:
                return None
        indices.append(index)
    return Groups.from_lists(unique_lists), np.array(indices)


def _read_cached_lists(column: pa.ChunkedArray) -> tuple[Groups, Integers]:
    """Return sorted lists, and each row's index among them."""
    cache_keys, indices, values = column.flatten()
    cache_key = to_floats(cache_keys)[0]
    if np.isnan(cache_key):
        return to_groups(values).to_sorted(), np.arange(len(column))
    return _list_cache.get_lists(cache_key), to_floats(indices).astype(np.int64)


def _compute_cached_ks_distance(a: pa.ChunkedArray, b: pa.ChunkedArray) -> pa.Array:
    from hetdb.stats.ks import compute_paired_ks

    return to_double_array(
        np.abs(compute_paired_ks(*_read_cached_lists(a), *_read_cached_lists(b)))
    )


def _compute_ks_distance(a: pa.ChunkedArray, b: pa.ChunkedArray) -> pa.Array:
    from hetdb.stats.ks import compute_signed_ks

    return to_double_array(
        np.abs(compute_signed_ks(to_groups(a).to_sorted(), to_groups(b).to_sorted()))
    )


UDFS = [
    Udf(
        "ks_distance",
        {"a": "DOUBLE[]", "b": "DOUBLE[]"},
        "DOUBLE",
        "The exact two-sample Kolmogorov-Smirnov statistic.",
        _compute_ks_distance,
    ),
    Udf(
        "_cache_lists",
        {"values": "DOUBLE[]"},
        _CACHED_LIST_TYPE,
        "Part of ks_distance.",
        _cache_lists,
    ),
    Udf(
        "_ks_distance",
        {"a": _CACHED_LIST_TYPE, "b": _CACHED_LIST_TYPE},
        "DOUBLE",
        "Part of ks_distance.",
        _compute_cached_ks_distance,
    ),
]
