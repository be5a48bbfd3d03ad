"""`Groups`: many lists of numbers in two flat arrays, the form in which kernels take wells."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]


class Groups(NamedTuple):
    """Group `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Floats
    offsets: Integers

    @classmethod
    def from_lists(cls, lists: Iterable[ArrayLike]) -> Groups:
        """Copy `lists` into one `Groups`, with a group for each list."""
        arrays = [np.asarray(values, dtype=np.float64) for values in lists]
        offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int64)
        return cls(np.concatenate([np.empty(0), *arrays]), offsets)

    @property
    def sizes(self) -> Integers:
        return np.diff(self.offsets)

    def select_groups(self, mask: BoolArray) -> Groups:
        """Return a copy of the groups for which `mask` is true."""
        sizes = self.sizes
        return Groups(self.values[np.repeat(mask, sizes)], np.append(0, sizes[mask].cumsum()))

    def drop_nonfinite(self) -> Groups:
        """Return the groups without NaN and infinity; they are copied only if they contain any."""
        is_finite = np.isfinite(self.values)
        if is_finite.all():
            return self
        dropped_before = np.searchsorted(np.flatnonzero(~is_finite), self.offsets)
        return Groups(self.values[is_finite], self.offsets - dropped_before)

    def to_sorted(self) -> Groups:
        """Return a copy with each group's finite values in ascending order."""
        values = self.values.copy()
        # NumPy's SIMD sort of each slice is faster than any sort that Numba compiles.
        for start, stop in pairwise(self.offsets.tolist()):
            values[start:stop].sort()
        return Groups(values, self.offsets).trim_nonfinite()

    def trim_nonfinite(self) -> Groups:
        """Return `drop_nonfinite()` for sorted groups, checking only the ends of each group."""
        is_nonempty = self.sizes > 0
        starts, stops = self.offsets[:-1][is_nonempty], self.offsets[1:][is_nonempty]
        end_values = self.values[np.concatenate([starts, stops - 1])]
        return self if np.isfinite(end_values).all() else self.drop_nonfinite()
