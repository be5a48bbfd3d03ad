"""A file that hashes its bytes as they are read, so that it need not be read twice."""

import hashlib
import io
from collections.abc import Buffer
from pathlib import Path


class HashingFile(io.RawIOBase):
    """The file at `path`, for one sequential read."""

    def __init__(self, path: Path) -> None:
        self._file: io.FileIO | None = None  # `close` is called even if opening fails.
        self._file = io.FileIO(path)
        self._digest, self._is_at_end = hashlib.sha256(), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        byte_count = self._file.readinto(buffer) if self._file else 0
        self._digest.update(memoryview(buffer)[:byte_count])
        self._is_at_end = byte_count == 0
        return byte_count

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()

    def get_final_hash(self) -> str:
        """Return the SHA-256 of the file, or "" if it was not read to its end."""
        return self._digest.hexdigest() if self._is_at_end else ""
