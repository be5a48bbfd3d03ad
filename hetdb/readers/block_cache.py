"""Decides where the scan keeps each export's parsed cells: in memory, in the spool, or nowhere."""

import threading
from collections.abc import Callable

from hetdb.readers.block_spool import BlockReader, BlockSpool
from hetdb.readers.key_resolver import CellBlock

_MAX_IN_MEMORY_SOURCE_BYTES = 30_000_000
_BLOCK_OVERHEAD_BYTES = 10_000  # The objects of even an empty block.


class BlockCache:
    """Keeps up to `memory_bytes` of exports in memory, and further ones in `spool`."""

    def __init__(self, memory_bytes: int, spool: BlockSpool | None) -> None:
        self._free_bytes, self._spool, self._lock = memory_bytes, spool, threading.Lock()

    def reserve_space(
        self, size: int, can_spool: bool
    ) -> Callable[[CellBlock], BlockReader] | None:
        """Return a function that stores the blocks of an export of `size` bytes, if they fit."""
        with self._lock:
            if size <= min(self._free_bytes, _MAX_IN_MEMORY_SOURCE_BYTES):
                self._free_bytes -= size + _BLOCK_OVERHEAD_BYTES
                return lambda cells: lambda: cells
        if can_spool and self._spool and self._spool.has_capacity(size):
            return self._spool.write_block
        return None
