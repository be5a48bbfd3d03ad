"""Keeps parsed blocks in a temporary file, so that a load parses each export only once."""

import errno
import pickle
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import FileIO
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from hetdb.readers.key_resolver import CellBlock

# Beyond this, the file would not stay in the page cache, and parsing again is as fast.
MAX_SPOOL_BYTES = 4_000_000_000
_MAX_FREE_SPACE_FRACTION = 0.25
_ALIGNMENT_BYTES = 64

type BlockReader = Callable[[], CellBlock]


class SpoolFullError(Exception):
    """The spool cannot take a block, so its export must be parsed again when it is loaded."""


class BlockSpool:
    """A thread-safe store of blocks, in an unnamed file in `directory` that `close` deletes.

    The operating system deletes the file if the process is killed.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._lock = directory, threading.Lock()
        self._file: FileIO | None = None
        self._used_bytes = self._capacity_bytes = 0
        with suppress(OSError):
            free_bytes = shutil.disk_usage(directory).free
            self._capacity_bytes = min(MAX_SPOOL_BYTES, int(free_bytes * _MAX_FREE_SPACE_FRACTION))

    def has_capacity(self, byte_count: int) -> bool:
        return self._used_bytes + byte_count <= self._capacity_bytes

    def write_block(self, cells: CellBlock) -> BlockReader:
        """Store `cells`, and return a function that reads them. Raise `SpoolFullError` if full."""
        column_buffers: list[pickle.PickleBuffer] = []
        header = pickle.dumps(cells, protocol=5, buffer_callback=column_buffers.append)
        buffers = [memoryview(header), *(buffer.raw() for buffer in column_buffers)]
        sizes = [buffer.nbytes for buffer in buffers]
        offsets = _compute_offsets(sizes)
        with self._lock:
            start = self._used_bytes
            if not self.has_capacity(offsets[-1]):
                raise SpoolFullError
            try:
                file = self._open_file()
                for offset, buffer in zip(offsets, buffers, strict=False):
                    file.seek(start + offset)
                    if file.write(buffer) != buffer.nbytes:
                        raise OSError(errno.ENOSPC, "short write")
            except OSError as error:
                self._capacity_bytes = 0
                raise SpoolFullError from error
            self._used_bytes += offsets[-1]
        return partial(self._read_block, start, sizes)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open_file(self) -> FileIO:
        if self._file is None:
            # With a buffer, a failed write would be repeated by each later read.
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._directory, prefix=".hetdb-")  # noqa: SIM115
        return self._file

    def _read_block(self, start: int, sizes: list[int]) -> CellBlock:
        offsets = _compute_offsets(sizes)[:-1]
        content = pa.allocate_buffer(offsets[-1] + sizes[-1])
        byte_count = max(offset + size for offset, size in zip(offsets, sizes, strict=True) if size)
        with self._lock:
            file = self._open_file()
            file.seek(start)
            if file.readinto(content) < byte_count:
                raise OSError(errno.EIO, "a temporary file is truncated", str(self._directory))
        header, *buffers = map(content.slice, offsets, sizes, strict=True)
        # Only this process can write the file, so its content is trusted.
        cells: CellBlock = pickle.loads(header, buffers=buffers)
        return cells


def _compute_offsets(sizes: list[int]) -> list[int]:
    """Return the aligned offset of each buffer, followed by their total size."""
    return list(accumulate((size + -size % _ALIGNMENT_BYTES for size in sizes), initial=0))
