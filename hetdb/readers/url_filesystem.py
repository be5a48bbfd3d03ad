"""An fsspec file system whose paths are whole URLs, for DuckDB's queries of linked files."""

from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from hetdb.readers.remote import resolve_filesystem


class UrlFileSystem(AbstractFileSystem):
    """Delegates each call to the file system of its URL.

    DuckDB registers one file system for each `protocol`, but one for FTP, SFTP or SMB connects to a
    single host, and returns paths without it.
    """

    cachable = False

    def __init__(self, protocol: str) -> None:
        super().__init__()
        self.protocol = protocol

    def unstrip_protocol(self, name: str) -> str:
        return name

    def glob(self, path: str, maxdepth: int | None = None, **options: Any) -> list[str]:
        return [path] if self.isfile(path) else []  # A linked file's URL is never a pattern.

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        filesystem, inner_path = resolve_filesystem(path)
        filesystem.invalidate_cache()
        return filesystem.info(inner_path)

    def modified(self, path: str) -> datetime:
        filesystem, inner_path = resolve_filesystem(path)
        try:
            return filesystem.modified(inner_path)
        except NotImplementedError:  # FTP lists the time, in UTC. Otherwise only the size is known.
            timestamp = str(self.info(path).get("modify", ""))[:14]
            is_valid = len(timestamp) == 14 and timestamp.isdecimal()
            text = timestamp if is_valid else "19700101000000"
            return datetime.strptime(text, "%Y%m%d%H%M%S").replace(tzinfo=UTC)

    def open(self, path: str, mode: str = "rb", *arguments: Any, **options: Any) -> Any:
        # DuckDB reads files from several threads, and an FTP connection serves one at a time.
        filesystem, inner_path = resolve_filesystem(path, is_shared=not path.startswith("ftp:"))
        return filesystem.open(inner_path, mode)
